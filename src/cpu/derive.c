/* Forces and gradients, a row at a time. */
#include "common/accumulator.h"
#include "common/rows.h"
#include "cpu/group.h"

#include <sched.h>

enum { ATOMS_PER_PART = 512, FRAMES_PER_WORKER = 4, SPINS_BEFORE_YIELD = 256 };

typedef struct shared {
    real *norm;
    accumulator *sums;
    double *part_virials;
} shared;

static shared carve_shared(carver *from, const scratch_sizes *sizes) {
    shared s;
    s.norm = CARVE(from, real, 2 * norm_items(sizes->model, sizes->norm_types));
    s.sums = CARVE(from, accumulator, sizes->natoms);
    s.part_virials = CARVE(from, double, (sizes->nframes + SPARE_PARTS) * VIRIAL_WIDTH);
    return s;
}

static size_t shared_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_shared(&measure, sizes);
    return measure.used;
}

static size_t worker_bytes(const model *m) {
    return round_up(padded_slots(m) * sizeof(int32_t), BLOCK_ALIGNMENT);
}

typedef struct deriver {
    writer writer;
    const worker *self;
    const job *job;
    shared shared;
    cutoff cut;
    frame_span frame;
    int32_t *index; /* the row's nlist, padded with -1 */
    summation summation;
    bool contended; /* other workers add to the same frame */
} deriver;

INLINE void add_share(const deriver *w, int32_t to, const real *share, int width) {
    accumulator *a = &w->shared.sums[w->frame.first_atom + to];
    for (int spins = 1; w->contended && __atomic_exchange_n(&a->lock, 1, __ATOMIC_ACQUIRE); ++spins)
        if (spins % SPINS_BEFORE_YIELD == 0) sched_yield();
    double values[SHARE_WIDTH];
    for (int k = 0; k < width; ++k)
        values[k] = share[k];
    if (w->summation == SUM_FLOATING) {
        for (int k = 0; k < width; ++k)
            a->sum.floating[k] += values[k];
    } else if (w->summation == SUM_MEASURE) {
        ++a->terms;
        a->exponent[0] = MAX(largest_exponent(values, FORCE_WIDTH), a->exponent[0]);
        a->exponent[1] =
            MAX(largest_exponent(values + FORCE_WIDTH, width - FORCE_WIDTH), a->exponent[1]);
    } else {
        double scales[2] = {fixed_scale(a, 0), fixed_scale(a, FORCE_WIDTH)};
        for (int k = 0; k < width; ++k)
            a->sum.fixed[k] += to_fixed(values[k], scales[k >= FORCE_WIDTH]);
    }
    if (w->contended) __atomic_store_n(&a->lock, 0, __ATOMIC_RELEASE);
}

INLINE void scatter(const deriver *w, const slot_group *group, const wide *share, int width) {
    wide by_slot[SHARE_WIDTH];
    interleave(share, width, by_slot);
    const int32_t *index = w->index + group->first;
    unsigned lanes = lanes_equal(*(const wide_int *)index >> 31, 0);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        add_share(w, index[lane], (const real *)by_slot + lane * width, width);
    }
}

/* Points the group at the slots from `first`, and says whether any of them is used. */
INLINE bool move_group(const deriver *w, slot_group *group, int first) {
    wide_int index = *(const wide_int *)(w->index + first);
    group->first = first;
    group->count = MIN(w->job->model.nnei - first, LANES);
    group->used = widen_mask(index >= 0);
    return lanes_equal(index >> 31, 0);
}

INLINE void add_forces(deriver *w, int32_t i, const real *norm, int ncol) {
    const job *job = w->job;
    slot_group group = {.row = w->frame.first_row + i};
    wide own[SHARE_WIDTH] = {0};
    for (int first = 0; first < job->model.nnei; first += LANES) {
        if (!move_group(w, &group, first)) continue;
        wide d[3], share[SHARE_WIDTH];
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        slot_force(job, &w->cut, &group, norm, d, ncol, share);
        split_share(job, d, share, own);
        if (has(job, OUT_ATOM_VIRIAL))
            scatter(w, &group, share, SHARE_WIDTH);
        else
            scatter(w, &group, share, FORCE_WIDTH);
    }
    real total[SHARE_WIDTH];
    for (int k = 0; k < SHARE_WIDTH; ++k)
        total[k] = wide_sum(own[k]);
    add_share(w, i, total, SHARE_WIDTH);
}

INLINE void gather_pull(const deriver *w, const slot_group *group, int32_t i, wide pull[3]) {
    pull[0] = pull[1] = pull[2] = wide_splat(0);
    if (!has(w->job, IN_GRAD_FORCE)) return;
    const table *grad = &w->job->arrays[IN_GRAD_FORCE];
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
    for (int first = 0; first < job->model.nnei; first += LANES) {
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
    const table nlist = w->job->arrays[IN_NLIST];
    int32_t *restrict index = w->index;
    uint64_t limit = (uint64_t)w->frame.natoms + 1, outside = 0;
    for (int slot = 0, nnei = w->job->model.nnei; slot < nnei; ++slot) {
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
        real value = fault ? (real)NAN : 0, share[SHARE_WIDTH];
        blank_row(job, row, value, 0, 1);
        for (int k = 0; k < SHARE_WIDTH; ++k)
            share[k] = value;
        if (job->op == OP_FORCES) add_share(w, i, share, SHARE_WIDTH);
        return;
    }
    const real *norm = norm_of_type(job, w->shared.norm, type);
    if (job->op == OP_FORCES && job->model.ncol == 4)
        add_forces(w, i, norm, 4);
    else if (job->op == OP_FORCES)
        add_forces(w, i, norm, 1);
    else if (job->model.ncol == 4)
        write_gradients(w, i, norm, 4);
    else
        write_gradients(w, i, norm, 1);
}

/* With frames enough, a worker takes whole ones and needs no locks. */
static void pass_over_rows(deriver *w, int pass) {
    const layout *l = &w->job->layout;
    int workers = w->self->count;
    bool by_frame = l->nrows >= (int64_t)l->frame_rows * FRAMES_PER_WORKER * workers;
    w->contended = !by_frame && workers > 1;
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

static void deliver_forces(const deriver *w) {
    const job *job = w->job;
    int parts = frame_parts(&job->layout, ATOMS_PER_PART);
    range items = even_share(w->self, job->layout.nframes * parts);
    for (int64_t item = items.first; item < items.end; ++item) {
        frame_span frame = frame_at(&job->layout, item / parts);
        int part = (int)(item % parts);
        double virial[SHARE_WIDTH] = {0};
        int64_t end = frame.first_atom + part_start(frame.natoms, part + 1, parts);
        for (int64_t i = frame.first_atom + part_start(frame.natoms, part, parts); i < end; ++i)
            for (int k = 0; k < SHARE_WIDTH; ++k)
                virial[k] += deliver_share(job, w->shared.sums, i, k);
        memcpy(w->shared.part_virials + item * VIRIAL_WIDTH, virial + FORCE_WIDTH,
               VIRIAL_WIDTH * sizeof(double));
    }
    if (parts > 1) barrier(w->self);
    range frames = even_share(w->self, job->layout.nframes);
    for (int64_t f = frames.first; f < frames.end; ++f)
        for (int k = 0; k < VIRIAL_WIDTH; ++k) {
            double total = 0;
            for (int64_t item = f * parts; item < (f + 1) * parts; ++item)
                total += w->shared.part_virials[item * VIRIAL_WIDTH + k];
            deliver(job, OUT_VIRIAL, f, k, total);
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
    w.cut = cutoff_of(&job->model);
    w.index = memset(self->scratch, 0xff, worker_bytes(&job->model));

    share_out_norm(self, w.shared.norm);
    range atoms = even_share(self, job->op == OP_FORCES ? job->layout.natoms : 0);
    memset(w.shared.sums + atoms.first, 0, (atoms.end - atoms.first) * sizeof(accumulator));
    barrier(self);
    if (job->deterministic) {
        w.summation = SUM_MEASURE;
        pass_over_rows(&w, 1);
        barrier(self);
    }
    w.summation = job->deterministic ? SUM_FIXED : SUM_FLOATING;
    pass_over_rows(&w, 0);
    close_writer(&w.writer);
    if (job->op != OP_FORCES) return;
    barrier(self);
    deliver_forces(&w);
}

const cpu_kernel VARIANT(evm_cpu_derive) = {shared_bytes, worker_bytes, work};
