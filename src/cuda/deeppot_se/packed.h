/* A member of this family as it lies on a GPU. pack.c writes it, and the engine reads it. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_PACKED_H
#define ENVMAT_CUDA_DEEPPOT_SE_PACKED_H

#include "cuda/attention/packed.h"
#include "cuda/moments/tables.h"
#include "cuda/potential/packed.h"
#include "models/deeppot_se/tabulated.h"

/* The first layer stores its inputs in another order than the model: each PART_MATRIX in patches of
 * its own, and then a tail of the other parts, fparam and aparam. */
typedef struct input_tail {
    int32_t first_patch, first_parameter; /* the second is a stored input */
    parameter_set fparam, aparam;
} input_tail;

typedef struct attended_section {
    const double *knots;
    int32_t count, first_row; /* of its B-splines, and of their coefficients */
} attended_section;

/* What a part with attention layers has in place of windows. */
typedef struct attended_tables {
    packed_attention attention;
    const attended_section *sections; /* [type][the neighbour's type] */
    const crowding_limit *limits;     /* [type] */
    const void *coefficients;         /* numbers, [B-spline][pitch] */
    int32_t pitch;
} attended_tables;

/* This struct is in host memory, and what it points to is on the device. */
typedef struct packed_member {
    packed_header header;
    int32_t nparts;
    part_kind kinds[MOST_PARTS];
    packed_tables parts[MOST_PARTS];
    attended_tables attended[MOST_PARTS];
    packed_network fitting;
    head_form form; /* this and the next are the head's, for the channels of the tables */
    int32_t nvectors;
    input_tail tail;
    pair_table pair_table;
    const deeppot_model *trained; /* for crowded centres */
    int32_t widest_embedding;     /* the most inputs or outputs of a layer there */
} packed_member;

INLINE bool attends(const packed_member *m, int part) {
    return m->attended[part].attention.layers.nlayers > 0;
}

/* How many of the head's vectors come from that part. */
INLINE int32_t vectors_from(const packed_member *m, int part) {
    return m->nvectors && m->kinds[part] == PART_MATRIX ? m->parts[part].channels : 0;
}

INLINE bool attends_anywhere(const packed_member *m) {
    bool any = false;
    for (int k = 0; k < m->nparts; ++k)
        any |= attends(m, k);
    return any;
}

#endif
