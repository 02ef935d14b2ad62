/* An edge's envelope and harmonics, for the host, SIMD vectors and CUDA. They compute in the type
 * that the activations have there. */
#ifndef ENVMAT_COMMON_DPA4C_EDGE_H
#define ENVMAT_COMMON_DPA4C_EDGE_H

#include "common/dense/activation.h"
#include "models/dpa4c/prepared.h"

/* Added to r^2. */
#define LEAST_SQUARE 1e-14

/* Of v = 1 - r / rcut, with its slope along v. */
KERNEL_INLINE activated envelope_at(neuron v) {
    const neuron x = 1 - v, cube = v * v * v;
    neuron series = neuron_fma(neuron_of(35), x, neuron_of(20));
    series = neuron_fma(neuron_fma(neuron_fma(series, x, neuron_of(10)), x, neuron_of(4)), x,
                        neuron_of(1));
    const activated e = {cube * v * series, 280 * cube * (x * x) * (x * x)};
    return e;
}

/* A harmonic of degree l and order m is a polynomial of z and rho = x^2 + y^2, times the real part
 * of (x + iy)^m or, for a negative m, the imaginary part of (x + iy)^-m. Here they lack their
 * norms, and those of degree 1 come as x, y, z. */
KERNEL_INLINE int harmonic_number(int l, int m) {
    return l == 1 ? (m + 2) % 3 : l * (l + 1) + m - 1;
}

typedef struct direction {
    neuron z, rho;
    neuron cosine[MOST_DEGREE + 1], sine[MOST_DEGREE + 1];
} direction;

KERNEL_INLINE direction direction_of(const neuron u[3]) {
    direction d = {
        u[2], neuron_fma(u[0], u[0], u[1] * u[1]), {neuron_of(1), u[0]}, {neuron_of(0), u[1]}};
    UNROLLED
    for (int m = 1; m < MOST_DEGREE; ++m) {
        d.cosine[m + 1] = neuron_fma(u[0], d.cosine[m], -(u[1] * d.sine[m]));
        d.sine[m + 1] = neuron_fma(u[0], d.sine[m], u[1] * d.cosine[m]);
    }
    return d;
}

typedef struct polar_factor {
    neuron value, by_z, by_rho;
} polar_factor;

KERNEL_INLINE polar_factor polar_of(const direction *d, int l, int m) {
    const neuron z = d->z, z2 = z * z, zero = neuron_of(0), one = neuron_of(1);
    const neuron lead = neuron_of((neuron_scalar)(2 * m + 2));
    const neuron lower = neuron_fma(lead, z2, -d->rho), third = neuron_fma(lead, z2, -3 * d->rho);
    const polar_factor by_excess[] = {
        {one, zero, zero},
        {z, one, zero},
        {lower, 2 * lead * z, -one},
        {z * third, 3 * lower, -3 * z},
        {neuron_fma(8 * z2, neuron_fma(neuron_of(-3), d->rho, z2), 3 * d->rho * d->rho),
         16 * z * third, neuron_fma(neuron_of(-24), z2, 6 * d->rho)}};
    return by_excess[l - m];
}

/* Writes those of degree l at their numbers. */
KERNEL_INLINE void write_harmonics(const direction *d, int l, neuron factor, neuron *to) {
    UNROLLED
    for (int m = 0; m <= l; ++m) {
        const neuron polar = factor * polar_of(d, l, m).value;
        to[harmonic_number(l, m)] = polar * d->cosine[m];
        if (m) to[harmonic_number(l, -m)] = polar * d->sine[m];
    }
}

/* Adds the gradient of the sum of weights times the harmonics of degree l. */
KERNEL_INLINE void pull_harmonics(const direction *d, int l, const neuron *weights,
                                  neuron by_u[3]) {
    neuron by_rho = neuron_of(0);
    UNROLLED
    for (int m = 0; m <= l; ++m) {
        const polar_factor polar = polar_of(d, l, m);
        const neuron a = weights[harmonic_number(l, m)], b = weights[harmonic_number(l, -m)];
        const neuron around = m ? neuron_fma(a, d->cosine[m], b * d->sine[m]) : a;
        if (l - m > 0) by_u[2] = neuron_fma(polar.by_z, around, by_u[2]);
        if (l - m > 1) by_rho = neuron_fma(polar.by_rho, around, by_rho);
        if (!m) continue;
        const neuron factor = (neuron_scalar)m * polar.value, c = d->cosine[m - 1],
                     s = d->sine[m - 1];
        by_u[0] = neuron_fma(factor, m > 1 ? neuron_fma(a, c, b * s) : a, by_u[0]);
        by_u[1] = neuron_fma(factor, m > 1 ? neuron_fma(b, c, -(a * s)) : b, by_u[1]);
    }
    if (l < 2) return;
    by_u[0] = neuron_fma(2 * by_rho, d->cosine[1], by_u[0]);
    by_u[1] = neuron_fma(2 * by_rho, d->sine[1], by_u[1]);
}

/* All up to lmax, times `factor`. */
KERNEL_INLINE void harmonics_up_to(const direction *d, int lmax, neuron factor, neuron *to) {
    write_harmonics(d, 1, factor, to);
    write_harmonics(d, 2, factor, to);
    if (lmax > 2) write_harmonics(d, 3, factor, to);
    if (lmax > 3) write_harmonics(d, 4, factor, to);
}

/* An edge, as the way back needs it. */
typedef struct edge_geometry {
    neuron u[3], inverse_r;
    activated envelope; /* with its slope along r */
} edge_geometry;

/* The energy's gradient with respect to the edge's d. `by_sums` is that with respect to the
 * centre's sums before they are divided, in the order of the moments. `by_r` comes through the
 * scalars. The amplitudes of the first channels, and their slopes, lie `pitch` apart. */
KERNEL_INLINE void pull_edge(const moment_layout *at, const edge_geometry *g,
                             const neuron_scalar *by_sums, neuron by_r, const neuron *amplitudes,
                             const neuron *slopes, int pitch, neuron gradient[3]) {
    const direction d = direction_of(g->u);
    const neuron e = g->envelope.value, zero = neuron_of(0);
    /* For each harmonic, the sum over its channels of by_sums times the amplitude, or its slope. */
    neuron weights[MOST_HARMONICS], Y[MOST_HARMONICS], by_u[3] = {zero, zero, zero};
    neuron along_r = zero, along_e = zero;
    const neuron_scalar *by = by_sums + at->channels;
    UNROLLED
    for (int l = 1; l <= MOST_DEGREE; ++l) {
        if (l > 2 && l > at->lmax) break;
        const int first = l * l - 1, count = 2 * l + 1, width = width_of(at, first);
        neuron rates[2 * MOST_DEGREE + 1];
        UNROLLED
        for (int h = 0; h < count; ++h) {
            weights[first + h] = rates[h] = zero;
            if (l <= 2) continue;
            weights[first + h] = by[h] * amplitudes[0];
            rates[h] = by[h] * slopes[0];
        }
        UNROLLED
        for (int start = 0; start < WIDEST_VECTORS; start += QUAD) {
            if (l > 2 || start >= width) break;
            UNROLLED
            for (int h = 0; h < count; ++h) {
                const neuron_scalar *own = (const neuron_scalar *)__builtin_assume_aligned(
                    by + h * width + start, QUAD * sizeof(float));
                UNROLLED
                for (int c = 0; c < QUAD; ++c) {
                    weights[first + h] = neuron_fma(
                        neuron_of(own[c]), amplitudes[(start + c) * pitch], weights[first + h]);
                    rates[h] = neuron_fma(neuron_of(own[c]), slopes[(start + c) * pitch], rates[h]);
                }
            }
        }
        by += count * width;
        write_harmonics(&d, l, neuron_of(1), Y);
        pull_harmonics(&d, l, weights, by_u);
        UNROLLED
        for (int h = 0; h < count; ++h) {
            along_r = neuron_fma(rates[h], Y[first + h], along_r);
            along_e = neuron_fma(weights[first + h], Y[first + h], along_e);
        }
    }
    along_e = neuron_fma(e, neuron_fma(4 * by[1] * e, e, neuron_of(2 * by[0])), along_e);
    const neuron turn = e * g->inverse_r;
    const neuron outward =
        neuron_fma(by_u[0], g->u[0], neuron_fma(by_u[1], g->u[1], by_u[2] * g->u[2]));
    by_r = neuron_fma(e, along_r,
                      neuron_fma(g->envelope.slope, along_e, neuron_fma(-turn, outward, by_r)));
    UNROLLED
    for (int k = 0; k < 3; ++k)
        gradient[k] = neuron_fma(by_r, g->u[k], turn * by_u[k]);
}

/* A moment's gradient gives that of its sum when it is divided by the same divisor. This is the
 * gradient with respect to the sum under a divisor's root, from that divisor's own, and from the
 * sum of its moments times their gradients. */
KERNEL_INLINE neuron_scalar pull_divisor(neuron_scalar divisor, neuron_scalar by_divisor,
                                         neuron_scalar weighted) {
    return (by_divisor - weighted / divisor) / (2 * divisor);
}

#endif
