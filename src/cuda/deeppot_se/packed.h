/* A member of a potential as it lies on a GPU. host/pack.c writes it, and the kernels read it.
 *
 * "Numbers" are float64, or float32 in mixed mode. Matrices are cut into patches of PATCH x PATCH,
 * each stored in the order in which a warp's lanes hand it to the tensor cores (patch.cuh).
 *
 * A part's B-splines are numbered in one sequence, by centre type and then by section, with gaps so
 * that B-spline b starts at knot b. The sequence is cut into windows that fit in shared memory.
 * Windows overlap, so that the SPLINE_ORDER B-splines of any pair lie in one. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_PACKED_H
#define ENVMAT_CUDA_DEEPPOT_SE_PACKED_H

#include "models/potential.h"

enum { PATCH = 16, WIDEST_WINDOW = 128 };

/* For PART_ANGULAR, `scale` gives a neighbour's em. */
typedef struct packed_type {
    double scale[4], offset[4], s_per_x;
} packed_type;

typedef struct packed_section {
    int32_t first, count; /* of its B-splines */
    int32_t slots;
    int16_t home; /* the section that loses an unused slot to a neighbour, or -1 */
    bool varies;  /* a neighbour adds a term */
} packed_section;

/* One part of the descriptor. */
typedef struct packed_tables {
    part_kind kind;
    int32_t ntypes, nsections, channels, channel_patches, model_channels;
    /* The first layer's stored input first_stored + c * padded_axis + j is D[c][j]. Without an
     * axis, it is first_stored + c. */
    int32_t axis, padded_axis, first_stored;
    int32_t first_output; /* in the caller's descriptor */
    int32_t selector, most_chosen;
    int32_t window, window_step;    /* B-splines in a window, and from one window to the next */
    int32_t most_windows;           /* of one type */
    int32_t nsplines, most_splines; /* PART_ANGULAR: all, and those of two types of neighbour */
    double rcut_smth, switch_rate, protection;
    const packed_type *types;
    const packed_section *sections; /* [type][section] */
    const void *knots;              /* numbers */
    /* The coefficients. Within a patch, both indices are in the order of spread_index. Those of
     * PART_ANGULAR are plain numbers instead, [B-spline][channel] and [channel][B-spline]. */
    const char *forward;  /* [window][B-spline patch][channel patch] */
    const char *backward; /* the transpose: [window][channel patch][B-spline patch] */
    const float *scales;  /* [window][B-spline patch], as a layer's */
    const double *basis;  /* [type][channels][model_channels] */
    /* [channels], or null: a channel is zero unless some pair's r2 is below this. Only the part
     * that ends the first layer's inputs has it, so that the layer's sum need only stop early. */
    const float *onsets;
    const double *constants; /* PART_CONSTANT: [type][channels] */
} packed_tables;

/* A layer of the fitting networks, for every type. */
typedef struct packed_layer {
    int32_t inputs, outputs;
    int32_t input_patches, output_patches;
    int32_t gradient_patches; /* of inputs that depend on neighbours */
    activation activation;
    bool skip;
    double threshold;
    const char *forward;         /* [type][output patch][input patch] */
    const char *backward;        /* the transpose: [type][gradient patch][output patch] */
    const float *scales;         /* [type]: the stored weights times this are the weights */
    const void *bias, *timestep; /* numbers, [type][output_patches * PATCH] */
} packed_layer;

/* The fitting networks, but for their layers. The first stores its inputs in another order: each
 * PART_MATRIX in patches of its own, and then a tail of the other parts, fparam and aparam. */
typedef struct packed_fitting {
    int32_t ntypes, ndescriptor;
    int32_t input_patches, gradient_patches, energy_patches; /* of the first layer, and the last */
    int32_t hidden_patches;                                  /* of the widest layer */
    int32_t first_tail, first_parameter;                     /* a patch, and a stored input */
    parameter_set fparam, aparam;
    const int32_t *stored_of, *input_of; /* the second is -1 for padding */
    const double *bias;                  /* [type] */
    const void *readout;                 /* numbers, like the last layer's bias */
} packed_fitting;

/* This struct is in host memory, and what it points to is in `block` on the device. */
typedef struct packed_member {
    int32_t nparts, nlayers;
    packed_tables parts[MOST_PARTS];
    packed_fitting fitting;
    packed_layer layers[MOST_LAYERS];
    pair_table pair_table;
    int32_t table_selector;
    const neighbor_choice *selectors; /* the potential's */
    int32_t processors, shared_limit; /* of the device */
    void *block;
} packed_member;

/* Where a lane's four columns of a patch lie in arrays of four components. Taking every fourth lets
 * neighbouring lanes touch neighbouring memory. */
INLINE int spread_index(int column) {
    return column / 4 + column % 4 * 4;
}

/* Usually A fits in shared memory, and dE/dA can take its place. */
INLINE bool pulls_in_place(const packed_tables *t) {
    return t->axis && t->channel_patches * PATCH <= t->window && t->padded_axis <= PATCH;
}

/* Of a PART_MATRIX, among the first layer's inputs. */
INLINE int32_t stored_patches(int32_t channels, int32_t padded_axis) {
    return (channels * padded_axis + PATCH - 1) / PATCH;
}

#endif
