/* The mathematics of one pair: its em, its B-splines, and the force from their gradients. */
#ifndef ENVMAT_CUDA_MOMENTS_PAIR_CUH
#define ENVMAT_CUDA_MOMENTS_PAIR_CUH

#include "cuda/moments/chunk.cuh"

/* Sets d, s and its slope. */
KERNEL_INLINE void measure_pair(const packed_tables &t, const real *d, pair_record &pair) {
    double r2 = MIN(fma(d[0], d[0], fma(d[1], d[1], d[2] * d[2])), DBL_MAX);
    double inverse_q = r2 >= DBL_MIN ? inverse_root(r2) : 0, r = r2 * inverse_q;
    if (t.protection > 0) inverse_q = inverse(r + t.protection);
    double v = fma(t.rcut_smth - r, t.switch_rate, 1.0);
    v = MIN(MAX(v, 0.0), 1.0);
    double bump = v * (v - 1), s = v * v * v * fma(v, fma(v, 6.0, -15.0), 10.0) * inverse_q;
    pair.s = (number)s;
    pair.slope = (number)(fma(-30 * t.switch_rate * bump, bump, -s) * inverse_q);
    for (int k = 0; k < 3; ++k)
        pair.d[k] = v > 0 ? (number)d[k] : 0; /* a given slot may be further than float32 goes */
}

/* A centre type's way from R to em. */
struct type_norm {
    quartet scale, offset;
};

KERNEL_INLINE type_norm norm_of(const packed_type &type) {
    type_norm n;
    for (int a = 0; a < 4; ++a) {
        n.scale[a] = (number)type.scale[a];
        n.offset[a] = (number)type.offset[a];
    }
    return n;
}

struct pair_terms {
    number inverse_r, inverse_q;
    quartet em;
};

KERNEL_INLINE pair_terms terms_of(const packed_tables &t, const type_norm &n,
                                  const pair_record &pair) {
    const number *d = pair.d, r2 = fma(d[0], d[0], fma(d[1], d[1], d[2] * d[2]));
    pair_terms terms;
    terms.inverse_q = terms.inverse_r = r2 >= (number)FLT_MIN ? reciprocal_root(r2) : 0;
    if (t.protection > 0)
        terms.inverse_q =
            reciprocal(fma(r2, terms.inverse_r, fmax((number)t.protection, (number)FLT_MIN)));
    terms.em[0] = fma(pair.s, n.scale[0], n.offset[0]);
    for (int a = 1; a < 4; ++a)
        terms.em[a] = fma(pair.s * terms.inverse_q * d[a - 1], n.scale[a], n.offset[a]);
    return terms;
}

/* The B-splines that are not zero at one s. The slope of sum value[k] x[k] is the degree times
 * sum step[k] (x[k + 1] - x[k]), a form that keeps its digits in float32. */
struct spline_values {
    number value[SPLINE_ORDER], step[SPLINE_ORDER - 1];
};

/* The first B-spline that is not zero at s, by bisection within a step of the guide. */
KERNEL_INLINE int32_t find_spline(const packed_tables &t, const packed_section &section, number s) {
    const float below = MIXED ? (float)s : __double2float_rd(s);
    const int32_t step = (__float_as_int(below) >> GUIDE_SHIFT) - GUIDE_START;
    const uint16_t *guide =
        t.guides + (uint32_t)(section.guide + min(max(step, 0), GUIDE_STEPS - 1));
    const uint32_t first = __ldg(guide);
    uint32_t start =
        section.first + SPLINE_ORDER - 1 + first; /* of the interval, among the knots */
    ROLLED
    for (uint32_t left = __ldg(guide + 1) - first + 1; left > 1; left -= left / 2) {
        const uint32_t middle = start + left / 2;
        if (__ldg((const number *)t.knots + middle) <= s) start = middle;
    }
    return (int32_t)start - (SPLINE_ORDER - 1);
}

/* By the recurrence of Cox and de Boor. */
KERNEL_INLINE spline_values splines_from(const packed_tables &t, uint32_t first, number s) {
    constexpr int DEGREE = SPLINE_ORDER - 1;
    const number *knot = (const number *)t.knots + first + DEGREE;
    number below[DEGREE], above[DEGREE];
    for (int k = 0; k < DEGREE; ++k) {
        below[k] = s - __ldg(knot - k);
        above[k] = __ldg(knot + 1 + k) - s;
    }
    spline_values b = {{1}};
#pragma unroll
    for (int degree = 1; degree <= DEGREE; ++degree) {
        number carried = 0;
#pragma unroll
        for (int k = 0; k < degree; ++k) {
            b.step[k] = b.value[k] * reciprocal(above[k] + below[degree - 1 - k]);
            b.value[k] = fma(above[k], b.step[k], carried);
            carried = below[degree - 1 - k] * b.step[k];
        }
        b.value[degree] = carried;
    }
    return b;
}

KERNEL_INLINE spline_values splines_at(const packed_tables &t, const pair_record &pair) {
    const uint32_t code = pair.spline;
    return splines_from(t, code / WIDEST_WINDOW * t.window_step + code % WIDEST_WINDOW, pair.s);
}

/* The force on the neighbour, from the energy's derivatives. `by_s` is over the splines' degree. */
KERNEL_INLINE void force_from(const type_norm &n, const pair_record &pair, const pair_terms &terms,
                              quartet by_em, number by_s, real force[3]) {
    number along = 0, ratio = pair.s * terms.inverse_q;
    for (int a = 0; a < 4; ++a) {
        by_em[a] *= n.scale[a];
        if (a) along = fma(by_em[a], pair.d[a - 1], along);
    }
    number by_r = fma(fma(by_s, (number)(SPLINE_ORDER - 1), by_em[0]), pair.slope,
                      along * (pair.slope - ratio) * terms.inverse_q);
    for (int k = 0; k < 3; ++k)
        force[k] = -fma(by_r * terms.inverse_r, pair.d[k], by_em[k + 1] * ratio);
}

/* The same. `by_moments` is the energy's gradient at the pair's B-splines. */
KERNEL_INLINE void pair_force(const packed_tables &t, const type_norm &n, const pair_record &pair,
                              const quartet *by_moments, real force[3]) {
    const spline_values b = splines_at(t, pair);
    const pair_terms terms = terms_of(t, n, pair);
    quartet by_em = {};
    number by_s = 0, previous = 0;
    for (int k = 0; k < SPLINE_ORDER; ++k) {
        const quartet gradient = by_moments[k];
        add_multiple(by_em, b.value[k], gradient);
        number next = inner(gradient, terms.em);
        if (k) by_s = fma(b.step[k - 1], next - previous, by_s);
        previous = next;
    }
    force_from(n, pair, terms, by_em, by_s, force);
}

#endif
