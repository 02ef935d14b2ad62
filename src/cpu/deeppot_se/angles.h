/* se_e3: every two of a centre's neighbours make one term, which the networks take as a slot. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_ANGLES_H
#define ENVMAT_CPU_DEEPPOT_SE_ANGLES_H

#include "cpu/deeppot_se/networks.h"
#include "cpu/simd.h"

/* A centre's terms, of which some are listed at a time. */
typedef struct angles {
    used_slots neighbors, terms;
    double (*by_terms)[4];
    double_quad metric; /* x is the product of two R with these factors */
    double rate;
} angles;

INLINE void aim_angles(angles *a, const model_part *part, int32_t type, used_slots neighbors) {
    a->neighbors = neighbors;
    a->rate = s_per_x(part, type);
    a->metric = (double_quad){0};
    for (int k = 1; k < 4; ++k)
        a->metric[k] = 1 / (part->dstd[type][k] * part->dstd[type][k]);
}

INLINE double copies_of(const angles *a, int32_t j, int32_t k) {
    return 1 + ((j != k) & (a->neighbors.pieces[j] == a->neighbors.pieces[k]));
}

/* Lists the terms of neighbours from `j` on, each with those up to itself. Returns the next `j`. */
static int32_t list_angles(angles *a, int32_t j) {
    const double_quad *R = (const double_quad *)a->neighbors.R;
    const int32_t *types = a->neighbors.pieces;
    int32_t count = 0;
    for (; j < a->neighbors.count && count < ANGLES_AT_ONCE; ++j)
        for (int32_t k = 0; k <= j; ++k, ++count) {
            const double_quad products = R[j] * a->metric * R[k];
            const double x = products[1] + products[2] + products[3];
            *(double_quad *)a->terms.R[count] =
                (double_quad){MIN(fabs(x) * a->rate, LARGEST_S), copies_of(a, j, k) * x};
            a->terms.pieces[count] = angular_section(types[j], types[k], x < 0);
        }
    a->terms.count = count;
    return j;
}

/* Adds to by_R what follows from by_terms, which belong to the neighbours from `j` to `end`. */
static void pull_angles(const angles *a, int32_t j, int32_t end, double (*by_R)[4]) {
    const double_quad *R = (const double_quad *)a->neighbors.R;
    double_quad *sums = (double_quad *)by_R;
    for (int32_t term = 0; j < end; ++j) {
        double_quad own = {0};
        for (int32_t k = 0; k <= j; ++k, ++term) {
            const double *by = a->by_terms[term];
            const double rate = a->terms.R[term][LINEAR_COLUMN] < 0 ? -a->rate : a->rate;
            const double_quad by_x =
                a->metric * (rate * by[0] + copies_of(a, j, k) * by[LINEAR_COLUMN]);
            own += by_x * R[k];
            sums[k] += by_x * R[j];
        }
        sums[j] += own;
    }
}

#endif
