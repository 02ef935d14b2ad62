/* Runs a potential, a chunk of centres at a time: the search, and then each member's engine. */
#include "cuda/edges/choose.cuh"
#include "cuda/edges/graph.cuh"
#include "cuda/potential/compare.cuh"
#include "cuda/potential/engine.cuh"
#include "cuda/potential/packed.h"
#include "cuda/potential/values.cuh"
#include "cuda/search/launch.cuh"

/* [architecture][the member is mixed] */
static const cuda_engine *const engines[ARCHITECTURE_COUNT][2] = {
    {&evm_cuda_deeppot_se_f64, &evm_cuda_deeppot_se_mixed},
    {&evm_cuda_dpa4c_f64, &evm_cuda_dpa4c_mixed},
    {&evm_cuda_program_f64, &evm_cuda_program_mixed}};

/* With staging and long rows, the part of a workspace that does not grow stays under 1 GB; or
 * with a heavy member, under 2. */
constexpr size_t CHUNK_BYTES = (size_t)720 << 20, HEAVY_CHUNK_BYTES = (size_t)1640 << 20;
/* A wave is the largest granule of centres for each multiprocessor. */
constexpr int MOST_WAVES = 6;

static const cuda_engine *engine_of(const member *m) {
    return engines[m->model->architecture][m->mixed];
}

static const packed_header *header_of(const potential *p) {
    return (const packed_header *)p->members[0].packed;
}

/* Whether the first member's engine takes the search's rows itself, when so many members run. */
static bool is_fused(const potential *p, int running) {
    const cuda_engine *first = engine_of(p->members);
    return running <= 1 && !p->nselectors && first->takes_rows && first->takes_rows(p->members);
}

static edge_chunk sized_chunk(const scratch_sizes *sizes, int32_t nrows, int32_t granule) {
    edge_chunk c = {{nrows, granule}};
    c.most_edges = sizes->descriptor->nnei;
    c.has_room_for_edges = !is_fused(sizes->potential, sizes->potential->nmembers);
    return c;
}

static size_t engine_bytes(const potential *p, const edge_chunk &c) {
    size_t bytes = 0;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m) {
        const size_t own = engine_of(m)->scratch_bytes(m, c);
        bytes = MAX(own, bytes);
    }
    return bytes;
}

static size_t chunk_bytes(const scratch_sizes *sizes, int32_t nrows, int32_t granule) {
    carver measure = {};
    edge_chunk c = sized_chunk(sizes, nrows, granule);
    carve_edge_chunk(&measure, sizes->descriptor->ntypes, c);
    return measure.used + engine_bytes(sizes->potential, c);
}

/* It is whole waves if those fit, since a last wave half full costs as much. */
static edge_chunk largest_chunk(const scratch_sizes *sizes) {
    const potential *p = sizes->potential;
    const int32_t ntypes = sizes->descriptor->ntypes;
    size_t budget = CHUNK_BYTES;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        if (engine_of(m)->is_heavy && engine_of(m)->is_heavy(m)) budget = HEAVY_CHUNK_BYTES;
    int32_t granule = LARGEST_GRANULE;
    while (granule > SMALLEST_GRANULE && chunk_bytes(sizes, ntypes, granule) > budget / 4)
        granule /= 2;
    const int32_t wave = header_of(p)->device.processors * LARGEST_GRANULE;
    const int32_t padding = MIN((ntypes - 1) * granule, wave / 2);
    int32_t nrows = MOST_WAVES * wave - padding;
    while (nrows > 1 && chunk_bytes(sizes, nrows, granule) > budget)
        nrows = nrows > wave ? nrows - wave : nrows * 15 / 16;
    if (p->chunk_atoms) nrows = (int32_t)MIN(p->chunk_atoms, nrows);
    return sized_chunk(sizes, (int32_t)MIN(sizes->natoms, nrows), granule);
}

struct evaluate_scratch {
    search_scratch search;
    force_sums sums; /* of all members that run */
    member_scratch results;
    value_scratch values;
    edge_chunk chunk; /* the largest */
    size_t engine_bytes;
    char *for_engines;
};

static evaluate_scratch carve_scratch(carver *from, const scratch_sizes *sizes) {
    scratch_sizes of_all = *sizes;
    of_all.natoms *= MAX(sizes->compared, 1);
    search_scratch search = carve_search(from, sizes);
    carve_lists(from, sizes, sizes->potential->skin, search); /* before all that calls may change */
    evaluate_scratch s = {search, carve_sums(from, &of_all), carve_members(from, sizes),
                          carve_values(from, sizes, header_of(sizes->potential)->head),
                          largest_chunk(sizes)};
    carve_edge_chunk(from, sizes->descriptor->ntypes, s.chunk);
    s.engine_bytes = engine_bytes(sizes->potential, s.chunk);
    s.for_engines = CARVE(from, char, (int64_t)s.engine_bytes);
    return s;
}

static size_t int_temp_bytes(const scratch_sizes *sizes) {
    carver measure = {};
    carve_scratch(&measure, sizes);
    return measure.used;
}

static const search_fit &search_fit_for(const launcher *l) {
    return is_fused(l->job->potential, l->job->compared) ? l->occupancy->fused
                                                         : l->occupancy->search;
}

/* A call, with the launcher that suits its search. */
struct evaluation : evaluate_scratch {
    const potential *p;
    bool fused;
    occupancy fit;
    launcher l;

    evaluation(const evaluation &) = delete;
    explicit evaluation(const launcher *given)
        : p(given->job->potential), fused(is_fused(p, given->job->compared)),
          fit(*given->occupancy), l(*given) {
        fit.search = search_fit_for(given);
        fit.search.binning_blocks = given->occupancy->search.binning_blocks;
        l.occupancy = &fit;
        const scratch_sizes sizes = sizes_of(l.job);
        carver room = {l.int_temp, 0};
        (evaluate_scratch &)*this = carve_scratch(&room, &sizes);
        share_out_frames(&l, &search);
        chunk.tally = l.tally;
        chunk.tallied = l.tally->rows_by_type;
        chunk.closest = &l.tally->closest;
        if (fused) chunk.edges = nullptr;
        if (has(l.job, OUT_ATOM_VALUE) && !l.streams) values.copy = nullptr;
    }

    call_duties duties(bool clears) const {
        return {sums, clears ? MAX(l.job->compared, 1) : 0, first_model(p)->ndescriptor};
    }

    job with_members() const {
        job whole = *l.job;
        supply_members(&whole, results);
        return whole;
    }
};

static cudaError_t fit(const descriptor *desc, const potential *p, int device, occupancy *o) {
    for (int32_t &count : o->clusters)
        count = INT32_MAX;
    for (int32_t k = p->nmembers - 1; k >= 0; --k) /* so that `fused` is the first member's */
        if (!k || engine_of(&p->members[k]) != engine_of(&p->members[k - 1]))
            TRY_CUDA(engine_of(&p->members[k])->fit(desc, device, o));
    return fit_search<edge_collector>(desc, device, &o->search);
}

static cudaError_t begin(const launcher *l) {
    if (has_few_rows(l->job, l->occupancy, search_fit_for(l))) return cudaSuccess;
    const evaluation e(l);
    return begin_search(&e.l, e.search, edge_collector{{e.duties(true)}, e.chunk},
                        2 * l->job->layout.natoms);
}

/* The list, and the selectors' marks on it. */
static cudaError_t start_edges(const evaluation &e, const call_duties &duties, bool repeated) {
    const edge_chunk &c = e.chunk;
    search_scratch search = e.search;
    search.repeated = repeated;
    TRY_CUDA(start_search(&e.l, search, edge_collector{{duties}, c}, c.first_row,
                          c.first_row + c.nrows));
    const choose_args args = {search, header_of(e.p)->selectors, e.p->nselectors, repeated};
    return start(&e.l, choose_neighbors, warp_for_each(e.p->nselectors ? c.nrows : 1), *e.l.job, c,
                 args);
}

/* A small call has no kernel before its first search, which therefore clears the sums. */
static call_duties duties_of_chunk(const evaluation &e, bool repeated) {
    return e.duties(has_few_rows(&e.l) && !repeated && e.chunk.first_row == 0);
}

static bool is_whole(const evaluation &e) {
    return e.chunk.nrows == e.l.job->layout.nrows;
}

static cudaError_t start_chunk(const evaluation &e, int pass) {
    const bool repeated = pass > 0 || e.l.graphs; /* whose edges were counted first */
    const call_duties duties = duties_of_chunk(e, repeated);
    member_turn turn = {&e.l,          e.p->members,   e.chunk, {e.search, !has_few_rows(&e.l)},
                        e.for_engines, e.engine_bytes, {},      e.values};
    if (e.fused)
        TRY_CUDA(engine_of(turn.member)->start_search(turn, duties));
    else if (pass > 0 || !e.l.graphs || !is_whole(e))
        TRY_CUDA(start_edges(e, duties, repeated));
    if (!e.fused) turn.chunk.tallied = nullptr;

    const job whole = e.with_members();
    job own;
    launcher for_member = e.l;
    for_member.job = &own;
    turn.launcher = &for_member;
    for (int index = 0; index < MAX(whole.compared, 1); ++index, ++turn.member) {
        const envmat_model *model = turn.member->model;
        brief_member(&own, &whole, index);
        turn.results = {e.search,
                        sums_of_member(&whole, e.sums, index),
                        summation_of(&whole, pass),
                        model->fparam.count,
                        model->aparam.count,
                        model->ndescriptor};
        if (model->head.width)
            TRY_CUDA(start_selection(&for_member, turn.chunk, turn.values, turn.results));
        TRY_CUDA(engine_of(turn.member)->start(turn));
    }
    return cudaSuccess;
}

static cudaError_t rows(const launcher *l, int pass, int64_t first, int64_t end) {
    evaluation e(l);
    e.search.repeated = pass > 0;
    for (const int64_t most = e.chunk.nrows; first < end; first += most) {
        e.chunk.first_row = (int32_t)first;
        e.chunk.nrows = (int32_t)MIN(end - first, most);
        TRY_CUDA(start_chunk(e, pass));
    }
    return cudaSuccess;
}

/* A call of one chunk keeps its edge list from the count to the end. */
static cudaError_t fill_graphs(const launcher *l, const graph *graphs, bool listing) {
    evaluation e(l);
    const int64_t most = e.chunk.nrows, rows = l->job->layout.nrows;
    for (int64_t first = 0; first < rows; first += most) {
        e.chunk.first_row = (int32_t)first;
        e.chunk.nrows = (int32_t)MIN(rows - first, most);
        if (!listing || !is_whole(e))
            TRY_CUDA(start_edges(e, duties_of_chunk(e, listing), listing));
        for (int k = 0; k < MAX(l->job->compared, 1); ++k)
            if (graphs[k].nodes)
                TRY_CUDA(start(l, take_rows, warp_for_each(e.chunk.nrows), *l->job, e.chunk,
                               ((const packed_header *)e.p->members[k].packed)->choices,
                               graphs[k]));
    }
    return cudaSuccess;
}

cudaError_t evm_cuda_count_edges(const launcher *l, const graph *graphs,
                                 unsigned long long *faulty) {
    TRY_CUDA(fill_graphs(l, graphs, false));
    if (!has(l->job, IN_MAPPING)) return cudaSuccess;
    return start(l, check_mapping, {l->job->layout.nframes, PLAIN_THREADS}, *l->job, faulty);
}

cudaError_t evm_cuda_list_edges(const launcher *l) {
    return fill_graphs(l, l->graphs, true);
}

static cudaError_t end(const launcher *l) {
    const evaluation e(l);
    TRY_CUDA(e.values.head.width ? start_value_delivery(l, e.sums, e.values, e.search)
                                 : start_delivery(l, e.sums, &e.search));
    if (e.search.skin > 0) l->lists->left = true;
    return l->job->compared ? start_comparison(l, e.with_members(), e.sums) : cudaSuccess;
}

const kernel_set evm_cuda_evaluate = {fit, int_temp_bytes, begin, rows, end};
