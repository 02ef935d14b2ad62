/* One slot's values and their first two derivatives, in float64 whatever the plan's precision. */
#ifndef ENVMAT_REFERENCE_FORMULAS_H
#define ENVMAT_REFERENCE_FORMULAS_H

#include "base/real.h"
#include "reference/reference.h"

INLINE real square_of(const real d[3]) {
    return (d[0] * d[0] + d[1] * d[1]) + d[2] * d[2];
}

INLINE bool is_within(const real d[3], double rcut) {
    return square_of(d) <= (real)rcut * (real)rcut;
}

/* A function of r, with its first and second derivative. */
typedef struct radial {
    double value, slope, curvature;
} radial;

/* A function of d, with its gradient and Hessian. */
typedef struct field {
    double value, gradient[3], hessian[3][3];
} field;

enum { SWITCH_FIELD = 4, FIELDS = 5 }; /* the four columns of R, then sw */

INLINE radial switch_function(const descriptor *desc, double r, bool past_rcut) {
    if (desc->exponential) {
        double rate = 20 / desc->rcut_smth, t = rate * (fmin(r, desc->rcut) - desc->rcut_smth);
        if (past_rcut) return (radial){exp(-exp(t)), 0, 0};
        return (radial){exp(-exp(t)), -rate * exp(t - exp(t)),
                        rate * rate * (exp(2 * t - exp(t)) - exp(t - exp(t)))};
    }
    double width = desc->rcut - desc->rcut_smth, v = fmin(fmax((desc->rcut - r) / width, 0), 1);
    return (radial){v * v * v * (6 * v * v - 15 * v + 10), -30 * v * v * (1 - v) * (1 - v) / width,
                    60 * v * (1 - v) * (1 - 2 * v) / (width * width)};
}

/* f / q^n */
INLINE radial over_power(radial f, double q, int n) {
    double p = n == 1 ? 1 / q : 1 / (q * q);
    return (radial){f.value * p, (f.slope - n * f.value / q) * p,
                    (f.curvature - 2 * n * f.slope / q + n * (n + 1) * f.value / (q * q)) * p};
}

INLINE field as_field(radial f, const real d[3], double r) {
    field out = {.value = f.value};
    for (int a = 0; a < 3 && r > 0; ++a) {
        out.gradient[a] = f.slope * d[a] / r;
        for (int b = 0; b < 3; ++b) {
            double both = (d[a] / r) * (d[b] / r);
            out.hessian[a][b] = f.curvature * both + f.slope * ((a == b) - both) / r;
        }
    }
    return out;
}

/* f d[c] */
INLINE field times_component(const field *f, const real d[3], int c) {
    field out = {.value = f->value * d[c]};
    for (int a = 0; a < 3; ++a) {
        out.gradient[a] = f->gradient[a] * d[c] + (a == c) * f->value;
        for (int b = 0; b < 3; ++b)
            out.hessian[a][b] =
                f->hessian[a][b] * d[c] + (a == c) * f->gradient[b] + (b == c) * f->gradient[a];
    }
    return out;
}

static inline void slot_fields(const descriptor *desc, const real d[3], field out[FIELDS]) {
    const double x = d[0], y = d[1], z = d[2];
    double r = sqrt(x * x + y * y + z * z), q = r + desc->protection;
    radial sw = switch_function(desc, r, square_of(d) > (real)desc->rcut * (real)desc->rcut);
    field angular = as_field(over_power(sw, q, 2), d, r);
    out[0] = as_field(over_power(sw, q, 1), d, r);
    for (int c = 0; c < 3; ++c)
        out[c + 1] = times_component(&angular, d, c);
    out[SWITCH_FIELD] = as_field(sw, d, r);
}

/* An element of an optional array. */
INLINE double get(const job *job, int id, int64_t row, int column, double absent) {
    return has(job, id) ? read_number(&job->arrays[id], row, column) : absent;
}

INLINE void put(const job *job, int id, int64_t row, int column, double value) {
    if (!has(job, id)) return;
    char *at = row_at(&job->arrays[id], row);
    if (job->arrays[id].dtype == ENVMAT_INT32)
        ((int32_t *)at)[column] = (int32_t)value;
    else if (job->arrays[id].dtype == ENVMAT_INT64)
        ((int64_t *)at)[column] = (int64_t)value;
    else
        ((real *)at)[column] = (real)value;
}

static inline void fill_row(const job *job, int id, int64_t row, int columns, double value) {
    for (int k = 0; k < columns; ++k)
        put(job, id, row, k, value);
}

/* Gives a row unused slots, with `value` for every real number. */
static inline void clear_row(const job *job, int64_t row, double value) {
    int nnei = job->descriptor.nnei, ncol = job->descriptor.ncol;
    fill_row(job, OUT_EM, row, nnei * ncol, value);
    fill_row(job, OUT_EM_DERIV, row, nnei * ncol * 3, value);
    fill_row(job, OUT_RIJ, row, nnei * 3, value);
    fill_row(job, OUT_SW, row, nnei, value);
    fill_row(job, OUT_GRAD_EM, row, nnei * ncol, value);
    fill_row(job, OUT_GRAD_RIJ, row, nnei * 3, value);
    fill_row(job, OUT_GRAD_SW, row, nnei, value);
    fill_row(job, OUT_GRAD_D, row, nnei * 3, value);
    fill_row(job, OUT_NLIST, row, nnei, -1);
    fill_row(job, OUT_SHIFT, row, nnei * 3, 0);
    fill_row(job, OUT_NTYPE, row, nnei, job->descriptor.ntypes);
}

#endif
