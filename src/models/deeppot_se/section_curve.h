/* The embedding of one section as a function of s, and how closely a table must follow it. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_SECTION_CURVE_H
#define ENVMAT_MODELS_DEEPPOT_SE_SECTION_CURVE_H

#include "models/deeppot_se/slot.h"
#include "models/deeppot_se/tabulated.h"
#include "tabulate/spline_fit.h"

typedef struct mode_limits {
    double promise;        /* the largest error of an energy or a force */
    double spline_slack;   /* the bound on a spline's harm, over the promise; found by trial */
    double basis_slack;    /* the same for a basis, over that for a spline */
    double largest_lift;   /* see tiers.h; larger ones cancel, and cost digits */
    double beyond_closest; /* the relative error of G for atoms closer than the tables serve */
    double rounding;       /* the relative error of G that is lost in the arithmetic */
    bool follows_gaps;     /* between a stored table's rows */
} mode_limits;

/* The rows of a compressed model in float32 are rough, and do not quite meet. A table passes
 * through that noise smoothly, unless it must follow it to keep the promise. */
typedef enum limits_id { FLOAT64_LIMITS, MIXED_LIMITS, SMOOTHING_NOISE, FOLLOWING_NOISE } limits_id;

INLINE const mode_limits *limits_of(limits_id id) {
    static const mode_limits limits[] = {[FLOAT64_LIMITS] = {1e-7, 4, 1, 100, 1e-5, 1e-13, false},
                                         [MIXED_LIMITS] = {1e-4, 3, 1.7, 4, 1e-3, 1.5e-8, false},
                                         [SMOOTHING_NOISE] = {1e-4, 3, 1.7, 4, 1e-3, 2e-6, false},
                                         [FOLLOWING_NOISE] = {1e-4, 3, 1.7, 4, 1e-3, 1.5e-8, true}};
    return &limits[id];
}

/* The distance down to which the tables serve, at best. */
INLINE double closest_distance(const model_part *p) {
    return MIN(0.5, p->choice.rcut / 4);
}

typedef struct section_curve {
    curve base; /* the caller sets `single` and `most_splines` */
    const model_part *part;
    int32_t type, section;
    const mode_limits *limits;
    double sensitivity; /* the length of dE/dA that is to be expected at most */
    double strictness;  /* divides the errors that are allowed; 1 at first */

    /* Set by evm_fit_section. Without an embedding or a constant, the section adds nothing. */
    const embedding *embedding;
    const double *constant; /* [channels]: G, where only the unused slots count */
    pair_rule rule;
    int32_t slots;
    double divisor;
    double close_s;    /* at the closest distance */
    sloped close_harm; /* what errors do there, which also counts for all nearer */
} section_curve;

/* What the table of a section needs besides its fit. */
typedef struct section_terms {
    pair_rule rule;
    int32_t slots;
    double divisor;
} section_terms;

/* `network_scratch` is the model's. `memory` holds the result, and `scratch` the rest. */
int evm_fit_section(section_curve *c, int64_t network_scratch, arena *memory, arena *scratch,
                    fitted_spline *fit, envmat_error *error);

#endif
