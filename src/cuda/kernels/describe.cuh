/* The fused kernel: a warp takes a centre from search to stores, and writes each byte once. */
#ifndef ENVMAT_CUDA_DESCRIBE_CUH
#define ENVMAT_CUDA_DESCRIBE_CUH

#include "cuda/kernels/sources.cuh"

#ifndef DESCRIBE_BLOCKS
#define DESCRIBE_BLOCKS (EVM_REAL_BITS == 64 ? 16 : 20)
#endif

template <typename Row>
KERNEL_INLINE void write_shift(const Row &r, const job &job, const scratch &s, const centre &c,
                               int slot, int32_t k) {
    const grid *g = &s.grids[c.frame];
    const home *homes = s.homes + c.first_atom;
    int32_t shift[3] = {0, 0, 0};
    if (k >= 0 && job.source == FROM_SLOTS) given_shift(&job, g->periodic, c.row, slot, shift);
    if (k >= 0 && job.source == FROM_SEARCH)
        decode_shift(g, r.tiebreak()[k], &homes[c.index], &homes[r.index(k)], shift);
    for (int axis = 0; axis < 3; ++axis)
        ((int32_t *)row_at(&job.arrays[OUT_SHIFT], c.row))[3 * slot + axis] = shift[axis];
}

KERNEL_INLINE void write_integer(const table &rows, int64_t row, int slot, int32_t value) {
    if (rows.dtype == ENVMAT_INT64)
        ((int64_t *)row_at(&rows, row))[slot] = value;
    else
        ((int32_t *)row_at(&rows, row))[slot] = value;
}

/* Calls `visit` with each group of the row, each lane's place in the row, and its d. */
template <typename Row, typename Visitor>
KERNEL_INLINE void each_group(const Row &r, int nnei, int32_t row, Visitor visit) {
    ROLLED for (int first = 0; first < nnei; first += WARP) {
        int32_t k = r.slots()[first + lane_index()];
        slot_group group = {row, r.stage(), first, MIN(nnei - first, WARP), k >= 0};
        real d[3];
        for (int axis = 0; axis < 3; ++axis)
            d[axis] = group.used ? r.d(axis)[k] : 0;
        visit(group, k, d);
    }
}

template <int NCOL, typename Row>
KERNEL_INLINE void write_row(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                             const centre &c) {
    const real *norm = norm_of_type(&job, s.norm, c.own.id);
    bool with_terms = has(&job, OUT_EM) || has(&job, OUT_EM_DERIV) || has(&job, OUT_SW);
    each_group(r, job.model.nnei, c.row, [&](const slot_group &group, int32_t k, const real *d) {
        slot_norm n;
        
#ifndef LATE
 if (with_terms) n = read_norm(&group, norm, NCOL); /* early, to hide the wait */
#endif

        if (lane_index() < group.count && has(&job, OUT_NLIST))
            write_integer(job.arrays[OUT_NLIST], group.row, group.first + lane_index(),
                          group.used ? r.index(k) : -1);
        write_optional(&group, &job.arrays[OUT_RIJ], 3, d);
        if (!with_terms) return;
        slot_terms terms = evaluate_slot(&cut, d, group.used);
        
#ifdef LATE
 n = read_norm(&group, norm, NCOL);
#endif
write_descriptor(&job, &group, &n, &terms, NCOL);
    });
}

/* The outputs that few calls ask for, apart so that they cost the others no registers. */
template <typename Row>
KERNEL_INLINE void write_extras(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                                const centre &c) {
    row_moments moments = {{}, c.own.id};
    each_group(r, job.model.nnei, c.row, [&](const slot_group &group, int32_t k, const real *d) {
        int slot = group.first + lane_index();
        if (slot >= job.model.nnei) return;
        if (has(&job, OUT_NTYPE))
            write_integer(job.arrays[OUT_NTYPE], group.row, slot,
                          group.used ? r.type()[k] : job.model.ntypes);
        if (has(&job, OUT_SHIFT)) write_shift(r, job, s, c, slot, k);
        if (!has(&job, OUT_STATISTICS)) return;
        slot_terms terms = evaluate_slot(&cut, d, group.used);
        add_moments(&terms, moments.sums);
    });
    if (!has(&job, OUT_STATISTICS)) return;
    for (real &sum : moments.sums)
        sum = warp_sum(sum);
    if (lane_index() == 0) s.moments[c.row] = moments;
}

/* Adds the row to the findings, and finds the faults that its neighbours make. */
template <typename Row>
KERNEL_INLINE void judge_row(const Row &r, const job &job, const scratch &s, const centre &c,
                             outcome &result) {
    __syncwarp();
    ROLLED for (int t = lane_index(); t < job.model.ntypes; t += WARP) {
        int32_t count = r.by_type()[t] + r.dropped()[t];
        r.most()[t] = MAX(count, r.most()[t]);
        r.by_type()[t] = r.dropped()[t] = 0;
        result.total += count;
    }
    result.total = warp_sum(result.total);
    int32_t k = result.nearest;
    real r2 = REAL_MAX;
    if (result.total) {
        real d[3] = {r.d(0)[k], r.d(1)[k], r.d(2)[k]};
        r2 = SQUARED_LENGTH(d);
    }
    bool cut = result.placed < result.total;
    if (!result.fault && coincident(r2, job.model.protection)) result.fault = CAUSE_COINCIDENT;
    if (!result.fault && job.model.strict && cut) result.fault = CAUSE_CUT;
    if (lane_index() != 0) return;

    findings found = *r.found();
    unsigned long long pair = result.total ? ~neighbor_key(r2, (uint32_t)c.row) : 0;
    if (pair > found.closest || result.fault == CAUSE_COINCIDENT) s.nearest[c.row] = {r2, r.index(k)};
    *r.found() = {MAX(pair, found.closest), found.cut_rows + cut, MAX(result.total, found.max_neighbors)};
    if (result.fault) report_row_fault(s, c.frame, c.index, result.fault);
}

/* Returns the centre's type, or why the row is still to be blanked. */
template <neighbor_source SOURCE, typename Row>
KERNEL_INLINE int32_t describe_row(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                                uint32_t row) {
    centre c = {place_of(job.layout, row)};
    c.own = load_whole(&s.atoms[c.first_atom + c.index]);
    c.own.id = uniform(c.own.id);
    candidate_row candidates = {nullptr, 0, ROW_LISTED};
    if (SOURCE == FROM_CANDIDATES) {
        candidates = candidates_of(&job, row);
        candidates.count = uniform(candidates.count);
        candidates.listing = (row_listing)uniform(candidates.listing);
    }
    if (c.own.id < 0 || candidates.listing == ROW_OMITTED)
        return c.own.id == FAULTY_ATOM ? FAULTY_ATOM : VIRTUAL_ATOM;
    __syncwarp();
    ROLLED for (int k = lane_index(); k < padded_slots(&job.model) * (int)sizeof *r.slots() / 16;
         k += WARP)
        ((int4 *)r.slots())[k] = make_int4(-1, -1, -1, -1);

    outcome result = {};
    if (SOURCE == FROM_SLOTS) {
        take_slots(r, job, s, cut.rcut2, c, result);
    } else {
        int32_t length = SOURCE == FROM_SEARCH
                             ? search_row(r, job, s, cut.rcut2, c)
                             : filter_row(r, job, s, cut.rcut2, c, candidates, result);
        fill_slots(r, length, &job.model, SOURCE == FROM_CANDIDATES, result);
    }
    judge_row(r, job, s, c, result);
    if (uniform(result.fault)) return FAULTY_ATOM;
    if (has(&job, OUT_SHIFT) || has(&job, OUT_NTYPE) || has(&job, OUT_STATISTICS))
        write_extras(r, job, s, cut, c);
    if (job.model.ncol == 4)
        write_row<4>(r, job, s, cut, c);
    else
        write_row<1>(r, job, s, cut, c);
    return c.own.id;
}

struct describe_args {
    struct cutoff cut;
    row_layout layout;
    char *long_rows;
    uint32_t first, end;
};

/* A block is one warp: the compiler then knows that its control flow and addresses are uniform. */
template <bool ON_CHIP, neighbor_source SOURCE>
static __global__ void __launch_bounds__(WARP, DESCRIBE_BLOCKS)
    describe_rows(const __grid_constant__ job job, const __grid_constant__ scratch s,
                  const __grid_constant__ describe_args args) {
    extern __shared__ int4 on_chip[];
    const row<ON_CHIP> r = {args.layout,
                            ON_CHIP ? (char *)on_chip
                                    : args.long_rows + (size_t)blockIdx.x * args.layout.bytes};
    ROLLED for (int t = lane_index(); t < job.model.ntypes; t += WARP)
        r.by_type()[t] = r.dropped()[t] = r.most()[t] = 0;
    if (lane_index() == 0) *r.found() = {};
    /* drop_hopeless reads all of the run table, whether or not a search has filled it. */
    ROLLED for (size_t k = lane_index(); k < sizeof(run_table) / sizeof(int4); k += WARP)
        ((int4 *)r.runs())[k] = make_int4(0, 0, 0, 0);
    for (uint32_t row = args.first + blockIdx.x, next = 0; row < args.end; row = gridDim.x + uniform(next)) {
        if (lane_index() == 0) next = atomicAdd(&s.tally->rows_begun, 1);
        int32_t type = describe_row<SOURCE>(r, job, s, args.cut, row);
        if (type >= 0) continue;
        blank_row(&job, row, type == FAULTY_ATOM ? (real)NAN : 0, lane_index(), WARP);
        if (lane_index() == 0) s.moments[row] = {{}, type};
    }

    ROLLED for (int t = lane_index(); t < job.model.ntypes; t += WARP)
        raise_to(&s.tally->max_by_type[t], r.most()[t]);
    if (lane_index() != 0) return;
    findings found = *r.found();
    raise_to(&s.tally->max_neighbors, found.max_neighbors);
    raise_to(&s.tally->closest, found.closest);
    if (found.cut_rows) atomicAdd(&s.tally->cut_rows, (unsigned long long)found.cut_rows);
}

template <bool ON_CHIP> static auto describe_kernel(neighbor_source source) {
    return source == FROM_SEARCH       ? describe_rows<ON_CHIP, FROM_SEARCH>
           : source == FROM_CANDIDATES ? describe_rows<ON_CHIP, FROM_CANDIDATES>
                                       : describe_rows<ON_CHIP, FROM_SLOTS>;
}

#endif
