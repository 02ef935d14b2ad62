#include "reference/dpa4c/invariants.h"

void evm_plain_harmonics(const double complex u[3], double complex Y[MOST_DEGREE + 1][ORDERS]) {
    const double complex square = u[0] * u[0] + u[1] * u[1] + u[2] * u[2];
    Y[0][0] = 1;
    for (int l = 0; l < MOST_DEGREE; ++l) {
        const double complex c = Y[l][2 * l], s = l ? Y[l][0] : 0;
        const double norm = l ? sqrt((2 * l + 1.0) / (2 * l + 2)) : 1;
        Y[l + 1][2 * l + 2] = norm * (u[0] * c - u[1] * s);
        Y[l + 1][0] = norm * (u[1] * c + u[0] * s);
        for (int m = -l; m <= l; ++m) {
            const double complex below = m * m < l * l ? Y[l - 1][l - 1 + m] : 0;
            Y[l + 1][l + 1 + m] =
                ((2 * l + 1) * u[2] * Y[l][l + m] - sqrt(l * l - m * m) * square * below) /
                sqrt((l + 1) * (l + 1) - m * m);
        }
    }
    memcpy(Y[1], u, 3 * sizeof *u);
}

/* The integrals over the sphere of three harmonics, with Gauss's rule of seven points along z. */
static void find_coupling(const int l[3], double G[ORDERS][ORDERS][ORDERS]) {
    static const double heights[] = {0, 0.4058451513773972, 0.7415311855993945, 0.9491079123427585};
    static const double weights[] = {0.4179591836734694, 0.3818300505051189, 0.2797053914892766,
                                     0.1294849661688697};
    enum { STEPS = 13 };
    for (int k = -3; k <= 3; ++k)
        for (int step = 0; step < STEPS; ++step) {
            const int own = k < 0 ? -k : k;
            const double z = copysign(heights[own], k), phi = 2 * acos(-1) * step / STEPS;
            double complex Y[MOST_DEGREE + 1][ORDERS];
            evm_plain_harmonics(
                (double complex[]){sqrt(1 - z * z) * cos(phi), sqrt(1 - z * z) * sin(phi), z}, Y);
            for (int a = 0; a <= 2 * l[0]; ++a)
                for (int b = 0; b <= 2 * l[1]; ++b)
                    for (int c = 0; c <= 2 * l[2]; ++c)
                        G[a][b][c] += weights[own] * creal(Y[l[0]][a]) * creal(Y[l[1]][b]) *
                                      creal(Y[l[2]][c]);
        }
    double *all = &G[0][0][0], squares = 0, leading = 0;
    for (int k = 0; k < ORDERS * ORDERS * ORDERS; ++k) {
        squares += all[k] * all[k];
        if (fabs(leading) < 1e-10) leading = all[k];
    }
    for (int k = 0; k < ORDERS * ORDERS * ORDERS; ++k)
        all[k] /= copysign(sqrt(squares), leading);
}

typedef struct walk {
    const dpa4c_model *m;
    plain_invariants *s;
    double *values;
    const double *by_values;
    int32_t count;
} walk;

/* The gradient with respect to the next invariant, which starts at zero. */
static double begin(walk *w) {
    w->values[w->count] = 0;
    return w->by_values ? w->by_values[w->count] : 0;
}

static void walk_gram(walk *w, int l) {
    for (int32_t i = 0; i < w->m->widths[l]; ++i)
        for (int32_t j = i; j < w->m->widths[l]; ++j, ++w->count) {
            const double by = begin(w), scale = i == j ? 1 : sqrt(2);
            for (int a = 0; a <= 2 * l; ++a) {
                const double *A = w->s->aligned[l][a];
                w->values[w->count] += scale * A[i] * A[j];
                w->s->by_aligned[l][a][i] += by * scale * A[j];
                w->s->by_aligned[l][a][j] += by * scale * A[i];
            }
        }
}

/* How many different orders these probes have among degrees that are equal; 0 unless they ascend.
 */
static int count_arrangements(const int l[3], const int32_t k[3]) {
    if ((l[0] == l[1] && k[0] > k[1]) || (l[1] == l[2] && k[1] > k[2])) return 0;
    if (l[0] == l[2]) return k[0] == k[2] ? 1 : k[0] == k[1] || k[1] == k[2] ? 3 : 6;
    return (l[0] == l[1] && k[0] != k[1]) || (l[1] == l[2] && k[1] != k[2]) ? 2 : 1;
}

static void walk_bispectrum(walk *w, const int l[3]) {
    double G[ORDERS][ORDERS][ORDERS] = {{{0}}};
    find_coupling(l, G);
    const int32_t *ranks = w->m->ranks;
    for (int32_t n = 0; n < ranks[l[0]] * ranks[l[1]] * ranks[l[2]]; ++n) {
        const int32_t k[3] = {n / ranks[l[2]] / ranks[l[1]], n / ranks[l[2]] % ranks[l[1]],
                              n % ranks[l[2]]};
        if (!count_arrangements(l, k)) continue;
        const double by = begin(w), scale = sqrt(count_arrangements(l, k));
        for (int a = 0; a <= 2 * l[0]; ++a)
            for (int b = 0; b <= 2 * l[1]; ++b)
                for (int c = 0; c <= 2 * l[2]; ++c) {
                    const double x = w->s->probed[l[0]][a][k[0]], y = w->s->probed[l[1]][b][k[1]],
                                 z = w->s->probed[l[2]][c][k[2]], g = scale * G[a][b][c];
                    w->values[w->count] += g * x * y * z;
                    w->s->by_probed[l[0]][a][k[0]] += by * g * y * z;
                    w->s->by_probed[l[1]][b][k[1]] += by * g * x * z;
                    w->s->by_probed[l[2]][c][k[2]] += by * g * x * y;
                }
        ++w->count;
    }
}

/* The squared length of probe k of degree 2, as a traceless matrix, times probe j of degree 1. */
static void walk_quartic(walk *w, int32_t j, int32_t k) {
    const double p = sqrt(1.0 / 2), q = sqrt(1.0 / 6), by = begin(w);
    const double matrices[5][3][3] = {{{0, p, 0}, {p, 0, 0}, {0, 0, 0}},
                                      {{0, 0, 0}, {0, 0, p}, {0, p, 0}},
                                      {{-q, 0, 0}, {0, -q, 0}, {0, 0, 2 * q}},
                                      {{0, 0, p}, {0, 0, 0}, {p, 0, 0}},
                                      {{p, 0, 0}, {0, -p, 0}, {0, 0, 0}}};
    for (int a = 0; a < 3; ++a) {
        double product = 0;
        for (int n = 0; n < 5 * 3; ++n)
            product +=
                matrices[n / 3][a][n % 3] * w->s->probed[2][n / 3][k] * w->s->probed[1][n % 3][j];
        w->values[w->count] += product * product;
        for (int n = 0; n < 5 * 3; ++n) {
            const double factor = 2 * by * product * matrices[n / 3][a][n % 3];
            w->s->by_probed[2][n / 3][k] += factor * w->s->probed[1][n % 3][j];
            w->s->by_probed[1][n % 3][j] += factor * w->s->probed[2][n / 3][k];
        }
    }
    ++w->count;
}

/* For each degree, `to` is `from` times its matrix, or the same as `from` above degree 2. With
 * `back`, the transpose adds `to` to `from`. */
static void project(const dpa4c_model *m, const double *const matrices[3], const int32_t *columns,
                    plain_moments from, plain_moments to, bool back) {
    for (int l = 1; l <= m->lmax; ++l)
        for (int a = 0; a <= 2 * l; ++a)
            for (int32_t n = 0; n < m->widths[l] * columns[l]; ++n) {
                const double weight = l > 2 ? 1 : matrices[l][n];
                if (back)
                    from[l][a][n / columns[l]] += weight * to[l][a][n % columns[l]];
                else
                    to[l][a][n % columns[l]] += weight * from[l][a][n / columns[l]];
            }
}

int32_t evm_plain_invariants(const dpa4c_model *m, plain_invariants *s, double *values,
                             const double *by_values) {
    walk w = {m, s, values, by_values, 0};
    memset(s->aligned, 0, sizeof *s - sizeof s->moments);
    project(m, m->alignment, m->widths, s->moments, s->aligned, false);
    project(m, m->probes, m->ranks, s->aligned, s->probed, false);
    for (; w.count < m->widths[0]; ++w.count) {
        s->by_moments[0][0][w.count] = begin(&w);
        values[w.count] = s->moments[0][0][w.count];
    }
    for (int l = 1; l <= m->lmax; ++l)
        walk_gram(&w, l);
    for (int a = 1; a <= m->lmax; ++a)
        for (int b = a; b <= m->lmax; ++b)
            for (int c = b; c <= MIN(a + b, m->lmax); ++c)
                if ((a + b + c) % 2 == 0) walk_bispectrum(&w, (int[]){a, b, c});
    for (int32_t k = 0; k < m->ranks[2]; ++k)
        for (int32_t j = 0; j < m->ranks[1]; ++j)
            walk_quartic(&w, j, k);
    project(m, m->probes, m->ranks, s->by_aligned, s->by_probed, true);
    project(m, m->alignment, m->widths, s->by_moments, s->by_aligned, true);
    return w.count;
}
