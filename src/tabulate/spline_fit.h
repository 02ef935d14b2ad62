/* A curve's spline, with all the model's channels. */
#ifndef ENVMAT_TABULATE_SPLINE_FIT_H
#define ENVMAT_TABULATE_SPLINE_FIT_H

#include "tabulate/survey.h"

typedef struct fitted_spline {
    int32_t count;        /* of B-splines */
    double *knots;        /* [count + SPLINE_ORDER] */
    double *coefficients; /* [count][channels] */
    /* [count][channels]: the weighted values and slopes where each B-spline begins, condensed to
     * one row. A basis that leaves little of every row serves the curve. */
    double *profile;
    /* [count][SPLINE_ORDER]: row b of the profile is the sum of band[b][k] coefficients[b - k]. */
    double *band;
} fitted_spline;

typedef struct sample_set {
    int32_t count;
    curve_sample *samples; /* ascending */
} sample_set;

/* Weighted least squares of values and slopes. `misfit` gets the largest weighted error of each
 * interval, at the points that were fitted and at `checks`. */
int evm_fit_on_mesh(const curve *c, const mesh *m, sample_set checks, arena *memory,
                    fitted_spline *fit, double *misfit, envmat_error *error);

/* The coefficients that a profile of `channels` columns stands for. */
void evm_solve_profile(const fitted_spline *fit, const double *profile, int32_t channels,
                       double *coefficients);

/* Finds few knots that are good enough. `memory` holds the result, and `scratch` the rest. */
int evm_fit_curve(const curve *c, arena *memory, arena *scratch, fitted_spline *fit,
                  envmat_error *error);

#endif
