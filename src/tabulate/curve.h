/* A function of s with many channels, and how closely a table must follow it. A family's own curve
 * starts with this struct. */
#ifndef ENVMAT_TABULATE_CURVE_H
#define ENVMAT_TABULATE_CURVE_H

#include "base/arena.h"
#include "models/run_network.h"
#include "tabulate/spline.h"

typedef struct curve_sample {
    double s;
    double *values, *slopes; /* [channels] */
} curve_sample;

typedef struct curve curve;

struct curve {
    /* Fills the values and slopes at sample->s. It leaves the rows of `net` in `rows`. */
    void (*evaluate)(const curve *c, curve_sample *sample);
    /* The weights of a sample that lies between knots `width` apart. A table is good enough there
     * if the lengths of its errors in value and in slope, each times its weight, add up to at most
     * 1. */
    sloped (*weigh)(const curve *c, const curve_sample *sample, double width);
    char name[64]; /* for messages */
    int32_t channels, most_splines;
    bool single; /* knots must be float32 numbers */
    double knee; /* meshes are even in log(s + knee) */
    double size; /* the length of the values where they matter, roughly */

    /* Where sharp features can come from. Without a network or a table, the curve is constant. */
    const network *net;
    const stored_table *table;
    double origin, rate; /* the argument of those is (s - origin) rate */
    bool follows_gaps;   /* between the table's rows */
    double joint;        /* an s at which the third derivative jumps, or 0 */
    double *rows;
    int64_t row_doubles;
};

/* Points to `count` samples with room for their values and slopes. */
int evm_take_samples(const curve *c, arena *memory, int32_t count, curve_sample **samples,
                     envmat_error *error);

int evm_sample_curve(const curve *c, double s, curve_sample *sample, envmat_error *error);

/* The failure for a curve that most_splines B-splines cannot follow. */
int evm_refuse_curve(const curve *c, envmat_error *error);

#endif
