/* The ZBL repulsion that a model may add, in float64. */
#ifndef ENVMAT_COMMON_DPA4C_ZBL_H
#define ENVMAT_COMMON_DPA4C_ZBL_H

#include "base/sloped.h"
#include "models/dpa4c/model.h"

typedef struct zbl_term {
    int32_t ntypes;
    double rcut2;
    const double *numbers; /* null without the term */
    const pair_rule *rules;
} zbl_term;

INLINE zbl_term zbl_of(const dpa4c_model *m) {
    const zbl_term z = {m->base.ntypes, m->choice.rcut * m->choice.rcut, m->atomic_numbers,
                        m->zbl.rules};
    return z;
}

/* The centre's half of a pair's energy. The slope is over r, so that times d it is the gradient. */
INLINE sloped zbl_at(const zbl_term *z, int32_t type, int32_t other, double r2) {
    const double weights[] = {0.18175, 0.50986, 0.28022, 0.028171};
    const double rates[] = {3.1998, 0.94229, 0.4029, 0.20162};
    sloped sum = {0, 0};
    if (!(r2 <= z->rcut2) || z->rules[type * z->ntypes + other] != PAIR_NORMAL) return sum;
    const double a = z->numbers[type], b = z->numbers[other], r = MAX(sqrt(r2), 1e-10);
    const double screening = (pow(a, 0.23) + pow(b, 0.23)) / (0.88534 * 0.5291772109);
    for (int k = 0; k < 4; ++k) {
        const double term = 14.3996 / 2 * a * b / r * weights[k] * exp(-rates[k] * screening * r);
        sum.value += term;
        sum.slope -= term * (1 / r + rates[k] * screening) / r;
    }
    return sum;
}

#endif
