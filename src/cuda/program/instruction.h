/* A program as a GPU runs it. In most launches, each block takes a few rows, or one centre, through
 * a list of instructions. A pass is an instruction with a launch of its own. */
#ifndef ENVMAT_CUDA_PROGRAM_INSTRUCTION_H
#define ENVMAT_CUDA_PROGRAM_INSTRUCTION_H

#include "cuda/dense/network.h"
#include "models/program.h"

/* The reading that the GPU adds to a program's: for a node, its row among the atoms. */
enum { READ_OWN_ATOM = READ_OFF_ARMS + 1 };

/* Each domain has a pool for the whole part. The domains of a centre also have one for each block,
 * for what does not outlast a launch. */
enum { FIRST_OWN_POOL = DOMAIN_COUNT, POOLS = FIRST_OWN_POOL + DOMAIN_COUNT - DOMAIN_EDGES };

INLINE int32_t domain_of_pool(int32_t pool) {
    return pool < FIRST_OWN_POOL ? pool : pool - FIRST_OWN_POOL + DOMAIN_EDGES;
}

/* Rows that an instruction reads or writes. */
typedef struct slot {
    union {
        int32_t buffer; /* while the program is lowered; 0 for none */
        struct {
            int32_t pool, columns; /* the second are of the buffers before it */
        } place;
        void *at; /* in a block, for the rows in hand; null for none */
    } rows;
    const void *factors;   /* numbers by which its columns are multiplied, or null */
    int32_t column, pitch; /* the second is 0 for none */
    uint8_t reading;
    bool written, adds;
} slot;

/* A `BY` is a gradient. Passes have their terms in the places of the first few. */
enum {
    SLOT_OUT,
    SLOT_X,
    SLOT_GATE,   /* multiplies x, or the term that is spread */
    SLOT_SLOPES, /* out */
    SLOT_TERMS,
    SLOT_WEIGHTS = SLOT_GATE,
    SLOT_BY_WEIGHTS = SLOT_SLOPES,
    SLOT_BY_OUT = SLOT_TERMS,
    SLOT_GROUP,
    SLOT_MEMBER,
    SLOT_BY_GROUP,
    SLOT_BY_MEMBER,
    SLOT_THIRD,
    SLOT_SUMS, /* on the way back, their gradient */
    SLOT_VECTORS = SLOT_GATE,
    SLOT_BY_VECTORS = SLOT_SLOPES,
    SLOT_SCRATCH = SLOT_TERMS,
    SLOTS = SLOT_TERMS + MOST_TERMS
};

/* An instruction that goes back has the gradient of x as its `out`. */
typedef enum action {
    DO_PRODUCT, /* activation(bias + terms + x matrix), with whichever of those it has */
    DO_SPREAD,  /* the adjoint of a reading: sums x over the rows that read each row of `out` */
    DO_OUTER,   /* bias + one column of x, times the factors */
    DO_OUTER_BACK,
    DO_SUM,
    DO_SUM_BACK,
    DO_GRAM,
    DO_GRAM_BACK,
    DO_PASS, /* passes.cu */
    DO_PASS_BACK,
    DO_EDGES,
    DO_EDGES_BACK,
    DO_ANGLES,
    DO_ANGLES_BACK,
    DO_TABLE, /* the row of `numbers` for each node's type */
    DO_PARAMETERS,
    DO_SEND,   /* from the nodes to their atoms */
    DO_GATHER, /* from the edges to the atoms that they come from */
    DO_ENERGY,
    DO_VALUES, /* a head, on `count` vectors */
    DO_VALUES_BACK,
    DO_DESCRIBE /* to the descriptor's columns from `depth` on */
} action;

/* The geometry's rows are not padded to a patch. */
enum { EDGE_PITCH = 8, ANGLE_PITCH = 4 };

/* In patches: the widest x of a pass, and the most that one on angles sums. */
enum { DEEPEST_PASS = 4, WIDEST_SUM = 4 };

/* The least shared memory of a pass, besides its matrix. */
enum { ANGLE_PASS_BYTES = 38 << 10, EDGE_PASS_BYTES = 2 << 10 };

INLINE bool is_silu(activation kind) {
    return kind == ACTIVATION_SILU || kind == ACTIVATION_SILUT;
}

typedef struct instruction {
    enum action action;
    enum domain over;     /* whose rows it goes through */
    int32_t width, count; /* of a pass, the second is the columns that it sums; it mixes the rest */
    int32_t depth;        /* the patches of x */
    int32_t nterms;
    enum activation activation;
    bool waits;            /* for all before it; the others need no order among themselves */
    float matrix_scale;    /* the stored matrix times this is the matrix */
    const void *matrix;    /* patches, [result][sum]; a pass has each result's transposes next */
    const void *numbers;   /* the bias, or a table */
    const void *otherwise; /* in a mix, the row of a term that has none */
    double threshold, scale;
    slot slots[SLOTS];
} instruction;

INLINE bool is_pass(const instruction *own) {
    return own->action == DO_PASS || own->action == DO_PASS_BACK;
}

/* What a block takes at a time. Tiles are of atoms, but run as if those were nodes. */
typedef enum launch_rows { OF_NODES, OF_CENTRES, OF_ATOMS, OF_TILES, OF_A_PASS } launch_rows;

typedef struct program_launch {
    launch_rows rows;
    int32_t first, end; /* its instructions */
    bool back;
    bool for_host;  /* it runs only if that exchanges rows */
    slot exchanged; /* the host gets these rows of atoms afterwards, if there are any */
} program_launch;

#endif
