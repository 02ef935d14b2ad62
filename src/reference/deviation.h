/* How far an ensemble's members differ, as docs/simulations.md defines it. */
#ifndef ENVMAT_REFERENCE_DEVIATION_H
#define ENVMAT_REFERENCE_DEVIATION_H

#include "models/bounds.h"
#include "reference/geometry.h"

/* One frame's results of all members. */
typedef struct member_results {
    double energy[MOST_MEMBERS], virial[9][MOST_MEMBERS];
    double *force; /* [atom][3][member] */
} member_results;

INLINE double mean_of(const double *values, int count) {
    double sum = 0;
    for (int m = 0; m < count; ++m)
        sum += values[m];
    return sum / count;
}

INLINE double variance_of(const double *values, int count) {
    const double mean = mean_of(values, count);
    double sum = 0;
    for (int m = 0; m < count; ++m)
        sum += (values[m] - mean) * (values[m] - mean);
    return sum / count;
}

/* Writes the largest, the smallest and `mean`, which are all NaN if that is. */
INLINE void put_range(const job *job, int64_t frame, int column, double largest, double smallest,
                      double mean) {
    put(job, OUT_DEVIATION, frame, column, isnan(mean) ? mean : largest);
    put(job, OUT_DEVIATION, frame, column + 1, isnan(mean) ? mean : fmin(smallest, largest));
    put(job, OUT_DEVIATION, frame, column + 2, mean);
}

/* Returns the number of atoms that are not virtual. */
static inline int32_t put_force_deviation(const geometry *g, const frame_span *frame,
                                          const double *force) {
    const job *job = g->job;
    double largest = 0, smallest = INFINITY, sum = 0;
    int32_t count = 0;
    for (int32_t i = 0; i < frame->natoms; ++i) {
        double variance = 0, square = 0;
        for (int a = 0; a < 3; ++a, force += job->compared) {
            variance += variance_of(force, job->compared);
            square += pow(mean_of(force, job->compared), 2);
        }
        const double own = sqrt(variance) / (job->relative > 0 ? sqrt(square) + job->relative : 1);
        put(job, OUT_ATOM_DEVIATION, frame->first_row + i, 0, own);
        if (type_of(g, i) < 0) continue;
        largest = fmax(own, largest);
        smallest = fmin(own, smallest);
        sum += own;
        ++count;
    }
    put_range(job, frame->index, ENVMAT_DEVIATION_MAX_FORCE, largest, smallest,
              sum / MAX(count, 1));
    return count;
}

static inline void put_deviation(const geometry *g, const frame_span *frame,
                                 const member_results *r) {
    const job *job = g->job;
    const double atoms = fmax(put_force_deviation(g, frame, r->force), 1);
    put(job, OUT_DEVIATION, frame->index, ENVMAT_DEVIATION_ENERGY,
        sqrt(variance_of(r->energy, job->compared)) / atoms);
    double largest = 0, smallest = INFINITY, sum = 0, square = 0;
    for (int k = 0; k < 9; ++k) {
        const double variance = variance_of(r->virial[k], job->compared);
        largest = fmax(variance, largest);
        smallest = fmin(variance, smallest);
        sum += variance;
        square += pow(mean_of(r->virial[k], job->compared), 2);
    }
    const double divisor =
        job->relative_virial > 0 ? sqrt(square) + atoms * job->relative_virial : atoms;
    put_range(job, frame->index, ENVMAT_DEVIATION_MAX_VIRIAL, sqrt(largest) / divisor,
              sqrt(smallest) / divisor, sqrt(sum / 9) / divisor);
}

#endif
