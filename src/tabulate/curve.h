/* The embedding of one section as a function of s, and how closely a table must follow it. */
#ifndef ENVMAT_TABULATE_CURVE_H
#define ENVMAT_TABULATE_CURVE_H

#include "base/arena.h"
#include "models/deeppot_se/slot.h"
#include "models/deeppot_se/tabulated.h"

typedef struct mode_limits {
    double promise;        /* the largest error of an energy or a force */
    double spline_slack;   /* the bound on a spline's harm, over the promise; found by trial */
    double basis_slack;    /* the same for a basis, over that for a spline */
    double largest_lift;   /* see tiers.h; larger ones cancel, and cost digits */
    double beyond_closest; /* the relative error of G for atoms closer than the promise covers */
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

/* The distance down to which the promise holds. */
INLINE double closest_distance(const model_part *p) {
    return MIN(0.5, p->choice.rcut / 4);
}

typedef struct curve {
    const model_part *part;
    int32_t type, section;
    bool single;
    const mode_limits *limits;
    int64_t network_scratch;
    double sensitivity; /* the length of dE/dA that is to be expected at most */
    double strictness;  /* divides the errors that are allowed; 1 at first */
    int32_t most_splines;

    /* Set by evm_open_curve. Without an embedding or a constant, the section adds nothing. */
    const embedding *embedding;
    const double *constant; /* [channels]: G, where only the unused slots count */
    pair_rule rule;
    int32_t slots;
    double divisor;
    double origin, rate; /* the embedding's argument is (s - origin) rate */
    double close_s;      /* at the closest distance */
    double knee;         /* meshes are even in log(s + knee) */
    double size;         /* the length of G up to close_s, roughly */
    double *scratch;
} curve;

typedef struct curve_sample {
    double s;
    double *values, *slopes; /* [channels] */
} curve_sample;

int evm_open_curve(curve *c, arena *memory, envmat_error *error);

/* Points to `count` samples with room for their values and slopes. */
int evm_take_samples(const curve *c, arena *memory, int32_t count, curve_sample **samples,
                     envmat_error *error);

/* Leaves the network's rows in c->scratch. */
int evm_sample_curve(const curve *c, double s, curve_sample *sample, envmat_error *error);

/* The weights of a sample that lies between knots `width` apart. A table is good enough there if
 * the lengths of its errors in value and in slope, each times its weight, add up to at most 1. */
sloped evm_weigh_sample(const curve *c, const curve_sample *sample, double width);

/* The failure for a curve that most_splines B-splines cannot follow. */
int evm_refuse_curve(const curve *c, envmat_error *error);

#endif
