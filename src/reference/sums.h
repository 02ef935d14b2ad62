/* A frame's forces and virials: twelve sums for each atom. */
#ifndef ENVMAT_REFERENCE_SUMS_H
#define ENVMAT_REFERENCE_SUMS_H

#include "reference/formulas.h"

/* `slope` is the gradient of the energy with respect to the d from centre `i` to atom `j`. */
INLINE void add_pair(double (*sums)[12], int32_t i, int32_t j, const double slope[3],
                     const real d[3]) {
    for (int a = 0; a < 3; ++a) {
        double f = -slope[a];
        sums[i][a] -= f;
        sums[j][a] += f;
        for (int b = 0; b < 3; ++b)
            sums[j][3 + 3 * a + b] += f * d[b];
    }
}

INLINE void put_total(const job *job, int id, int64_t row, int column, double value) {
    put(job, id, row, column, value + (job->accumulate ? get(job, id, row, column, 0) : 0));
}

static inline void put_sums(const job *job, const frame_span *frame, double (*sums)[12]) {
    for (int k = 0; k < 12; ++k) {
        double total = 0;
        for (int32_t i = 0; i < frame->natoms; ++i) {
            put_total(job, k < 3 ? OUT_FORCE : OUT_ATOM_VIRIAL, frame->first_atom + i,
                      k < 3 ? k : k - 3, sums[i][k]);
            total += sums[i][k];
        }
        if (k >= 3) put_total(job, OUT_VIRIAL, frame->index, k - 3, total);
    }
}

#endif
