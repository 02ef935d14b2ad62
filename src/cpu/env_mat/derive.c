/* Forces and gradients, a row at a time. */
#include "common/env_mat/rows.h"
#include "common/env_mat/slot_ops.h"
#include "cpu/forces/sink.h"

enum { FRAMES_PER_WORKER = 4 };

typedef struct shared {
    real *norm;
    force_sums sums;
} shared;

static shared carve_shared(carver *from, const scratch_sizes *sizes) {
    shared s = {.norm = CARVE(from, real, 2 * norm_items(sizes->descriptor, sizes->norm_types))};
    if (sizes->traits.sums_forces) s.sums = carve_sums(from, sizes);
    return s;
}

static size_t shared_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_shared(&measure, sizes);
    return measure.used;
}

static size_t worker_bytes(const scratch_sizes *sizes) {
    return round_up(padded_slots(sizes->descriptor) * sizeof(int32_t), BLOCK_ALIGNMENT);
}

typedef struct deriver {
    writer writer;
    const worker *self;
    const job *job;
    shared shared;
    cutoff cut;
    frame_span frame;
    int32_t *index; /* the row's nlist, padded with -1 */
    force_sink sink;
} deriver;

/* Points the group at the slots from `first`, and says whether any of them is used. */
INLINE bool move_group(const deriver *w, slot_group *group, int first) {
    wide_int index = *(const wide_int *)(w->index + first);
    group->first = first;
    group->count = MIN(w->job->descriptor.nnei - first, LANES);
    group->used = widen_mask(index >= 0);
    return lanes_equal(index >> 31, 0);
}

INLINE void add_forces(deriver *w, int32_t i, const real *norm, int ncol) {
    const job *job = w->job;
    slot_group group = {.row = w->frame.first_row + i};
    wide own[SHARE_WIDTH] = {0};
    for (int first = 0; first < job->descriptor.nnei; first += LANES) {
        if (!move_group(w, &group, first)) continue;
        wide d[3], share[SHARE_WIDTH];
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        slot_force(job, &w->cut, &group, norm, d, ncol, share);
        split_share(job, d, share, own);
        add_neighbor_shares(&w->sink, w->frame.first_atom, w->index + first, share);
    }
    add_own_share(&w->sink, w->frame.first_atom + i, own);
}

INLINE void gather_pull(const deriver *w, const slot_group *group, int32_t i, wide pull[3]) {
    pull[0] = pull[1] = pull[2] = wide_splat(0);
    if (!has(w->job, IN_GRAD_FORCE)) return;
    const view *grad = &w->job->arrays[IN_GRAD_FORCE];
    const real *own = (const real *)row_at(grad, w->frame.first_atom + i);
    for (int lane = 0; lane < LANES; ++lane) {
        int32_t j = w->index[group->first + lane];
        const real *other = j < 0 ? own : (const real *)row_at(grad, w->frame.first_atom + j);
        for (int k = 0; k < 3; ++k)
            pull[k][lane] = other[k] - own[k];
    }
}

INLINE void write_gradients(deriver *w, int32_t i, const real *norm, int ncol) {
    const job *job = w->job;
    slot_group group = {.writer = &w->writer, .row = w->frame.first_row + i};
    for (int first = 0; first < job->descriptor.nnei; first += LANES) {
        move_group(w, &group, first);
        wide d[3], pull[3];
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        if (job->op == OP_FORCES_GRAD) {
            gather_pull(w, &group, i, pull);
            slot_force_grad(job, &w->cut, &group, norm, w->frame.index, d, pull, ncol);
        } else {
            slot_backward(job, &w->cut, &group, norm, d, ncol);
        }
    }
}

/* Fills w->index, and says whether it is within the frame. */
static bool load_indices(const deriver *w, int64_t row) {
    const view nlist = w->job->arrays[IN_NLIST];
    int32_t *restrict index = w->index;
    uint64_t limit = (uint64_t)w->frame.natoms + 1, outside = 0;
    for (int slot = 0, nnei = w->job->descriptor.nnei; slot < nnei; ++slot) {
        int64_t j = read_integer(&nlist, row, slot);
        outside |= (uint64_t)j + 1 >= limit;
        index[slot] = (int32_t)j;
    }
    return !outside;
}

static void derive_row(deriver *w, int32_t i) {
    const job *job = w->job;
    int64_t row = w->frame.first_row + i;
    int32_t type = scale_type(job, &w->frame, i);
    fault_cause fault = row_fault(job, type, !load_indices(w, row));
    if (fault) report_fault(w->self, fault, (atom_pair){w->frame.index, i, -1});
    if (fault || type < 0) {
        real value = fault ? (real)NAN : 0;
        if (job->traits.sums_forces)
            add_blank_share(&w->sink, w->frame.first_atom + i, value);
        else
            blank_gradients(job, row, value, 0, 1);
        return;
    }
    const real *norm = norm_of_type(job, w->shared.norm, type);
    if (job->traits.sums_forces && job->descriptor.ncol == 4)
        add_forces(w, i, norm, 4);
    else if (job->traits.sums_forces)
        add_forces(w, i, norm, 1);
    else if (job->descriptor.ncol == 4)
        write_gradients(w, i, norm, 4);
    else
        write_gradients(w, i, norm, 1);
}

/* With frames enough, a worker takes whole ones and needs no locks. */
static void pass_over_rows(deriver *w, int pass) {
    const layout *l = &w->job->layout;
    int workers = w->self->count;
    bool by_frame = l->nrows >= (int64_t)l->frame_rows * FRAMES_PER_WORKER * workers;
    w->sink.contended = !by_frame && workers > 1;
    int64_t count = by_frame ? l->nframes : l->nrows;
    for (range r = claim(w->self, pass, count); r.first < r.end; r = claim(w->self, pass, count)) {
        if (by_frame) {
            frame_span last = frame_at(l, r.end - 1);
            r = (range){frame_at(l, r.first).first_row, last.first_row + last.nrows};
        }
        for (int64_t row = r.first; row < r.end; ++row) {
            if (row == r.first || row == w->frame.first_row + w->frame.nrows)
                w->frame = frame_of_row(l, row);
            derive_row(w, (int32_t)(row - w->frame.first_row));
        }
    }
}

static void work(const worker *self) {
    const job *job = self->call->job;
    scratch_sizes sizes = sizes_of(job);
    deriver w;
    open_writer(&w.writer, self->call);
    w.self = self;
    w.job = job;
    w.shared = carve_shared(&(carver){self->call->shared, 0}, &sizes);
    w.cut = cutoff_of(&job->descriptor);
    w.index = memset(self->scratch, 0xff, worker_bytes(&sizes));

    share_out_norm(self, w.shared.norm);
    if (job->traits.sums_forces) w.sink = open_sink(self, w.shared.sums);
    for (int pass = 0; pass < passes_of(job); ++pass) {
        barrier(self);
        w.sink.summation = summation_of(job, pass);
        pass_over_rows(&w, pass);
    }
    close_writer(&w.writer);
    if (!job->traits.sums_forces) return;
    barrier(self);
    deliver_forces(&w.sink);
}

const cpu_kernel VARIANT(evm_cpu_derive) = {shared_bytes, worker_bytes, work};
