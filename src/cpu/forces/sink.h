/* The force sink. Each worker opens it, adds shares in each of passes_of(job) passes over the rows,
 * and delivers; with a barrier between any two of those steps. Atoms count from the batch's start.
 */
#ifndef ENVMAT_CPU_FORCES_SINK_H
#define ENVMAT_CPU_FORCES_SINK_H

#include "common/forces/share.h"
#include "cpu/cpu.h"
#include "cpu/forces/buffer.h"
#include "cpu/interleave.h"

enum { DELIVERY_ATOMS_PER_PART = 512 };

typedef struct force_sink {
    const worker *self;
    const job *job;
    force_sums sums;
    summation summation; /* of the running pass */
    bool contended;      /* other workers add to the same frame */
    share_buffer buffer; /* if it has one, which takes the place of locks */
} force_sink;

/* Clears the worker's share of the sums. */
INLINE force_sink open_sink(const worker *self, force_sums sums) {
    const job *job = self->call->job;
    range atoms = even_share(self, job->layout.natoms);
    memset(sums.atoms + atoms.first, 0, (atoms.end - atoms.first) * sizeof(accumulator));
    return (force_sink){self, job, sums, SUM_FLOATING, self->count > 1, {0}};
}

/* A worker that calls this must end each pass with empty_buffer. */
INLINE void buffer_shares(force_sink *sink, share_buffer buffer) {
    if (!sink->contended) return;
    sink->contended = false;
    sink->buffer = buffer;
    memset(buffer.atoms, 0xff, places_in_use(sink->job->layout.natoms) * sizeof *buffer.atoms);
}

/* Workers start at different places, so that they do not queue for the same atoms. */
static inline void empty_buffer(const force_sink *sink) {
    if (!sink->buffer.sums) return;
    int64_t places = places_in_use(sink->job->layout.natoms);
    int64_t start = even_share(sink->self, places).first;
    empty_places(sink->buffer, sink->sums.atoms, start, places, sink->summation);
    empty_places(sink->buffer, sink->sums.atoms, 0, start, sink->summation);
}

INLINE accumulator *sum_of(const force_sink *sink, int64_t atom) {
    if (!sink->buffer.sums) return &sink->sums.atoms[atom];
    return buffered_sum(sink->buffer, sink->sums.atoms, atom, sink->summation);
}

INLINE void add_share(const force_sink *sink, int64_t atom, const real *share, int width) {
    accumulator *a = sum_of(sink, atom);
    if (sink->contended) lock_sum(a);
    double values[SHARE_WIDTH];
    for (int k = 0; k < width; ++k)
        values[k] = share[k];
    if (sink->summation == SUM_FLOATING) {
        for (int k = 0; k < width; ++k)
            a->sum.floating[k] += values[k];
    } else if (sink->summation == SUM_MEASURE) {
        ++a->terms;
        a->exponent[0] = MAX(largest_exponent(values, FORCE_WIDTH), a->exponent[0]);
        a->exponent[1] =
            MAX(largest_exponent(values + FORCE_WIDTH, width - FORCE_WIDTH), a->exponent[1]);
    } else {
        double scales[2] = {fixed_scale(a, 0), fixed_scale(a, FORCE_WIDTH)};
        for (int k = 0; k < width; ++k)
            a->sum.fixed[k] += to_fixed(values[k], scales[k >= FORCE_WIDTH]);
    }
    if (sink->contended) unlock_sum(a);
}

/* One neighbour's force, which is `weight` times a gradient, with its virial. The centre's `own`
 * gets the opposite force. */
INLINE void add_edge_share(const force_sink *sink, int64_t atom, const real gradient[3],
                           real weight, const real d[3], real own[SHARE_WIDTH]) {
    real share[SHARE_WIDTH];
    for (int a = 0; a < 3; ++a) {
        own[a] -= share[a] = weight * gradient[a];
        for (int c = 0; c < 3; ++c)
            share[FORCE_WIDTH + 3 * a + c] = share[a] * d[c];
    }
    add_share(sink, atom, share, SHARE_WIDTH);
}

/* Asks early for the sums that shares for these atoms will push out of the buffer. */
INLINE void expect_shares(const force_sink *sink, int64_t first_atom, const int32_t *index,
                          int32_t count) {
    if (!sink->buffer.sums || sink->job->layout.natoms <= BUFFERED_ATOMS) return;
    for (int32_t k = 0; k < count; ++k)
        fetch_place(sink->buffer, sink->sums.atoms, first_atom + index[k]);
}

INLINE void scatter(const force_sink *sink, int64_t first_atom, const int32_t *index,
                    const wide *share, int width) {
    wide by_slot[SHARE_WIDTH];
    interleave(share, width, by_slot);
    unsigned lanes = lanes_equal(*(const wide_int *)index >> 31, 0);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        add_share(sink, first_atom + index[lane], (const real *)by_slot + lane * width, width);
    }
}

/* Adds each lane's share, from split_share, to atom first_atom + index[lane], unless that index is
 * negative. */
INLINE void add_neighbor_shares(const force_sink *sink, int64_t first_atom, const int32_t *index,
                                const wide share[SHARE_WIDTH]) {
    if (has(sink->job, OUT_ATOM_VIRIAL))
        scatter(sink, first_atom, index, share, SHARE_WIDTH);
    else
        scatter(sink, first_atom, index, share, FORCE_WIDTH);
}

/* Whether add_plain_forces may stand in for add_neighbor_shares. */
INLINE bool takes_plain_forces(const force_sink *sink) {
    return sink->summation == SUM_FLOATING && !sink->contended && !has(sink->job, OUT_ATOM_VIRIAL);
}

/* The usual case, with one vector's sum for each atom. The fourth number of a force is 0. */
INLINE void add_plain_forces(const force_sink *sink, int64_t first_atom, const int32_t *index,
                             const double_quad *forces, int32_t count) {
    accumulator *atoms = sink->sums.atoms;
    const share_buffer buffer = sink->buffer;
    for (int32_t k = 0; k < count && !buffer.sums; ++k)
        *(double_quad *)&atoms[first_atom + index[k]] += forces[k];
    for (int32_t k = 0; k < count && buffer.sums; ++k)
        *(double_quad *)buffered_sum(buffer, atoms, first_atom + index[k], SUM_FLOATING) +=
            forces[k];
}

/* Adds what split_share has left for the centre. */
INLINE void add_own_share(const force_sink *sink, int64_t atom, const wide own[SHARE_WIDTH]) {
    real total[SHARE_WIDTH];
    for (int k = 0; k < SHARE_WIDTH; ++k)
        total[k] = wide_sum(own[k]);
    add_share(sink, atom, total, SHARE_WIDTH);
}

/* For a centre that is virtual (`value` 0) or at fault (NaN). */
INLINE void add_blank_share(const force_sink *sink, int64_t atom, real value) {
    real share[SHARE_WIDTH];
    for (int k = 0; k < SHARE_WIDTH; ++k)
        share[k] = value;
    add_share(sink, atom, share, SHARE_WIDTH);
}

static inline void deliver_forces(const force_sink *sink) {
    const job *job = sink->job;
    int parts = frame_parts(&job->layout, DELIVERY_ATOMS_PER_PART);
    range items = even_share(sink->self, job->layout.nframes * parts);
    for (int64_t item = items.first; item < items.end; ++item) {
        frame_span frame = frame_at(&job->layout, item / parts);
        int part = (int)(item % parts);
        double totals[DELIVERED_WIDTH] = {0};
        delivery to[DELIVERED_WIDTH];
        for (int k = 0; k < DELIVERED_WIDTH; ++k)
            to[k] = delivery_of(job, &frame, k);
        int32_t end = part_start(frame.natoms, part + 1, parts);
        for (int32_t i = part_start(frame.natoms, part, parts); i < end; ++i)
            for (int k = 0; k < DELIVERED_WIDTH; ++k)
                totals[k] += deliver_atom(job, &to[k], sink->sums.atoms + frame.first_atom, i);
        memcpy(sink->sums.part_totals + item * TOTAL_WIDTH, totals + FORCE_WIDTH,
               TOTAL_WIDTH * sizeof(double));
    }
    if (parts > 1) barrier(sink->self);
    range frames = even_share(sink->self, job->layout.nframes);
    for (int64_t f = frames.first; f < frames.end; ++f)
        for (int k = 0; k < TOTAL_WIDTH; ++k) {
            double total = 0;
            for (int64_t item = f * parts; item < (f + 1) * parts; ++item)
                total += sink->sums.part_totals[item * TOTAL_WIDTH + k];
            deliver_total(job, f, k, total);
        }
}

#endif
