/* The mathematics of a slot, for the fast back ends. Compilers contract nothing, so that a slot
 * gets the same bits in every kernel of a back end. */
#ifndef ENVMAT_COMMON_ENV_MAT_SLOT_MATH_H
#define ENVMAT_COMMON_ENV_MAT_SLOT_MATH_H

#include "common/job.h"
#include "common/search/displacement.h"
#include "common/wide.h"

typedef struct cutoff {
    real rcut, rcut2, rcut_smth, protection;
    real rate; /* of the switch's argument with r */
    bool exponential;
} cutoff;

INLINE cutoff cutoff_of(const descriptor *desc) {
    cutoff c = {
        (real)desc->rcut,
        squared_cutoff(desc->rcut),
        (real)desc->rcut_smth,
        (real)desc->protection,
        (real)(desc->exponential ? 20 / desc->rcut_smth : 1 / (desc->rcut - desc->rcut_smth)),
        desc->exponential};
    return c;
}

/* R = (s, g d). Digits count derivatives with respect to r. All are 0 in an unused slot. */
typedef struct slot_terms {
    wide d[3], unit[3], inverse_r;
    wide sw, sw1, sw2, s, s1, s2, g, g1, g2;
} slot_terms;

KERNEL_INLINE wide wide_dot(const wide a[3], const wide b[3]) {
    return wide_fma(a[0], b[0], wide_fma(a[1], b[1], a[2] * b[2]));
}

/* `d` must be 0 where not `used`. */
KERNEL_INLINE slot_terms evaluate_slot(const cutoff *c, const wide d[3], wide_mask used) {
    const wide zero = wide_splat(0), one = wide_splat(1);
    slot_terms t;
    wide r2 = wide_min(SQUARED_LENGTH(d), wide_splat(REAL_MAX));
    t.inverse_r = wide_select(r2 >= REAL_MIN, wide_rsqrt(r2), zero);
    wide r = r2 * t.inverse_r, inverse_q = t.inverse_r;
    if (c->protection > 0) inverse_q = wide_select(used, 1 / (r + c->protection), zero);
    for (int k = 0; k < 3; ++k) {
        t.d[k] = d[k];
        t.unit[k] = d[k] * t.inverse_r;
    }
    if (c->exponential) {
        /* exp(-exp(8)) is 0 in both precisions; the bound keeps inf * 0 out of the slope. */
        wide argument = (wide_min(r, wide_splat(c->rcut)) - c->rcut_smth) * c->rate;
        wide inner = wide_exp(wide_min(argument, wide_splat(8)));
        t.sw = wide_select(used, wide_exp(-inner), zero);
        t.sw1 = wide_select(r2 > c->rcut2, zero, -c->rate * inner * t.sw);
        t.sw2 = t.sw1 * (1 - inner) * c->rate;
    } else {
        wide v = (c->rcut - r) * c->rate;
        v = wide_select(used, wide_select(v > zero, wide_min(v, one), zero), zero);
        wide bump = v * (v - 1);
        t.sw = v * v * v * wide_fma(v, wide_fma(v, wide_splat(6), wide_splat(-15)), wide_splat(10));
        t.sw1 = (-30 * c->rate) * bump * bump;
        t.sw2 = (60 * c->rate * c->rate) * bump * (2 * v - 1);
    }
    t.s = t.sw * inverse_q;
    t.s1 = (t.sw1 - t.s) * inverse_q;
    t.s2 = (t.sw2 - 2 * t.s1) * inverse_q;
    t.g = t.s * inverse_q;
    t.g1 = (t.s1 - t.g) * inverse_q;
    t.g2 = (t.s2 - 2 * t.g1) * inverse_q;
    return t;
}

KERNEL_INLINE wide slot_value(const slot_terms *t, int column) {
    if (!column) return t->s;
    return t->g * t->d[column - 1];
}

/* One column of em_deriv. */
KERNEL_INLINE void slot_derivative(const slot_terms *t, int column, wide scale, wide out[3]) {
    wide radial = -scale * t->s1;
    if (column) radial = -scale * t->g1 * t->d[column - 1];
    for (int k = 0; k < 3; ++k) {
        out[k] = radial * t->unit[k];
        if (k == column - 1) out[k] = wide_fma(radial, t->unit[k], -scale * t->g);
    }
}

/* Adds the slot to sums[SUM_RADIAL - 1] and the three after it. */
KERNEL_INLINE void add_moments(const slot_terms *t, wide sums[4]) {
    sums[0] += t->s;
    sums[1] += t->s * t->s;
    sums[2] += t->g * (t->d[0] + t->d[1] + t->d[2]);
    sums[3] += t->g * t->g * wide_dot(t->d, t->d);
}

/* The gradient of weight . R + weight_sw sw with respect to d. */
KERNEL_INLINE void pull_back(const slot_terms *t, const wide weight[4], wide weight_sw,
                             wide out[3]) {
    wide radial =
        wide_fma(weight[0], t->s1, wide_fma(wide_dot(weight + 1, t->d), t->g1, weight_sw * t->sw1));
    for (int k = 0; k < 3; ++k)
        out[k] = wide_fma(radial, t->unit[k], t->g * weight[k + 1]);
}

/* The change of R, and as the result that of sw, when d moves along h. */
KERNEL_INLINE wide push_forward(const slot_terms *t, const wide h[3], wide out[4]) {
    wide outward = wide_dot(t->unit, h);
    out[0] = t->s1 * outward;
    for (int k = 0; k < 3; ++k)
        out[k + 1] = t->g * h[k] + t->g1 * outward * t->d[k];
    return t->sw1 * outward;
}

/* The gradient of h . pull_back with respect to d. */
KERNEL_INLINE void hessian_product(const slot_terms *t, const wide weight[4], wide weight_sw,
                                   const wide h[3], wide out[3]) {
    wide outward = wide_dot(t->unit, h), along = wide_dot(weight + 1, t->d);
    wide turning = (weight[0] * t->s1 + along * t->g1 + weight_sw * t->sw1) * t->inverse_r;
    wide curvature = weight[0] * t->s2 + along * t->g2 + weight_sw * t->sw2;
    wide radial = (curvature - turning) * outward + t->g1 * wide_dot(weight + 1, h);
    for (int k = 0; k < 3; ++k)
        out[k] = radial * t->unit[k] + t->g1 * outward * weight[k + 1] + turning * h[k];
}

#endif
