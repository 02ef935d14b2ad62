/* An atom's force and virial while many workers add to them.
 *
 * A deterministic call adds integers, whose sum has no order. A first pass finds how many terms
 * each atom gets and the largest, which fixes a scale at which their sum cannot overflow. */
#ifndef ENVMAT_COMMON_FORCES_ACCUMULATOR_H
#define ENVMAT_COMMON_FORCES_ACCUMULATOR_H

#include "base/real.h"
#include "common/job.h"

enum { FORCE_WIDTH = 3, VIRIAL_WIDTH = 9, SHARE_WIDTH = FORCE_WIDTH + VIRIAL_WIDTH };

/* What is delivered of an atom: its share, and then its energy. A frame totals all but forces. */
enum {
    ENERGY_COMPONENT = SHARE_WIDTH,
    DELIVERED_WIDTH,
    TOTAL_WIDTH = DELIVERED_WIDTH - FORCE_WIDTH
};

typedef enum summation { SUM_FLOATING, SUM_MEASURE, SUM_FIXED } summation;

/* On a GPU the counts get a cache line of their own. Reading them from the line that atomics add
 * to makes the second pass a tenth slower. */
#ifdef __CUDACC__
enum { COUNTS_ALIGNMENT = 128 };
#else
enum { COUNTS_ALIGNMENT = 4 };
#endif

typedef struct accumulator {
    alignas(128) union {
        double floating[SHARE_WIDTH];
        unsigned long long fixed[SHARE_WIDTH];
    } sum;
    double energy; /* of a centre, whose worker simply stores it */
    alignas(COUNTS_ALIGNMENT) uint32_t terms;
    uint32_t exponent[2]; /* the largest biased one: of forces, of virials */
    uint32_t lock;        /* CPU only */

} accumulator;

typedef struct force_sums {
    accumulator *atoms;
    double *part_totals; /* the totals of each part of a frame */
} force_sums;

INLINE force_sums carve_sums(carver *from, const scratch_sizes *sizes) {
    force_sums sums;
    sums.atoms = CARVE(from, accumulator, sizes->natoms);
    sums.part_totals = CARVE(from, double, (sizes->nframes + SPARE_PARTS) * TOTAL_WIDTH);
    return sums;
}

/* The sums of an ensemble's members follow each other. */
INLINE force_sums sums_of_member(const job *job, force_sums all, int index) {
    all.atoms += index * job->layout.natoms;
    return all;
}

INLINE summation summation_of(const job *job, int pass) {
    return !job->deterministic ? SUM_FLOATING : pass ? SUM_FIXED : SUM_MEASURE;
}

enum { NOT_FINITE_EXPONENT = 0x7ff };

INLINE uint32_t biased_exponent(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint32_t)(bits >> 52) & NOT_FINITE_EXPONENT;
}

INLINE uint32_t largest_exponent(const double *values, int count) {
    uint32_t largest = 0;
    for (int k = 0; k < count; ++k)
        largest = MAX(biased_exponent(values[k]), largest);
    return largest;
}

/* A power of two; 0 if a term is not finite. */
INLINE double fixed_scale(const accumulator *a, int component) {
    int exponent = (int)a->exponent[component >= FORCE_WIDTH];
    if (exponent == NOT_FINITE_EXPONENT) return 0;
    int count_bits = (int)biased_exponent((double)a->terms + 1) - 1022;
    uint64_t bits = (uint64_t)(1023 + MIN(62 - count_bits - (exponent - 1022), 1000)) << 52;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

INLINE unsigned long long to_fixed(double value, double scale) {
    return scale > 0 ? (unsigned long long)(long long)(value * scale) : 0;
}

INLINE double accumulated(const accumulator *a, int component, bool fixed) {
    bool energy = component == ENERGY_COMPONENT;
    if (!fixed || energy) return *(energy ? &a->energy : &a->sum.floating[component]);
    double scale = fixed_scale(a, component);
    return scale > 0 ? (double)(long long)a->sum.fixed[component] / scale : (double)NAN;
}

INLINE void deliver(const job *job, real *to, double value) {
    *to = (real)(job->accumulate ? value + (double)*to : value);
}

/* Where one component of a frame's atoms goes. */
typedef struct delivery {
    view rows;     /* from the frame's first atom, and that component's column */
    int32_t count; /* of atoms that have a place there */
    int component;
} delivery;

INLINE delivery delivery_of(const job *job, const frame_span *frame, int component) {
    bool energy = component >= ENERGY_COMPONENT, force = component < FORCE_WIDTH;
    delivery to = {job->arrays[energy  ? OUT_ATOM_ENERGY
                               : force ? OUT_FORCE
                                       : OUT_ATOM_VIRIAL],
                   0, component};
    if (!to.rows.data) return to;
    int column = energy ? 0 : force ? component : component - FORCE_WIDTH;
    to.rows.data =
        row_at(&to.rows, energy ? frame->first_row : frame->first_atom) + column * sizeof(real);
    to.count = energy ? frame->nrows : frame->natoms;
    return to;
}

/* Delivers that component of atom `i`, and returns it. */
INLINE double deliver_value(const job *job, const delivery *to, int64_t i, double value) {
    if (i < to->count) deliver(job, (real *)row_at(&to->rows, i), value);
    return value;
}

/* The same, from the frame's `sums`. */
INLINE double deliver_atom(const job *job, const delivery *to, const accumulator *sums, int64_t i) {
    return deliver_value(job, to, i, accumulated(&sums[i], to->component, job->deterministic));
}

/* Delivers number `k` of a frame's totals. */
INLINE void deliver_total(const job *job, int64_t frame, int k, double value) {
    const view *rows = &job->arrays[k < VIRIAL_WIDTH ? OUT_VIRIAL : OUT_ENERGY];
    if (rows->data) deliver(job, (real *)row_at(rows, frame) + k % VIRIAL_WIDTH, value);
}

#endif
