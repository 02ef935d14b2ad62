/* A model in which atoms pass messages, as a list of steps on tensors. A family wires the list, and
 * each back end runs the steps and their adjoints.
 *
 * A tensor has a row for each item of its domain. A centre's arms are those of its edges that form
 * angles; they come first among its edges. Its angle j arms + k lies between the arms j and k. */
#ifndef ENVMAT_MODELS_PROGRAM_H
#define ENVMAT_MODELS_PROGRAM_H

#include "models/choice.h"
#include "models/head.h"
#include "models/network.h"

/* Widths and columns are multiples of this. Whatever pads a row is never read but by zeros. */
enum { PROGRAM_PADDING = 16, MOST_TERMS = 8, MOST_SUMS = 3 };

/* A program's two choices of neighbours. */
enum { EDGE_CHOICE, ARM_CHOICE };

typedef enum domain {
    DOMAIN_NODES, /* the centres */
    DOMAIN_ATOMS, /* those and the ghosts */
    DOMAIN_EDGES,
    DOMAIN_ARMS,
    DOMAIN_ANGLES,
    DOMAIN_COUNT
} domain;

typedef struct tensor {
    enum domain domain;
    int32_t width;
    int32_t stage; /* that makes it */
    bool varies;   /* with the positions, so that it has a gradient */
    /* Edges' and angles' rows are made again on the way back, unless they are carried to the next
     * stage of centres. No later one may read them. */
    bool carried;
} tensor;

/* Which row of a tensor serves a row of a step. */
typedef enum reading {
    READ_SAME, /* also an edge's row for its arm */
    READ_CENTRE,
    READ_NEIGHBOR,
    READ_FIRST_ARM,
    READ_SECOND_ARM,
    READ_ON_ARMS, /* for an edge: the same, but zeros unless it is an arm */
    READ_OFF_ARMS /* likewise, but zeros if it is one */
} reading;

typedef struct term {
    int32_t tensor, column;
    enum reading reading;
    const double *factors; /* [width], in STEP_MIX */
} term;

/* The columns of the two steps that read the geometry. */
enum { EDGE_INPUT, EDGE_SWITCH, EDGE_DIRECTION, EDGE_COLUMNS = EDGE_DIRECTION + 3 };
enum { ANGLE_COSINE, ANGLE_SWITCH };

typedef enum step_kind {
    STEP_TYPE,       /* weight[type] */
    STEP_STATE,      /* weight[charge - LEAST_CHARGE] + bias[multiplicity] */
    STEP_PARAMETERS, /* fparam and aparam, normalised */
    STEP_EDGES,      /* common/program/geometry.h has these two */
    STEP_ANGLES,
    STEP_DENSE,   /* activation(bias + the terms + `count` columns of terms[0] times weight) */
    STEP_MIX,     /* the sum of the terms, each times its factors; one that is READ_ON_ARMS has
                     `bias` on other edges */
    STEP_SUM,     /* over a centre's edges, or a first arm's angles: for each of `count` columns of
                     terms[1], at most MOST_SUMS, that times terms[0] times scale */
    STEP_GRAM,    /* of a row that is H[3][n]: H[:, :count]^T H / 3 */
    STEP_EXCHANGE /* the centres' rows, and each ghost's owner's. The term is a plain product whose
                     first `count` columns are its input, so only those travel */
} step_kind;

/* Step k makes tensor k. In STEP_DENSE, terms[0] is a plain term if there is no weight. */
typedef struct step {
    step_kind kind;
    int32_t count, nterms;
    term terms[MOST_TERMS];
    const double *weight, *bias; /* their rows are as wide as the tensor */
    enum activation activation;
    double threshold, scale;
} step;

/* A stage of centres takes one at a time through its steps. */
typedef enum stage_kind { STAGE_OF_NODES, STAGE_OF_CENTRES, STAGE_OF_EXCHANGE } stage_kind;

typedef struct program_stage {
    stage_kind kind;
    int32_t first, end; /* its steps */
} program_stage;

typedef struct edge_geometry_rules {
    double start[2], end[2]; /* of each choice's switch */
    bool exponential, by_distance;
    double protection;
    const double *davg, *dstd; /* [ntypes][4] */
} edge_geometry_rules;

/* Its types are those of the whole model. */
typedef struct program {
    int32_t nsteps, nstages, ntypes;
    step *steps;
    tensor *tensors;
    program_stage *stages;
    edge_geometry_rules geometry;
    /* A centre's energy is energy_bias, plus with a fitting network the first of that network's
     * `outputs`. A head makes values of those instead, and of the tensor `vectors`, [3][padded]. */
    int32_t outputs, vectors, nvectors;
    const struct head *head;
    const int32_t *fitting_of;
    const double *energy_bias;
    struct {
        int32_t tensor, count;
    } described[2]; /* the descriptor's pieces */
    int32_t exchange_width;
} program;

INLINE int32_t padded_width(int64_t width) {
    return (int32_t)round_up(width, PROGRAM_PADDING);
}

#endif
