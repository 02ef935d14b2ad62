/* The environment matrix: each worker takes rows from search to stores while they are in cache. */
#include "common/env_mat/rows.h"
#include "common/env_mat/slot_ops.h"
#include "cpu/search/search.h"

typedef struct shared {
    bins bins;
    real *norm;
    row_moments *moments;
} shared;

static shared carve_shared(carver *from, const scratch_sizes *sizes) {
    shared s;
    s.bins = carve_bins(from, sizes->nframes, sizes->natoms);
    s.norm = CARVE(from, real, 2 * norm_items(sizes->descriptor, sizes->norm_types));
    s.moments = CARVE(from, row_moments, sizes->natoms);
    return s;
}

static size_t shared_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_shared(&measure, sizes);
    return measure.used;
}

static size_t worker_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_row(&measure, sizes->descriptor);
    return measure.used;
}

/* Everything that a worker needs for a row. */
typedef struct describer {
    writer writer;
    const job *job;
    shared shared;
    cutoff cut;
    searcher search;
} describer;

static void write_shifts(const describer *w, int32_t i) {
    int32_t *shift = (int32_t *)row_at(&w->job->arrays[OUT_SHIFT], w->search.frame.first_row + i);
    for (int slot = 0; slot < w->job->descriptor.nnei; ++slot)
        slot_shift(&w->search, i, slot, shift + 3 * slot);
}

INLINE void write_integers(const slot_group *group, const view *rows, wide_int values) {
    if (!rows->data) return;
    if (rows->dtype == ENVMAT_INT64)
        *(wide_long *)group_room(group, rows, 8) = __builtin_convertvector(values, wide_long);
    else
        *(wide_int *)group_room(group, rows, 4) = values;
}

/* A group without any neighbour. */
INLINE void write_unused(const job *job, const slot_group *group, const real *norm, int ncol) {
    wide values[12] = {0};
    write_optional(group, &job->arrays[OUT_EM_DERIV], 3 * ncol, values);
    write_optional(group, &job->arrays[OUT_RIJ], 3, values);
    write_optional(group, &job->arrays[OUT_SW], 1, values);
    if (!has(job, OUT_EM)) return;
    slot_norm n = read_norm(group, norm, ncol);
    for (int c = 0; c < ncol; ++c)
        values[c] = (values[c] - n.mean[c]) * n.scale[c];
    write_slots(group, &job->arrays[OUT_EM], ncol, values);
}

INLINE void write_row(describer *w, int32_t i, int32_t type, int ncol) {
    const job *job = w->job;
    const neighbors *slots = &w->search.row.slots;
    const real *norm = norm_of_type(job, w->shared.norm, type);
    bool with_terms = needs_terms(job);
    wide sums[4] = {0};
    slot_group group = {.writer = &w->writer, .row = w->search.frame.first_row + i};
    for (; group.first < job->descriptor.nnei; group.first += LANES) {
        group.count = MIN(job->descriptor.nnei - group.first, LANES);
        wide_int index = *(const wide_int *)(slots->index + group.first), used = index >= 0;
        wide_int types = *(const wide_int *)(slots->type + group.first);
        write_integers(&group, &job->arrays[OUT_NLIST], index);
        write_integers(&group, &job->arrays[OUT_NTYPE],
                       (types & used) | (job->descriptor.ntypes & ~used));
        if (!lanes_equal(used, -1)) {
            write_unused(job, &group, norm, ncol);
            continue;
        }
        group.used = widen_mask(used);
        wide d[3];
        for (int k = 0; k < 3; ++k)
            d[k] = wide_select(group.used, read_lanes(&group, slots->d[k], group.first),
                               wide_splat(0));
        write_optional(&group, &job->arrays[OUT_RIJ], 3, d);
        if (!with_terms) continue;
        slot_terms terms = evaluate_slot(&w->cut, d, group.used);
        slot_norm n = read_norm(&group, norm, ncol);
        write_descriptor(job, &group, &n, &terms, ncol);
        if (has(job, OUT_STATISTICS)) add_moments(&terms, sums);
    }
    if (has(job, OUT_SHIFT)) write_shifts(w, i);
    if (!has(job, OUT_STATISTICS)) return;
    row_moments *moments = &w->shared.moments[group.row];
    moments->type = type;
    for (int k = 0; k < 4; ++k)
        moments->sums[k] = wide_sum(sums[k]);
}

static void describe_row(describer *w, int32_t i) {
    const job *job = w->job;
    int32_t type = find_row(&w->search, i);
    int64_t row = w->search.frame.first_row + i;
    if (type < 0) {
        blank_row(job, row, type == FAULTY_ATOM ? (real)NAN : 0, 0, 1);
        w->shared.moments[row].type = type;
    } else if (job->descriptor.ncol == 4) {
        write_row(w, i, type, 4);
    } else {
        write_row(w, i, type, 1);
    }
}

static void add_statistics(const cpu_call *call, const row_moments *moments) {
    const job *job = call->job;
    for (int64_t f = 0; f < job->layout.nframes; ++f) {
        if (call->frame_faults[f]) continue;
        frame_span frame = frame_at(&job->layout, f);
        for (int64_t row = frame.first_row; row < frame.first_row + frame.nrows; ++row) {
            if (moments[row].type < 0) continue;
            double *sums = (double *)row_at(&job->arrays[OUT_STATISTICS], moments[row].type);
            sums[SUM_ROWS] += 1;
            for (int k = 0; k < 4; ++k)
                sums[SUM_RADIAL + k] += (double)moments[row].sums[k];
        }
    }
}

static void work(const worker *self) {
    const job *job = self->call->job;
    const layout *l = &job->layout;
    scratch_sizes sizes = sizes_of(job);
    describer w;
    open_writer(&w.writer, self->call);

    w.job = job;
    w.shared = carve_shared(&(carver){self->call->shared, 0}, &sizes);
    w.cut = cutoff_of(&job->descriptor);
    row_needs needs = {.slots = true,
                       .d = needs_terms(job) || has(job, OUT_RIJ),
                       .labels = has(job, OUT_NTYPE) || has(job, OUT_SHIFT)};
    w.search = open_searcher(self, &w.shared.bins, &(carver){self->scratch, 0}, needs);

    share_out_norm(self, w.shared.norm);
    fill_bins(self, &w.shared.bins);
    barrier(self);
    for (range rows = claim(self, 0, l->nrows); rows.first < rows.end;
         rows = claim(self, 0, l->nrows))
        for (int64_t row = rows.first; row < rows.end; ++row)
            describe_row(&w, seek_row(&w.search, row));
    close_writer(&w.writer);
    if (!has(job, OUT_STATISTICS)) return;
    barrier(self);
    if (self->index == 0) add_statistics(self->call, w.shared.moments);
}

const cpu_kernel VARIANT(evm_cpu_describe) = {shared_bytes, worker_bytes, work};
