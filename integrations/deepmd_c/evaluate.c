#include "evaluate.h"

#include "engines.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FORCE, VIRIAL, ATOM_ENERGY, ATOM_VIRIAL, RESULTS };

/* The client's arrays of reals, and the numbers in a block of each. */
typedef struct result_blocks {
    void *data[RESULTS];
    size_t size[RESULTS];
} result_blocks;

/* Frames that go to the library together. */
typedef struct frame_range {
    size_t first, count;
} frame_range;

static result_blocks results_of(const request *r) {
    const size_t n = r->natoms;
    return (result_blocks){{r->force, r->virial, r->atom_energy, r->atom_virial},
                           {3 * n, 9, n, 9 * n}};
}

static int count_centres(const request *r) {
    return r->natoms - (r->listed ? r->nghost : 0);
}

static double read_real(const request *r, const void *values, size_t k) {
    return r->real_bytes == sizeof(float) ? ((const float *)values)[k]
                                          : ((const double *)values)[k];
}

void fill_reals(const request *r, void *values, size_t first, size_t end, double value) {
    for (size_t k = first; values && k < end; ++k)
        if (r->real_bytes == sizeof(float))
            ((float *)values)[k] = (float)value;
        else
            ((double *)values)[k] = value;
}

static void fill_results(const request *r, size_t blocks, double value) {
    const result_blocks results = results_of(r);
    for (size_t k = 0; r->energy && k < blocks; ++k)
        r->energy[k] = value;
    for (int k = 0; k < RESULTS; ++k)
        fill_reals(r, results.data[k], 0, blocks * results.size[k], value);
}

static envmat_array on_host(const void *data, size_t bytes, int32_t dtype) {
    return data ? (envmat_array){(void *)data, bytes, 0, dtype, ENVMAT_MEMORY_PAGEABLE}
                : (envmat_array){0};
}

/* Of an input that has `width` numbers for each frame. */
static envmat_array slice(const request *r, const void *values, size_t width, frame_range frames) {
    if (!values || !width) return (envmat_array){0};
    const size_t bytes = width * r->real_bytes;
    return on_host((const char *)values + frames.first * bytes, frames.count * bytes,
                   r->real_bytes == sizeof(float) ? ENVMAT_FLOAT32 : ENVMAT_FLOAT64);
}

static bool widen(handle *h, enum scratch_use use, envmat_array *array) {
    if (array->dtype != ENVMAT_FLOAT32) return true;
    double *wide = scratch(h, use, 2 * array->bytes);
    for (size_t k = 0; wide && k < array->bytes / sizeof(float); ++k)
        wide[k] = ((const float *)array->data)[k];
    *array = on_host(wide, 2 * array->bytes, ENVMAT_FLOAT64);
    return wide;
}

/* The others are virtual. With a list, that includes types beyond the model's, which DeePMD-kit
 * leaves to the client's other potentials. */
static bool is_real(int type, int ntypes) {
    return (unsigned)type < (unsigned)ntypes;
}

static bool find_types(handle *h, const request *r, size_t count, type_set *types) {
    const int *atype = r->atype, ntypes = h->info.ntypes;
    for (size_t i = 0; i < count; ++i) {
        if (is_real(atype[i], ntypes))
            types->has[atype[i]] = true;
        else if (atype[i] >= 0 && !r->listed)
            return fail(h, "atom %zu has type %d, but the model has %d types", i % r->natoms,
                        atype[i], ntypes);
    }
    return true;
}

static bool describe_types(handle *h, const request *r, const engine *e, frame_range frames,
                           envmat_batch *batch) {
    const size_t count = r->natoms * (r->types_by_frame ? frames.count : 1);
    const int *given = r->atype + (r->types_by_frame ? frames.first * r->natoms : 0);
    int32_t *placed = scratch(h, FOR_TYPES, count * sizeof *placed);
    if (!placed) return false;
    const int ntypes = h->info.ntypes;
    for (size_t i = 0; i < count; ++i)
        placed[i] = is_real(given[i], ntypes) ? e->place[given[i]] : -1;
    batch->atype = on_host(placed, count * sizeof *placed, ENVMAT_INT32);
    batch->shared_atype = !r->types_by_frame && frames.count > 1;
    return true;
}

/* The library finds a row by its atom, and DeePMD-kit by its place in ilist. */
static bool describe_list(handle *h, const request *r, envmat_candidates *candidates) {
    const neighbor_list *list = r->list;
    const int ncentres = count_centres(r);
    int32_t *centres = scratch(h, FOR_CENTRES, ncentres * sizeof *centres);
    int32_t *counts = scratch(h, FOR_COUNTS, ncentres * sizeof *counts);
    const int32_t **rows = scratch(h, FOR_ROWS, ncentres * sizeof *rows);
    if (!centres || !counts || !rows) return false;
    if (!list || (list->inum > 0 && !(list->ilist && list->numneigh && list->firstneigh)))
        return fail(h, "the neighbour list, or one of its arrays, is null");
    for (int i = 0; i < ncentres; ++i)
        centres[i] = -1;
    for (int k = 0; k < list->inum; ++k) {
        const int i = list->ilist[k];
        if (i < 0 || i >= ncentres || centres[i] >= 0)
            return fail(h, "ilist[%d] is %d, which is no local atom or is listed twice", k, i);
        centres[i] = i;
        counts[i] = list->numneigh[k];
        rows[i] = list->firstneigh[k];
    }
    for (int i = 0; i < ncentres; ++i) {
        if (centres[i] >= 0) continue;
        if (is_real(r->atype[i], h->info.ntypes))
            return fail(h, "ilist lacks the local atom %d", i);
        centres[i] = i;
        counts[i] = 0;
        rows[i] = NULL;
    }
    *candidates = (envmat_candidates){sizeof *candidates, .inum = ncentres,   .ilist = centres,
                                      .numneigh = counts, .firstneigh = rows, .mask = list->mask};
    return true;
}

/* Clients from before the argument nprocs leave any number there, so the swaps must confirm it. */
static bool has_one_rank(const ghost_swaps *swaps) {
    bool alone = swaps->ranks == 1;
    for (int k = 0; alone && k < swaps->count; ++k)
        alone = swaps->to[k] == 0;
    return alone;
}

static bool describe_owners(handle *h, const request *r, envmat_array *mapping) {
    if (!h->info.passes_messages || !r->listed) return true;
    const ghost_swaps *swaps = &r->list->swaps;
    if (swaps->count && !has_one_rank(swaps) && !r->list->mapping)
        return fail(h, "the model's atoms pass messages, which this library cannot send between "
                       "ranks; use one rank with threads, or envmat's own pair style");
    int32_t *owners = scratch(h, FOR_OWNERS, r->natoms * sizeof *owners);
    if (!owners) return false;
    for (int i = 0; i < r->natoms; ++i)
        owners[i] = i < count_centres(r) ? i : r->list->mapping ? r->list->mapping[i] : -1;
    for (int k = 0; k < swaps->count && !r->list->mapping; ++k)
        for (int n = 0; n < swaps->sizes[k] && swaps->first[k] + n < r->natoms; ++n)
            owners[swaps->first[k] + n] = owners[swaps->sent[k][n]];
    if (r->list->mapping || swaps->count)
        *mapping = on_host(owners, r->natoms * sizeof *owners, ENVMAT_INT32);
    return true;
}

static bool check(handle *h, const envmat_error *error, frame_range frames) {
    if (!error->status) return true;
    const char *rest = error->frame >= 0 ? strpbrk(error->message, ",:") : NULL;
    if (rest) /* the library counts from the range's start */
        return fail(h, "frame %zu%s", frames.first + error->frame, rest);
    return fail(h, "%s", error->message);
}

static bool run(handle *h, envmat_workspace *workspace, const envmat_batch *batch,
                const envmat_evaluate_args *args, frame_range frames) {
    envmat_error error;
    envmat_report report = {.struct_size = sizeof report};
    if (!envmat_evaluate(workspace, batch, args, &error))
        envmat_wait(workspace, NULL, &report, &error);
    if (report.cut_rows && !h->warned)
        fputs("envmat: atoms have more neighbours than the model's sel allows. The farthest are "
              "left out, as in DeePMD-kit, so the energy is not smooth\n",
              stderr);
    h->warned |= report.cut_rows > 0;
    return check(h, &error, frames);
}

/* Writes the blocks from `block` on. Results in float32 pass through scratch. */
static bool run_member(handle *h, const request *r, envmat_workspace *workspace,
                       const envmat_batch *batch, envmat_evaluate_args args, frame_range frames,
                       size_t block) {
    const result_blocks results = results_of(r);
    const bool narrow = r->real_bytes == sizeof(float);
    size_t counts[RESULTS], total = 0;
    for (int k = 0; k < RESULTS; ++k)
        total += counts[k] = results.data[k] ? frames.count * results.size[k] : 0;
    double *wide = narrow ? scratch(h, FOR_RESULTS, total * sizeof *wide) : NULL;
    if (narrow && !wide) return false;
    if (r->atom_energy) counts[ATOM_ENERGY] = frames.count * batch->natoms;

    envmat_array *arrays[] = {&args.force, &args.virial, &args.atom_energy, &args.atom_virial};
    for (int k = 0; k < RESULTS; ++k) {
        if (!counts[k]) continue;
        double *to = narrow ? wide : (double *)results.data[k] + block * results.size[k];
        *arrays[k] = on_host(to, counts[k] * sizeof *to, ENVMAT_FLOAT64);
        if (narrow) wide += counts[k];
    }
    if (r->energy)
        args.energy = on_host(r->energy + block, frames.count * sizeof(double), ENVMAT_FLOAT64);
    if (!run(h, workspace, batch, &args, frames)) return false;

    for (int k = 0; narrow && k < RESULTS; ++k)
        for (size_t i = 0; i < counts[k]; ++i)
            ((float *)results.data[k])[block * results.size[k] + i] =
                (float)((const double *)arrays[k]->data)[i];
    const size_t start = block * r->natoms; /* with ghosts, there is one frame */
    fill_reals(r, r->atom_energy, start + batch->natoms, start + r->natoms, 0);
    return true;
}

static charge_state state_of(const handle *h, const request *r, size_t frame) {
    if (!r->charge_spin || !h->info.nstate) return h->state;
    charge_state state = {.given = true};
    for (int k = 0; k < STATE_WIDTH; ++k)
        state.values[k] = read_real(r, r->charge_spin, STATE_WIDTH * frame + k);
    return state;
}

static bool run_frames(handle *h, const request *r, type_set types, frame_range frames,
                       envmat_candidates *candidates) {
    engine *e = find_engine(h, types, state_of(h, r, frames.first));
    if (!e) return false;
    const size_t ncentres = count_centres(r);
    envmat_batch batch = {sizeof batch,
                          .nframes = (int64_t)frames.count,
                          .natoms = (int64_t)ncentres,
                          .nghost = r->natoms - (int64_t)ncentres,
                          .coord = slice(r, r->coord, 3 * (size_t)r->natoms, frames),
                          .cell = slice(r, r->listed ? NULL : r->cell, 9, frames),
                          .candidates = candidates};
    envmat_evaluate_args args = {sizeof args,
                                 .fparam = slice(r, r->fparam, h->info.nfparam, frames),
                                 .aparam = slice(r, r->aparam, ncentres * h->info.naparam, frames)};
    const size_t value_bytes = h->info.nvalues * sizeof(double);
    args.value = on_host(r->value, value_bytes, ENVMAT_FLOAT64);
    args.atom_value = on_host(r->atom_value, ncentres * value_bytes, ENVMAT_FLOAT64);
    args.value_weights = on_host(r->weights, value_bytes, ENVMAT_FLOAT64);
    if (!describe_types(h, r, e, frames, &batch) || !widen(h, FOR_FPARAM, &args.fparam) ||
        !widen(h, FOR_APARAM, &args.aparam) || !describe_owners(h, r, &args.mapping))
        return false;
    if (candidates) candidates->unchanged = e->list_number == h->list.number;
    e->list_number = -1;
    for (int m = 0; m < h->nmembers; ++m)
        if (!run_member(h, r, e->workspaces[m], &batch, args, frames, frames.first + m))
            return false;
    if (candidates) e->list_number = h->list.number;
    return true;
}

/* A list serves one frame at a time, and an engine one state. */
static frame_range range_from(const handle *h, const request *r, size_t first) {
    const charge_state state = state_of(h, r, first);
    size_t end = first + 1;
    while (!r->listed && end < (size_t)r->nframes && same_state(state, state_of(h, r, end)))
        ++end;
    return (frame_range){first, end - first};
}

static void count_list(handle *h, const request *r) {
    if (r->ago <= 0 || h->list.natoms != r->natoms || h->list.nghost != r->nghost) ++h->list.number;
    h->list.natoms = r->natoms;
    h->list.nghost = r->nghost;
}

static bool run_request(handle *h, const request *r, size_t blocks) {
    if (r->listed) count_list(h, r);
    if (r->listed && (r->nghost < 0 || r->nghost > r->natoms))
        return fail(h, "nghost is %d, but there are %d atoms", r->nghost, r->natoms);
    if (!count_centres(r) || !r->nframes) {
        fill_results(r, blocks, 0);
        return true;
    }
    if (!r->coord || !r->atype) return fail(h, "coord or atype is null");
    type_set types = {{false}};
    envmat_candidates candidates;
    if (!find_types(h, r, (size_t)r->natoms * (r->types_by_frame ? r->nframes : 1), &types) ||
        (r->listed && !describe_list(h, r, &candidates)))
        return false;
    for (frame_range frames = {0}; frames.first + frames.count < (size_t)r->nframes;) {
        frames = range_from(h, r, frames.first + frames.count);
        if (!run_frames(h, r, types, frames, r->listed ? &candidates : NULL)) return false;
    }
    return true;
}

bool evaluate(handle *h, const request *r) {
    const bool open = begin_call(h);
    const size_t blocks = r->of_ensemble ? h->nmembers : r->nframes;
    bool sound = false;
    if (r->nframes < 0 || r->natoms < 0)
        fail(h, "nframes is %d and natoms is %d; neither may be negative", r->nframes, r->natoms);
    else if (r->of_ensemble && r->nframes != 1)
        fail(h, "an ensemble takes exactly one frame, not %d", r->nframes);
    else if (open && run_request(h, r, blocks))
        sound = true;
    else
        fill_results(r, blocks, NAN);
    end_call(h);
    return sound;
}
