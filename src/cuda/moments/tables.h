/* The splines of one part of a descriptor, as they lie on a GPU.
 *
 * A part's B-splines are numbered in one sequence, by centre type and then by section, with gaps so
 * that B-spline b starts at knot b. The sequence is cut into windows that fit in shared memory.
 * Windows overlap, so that the SPLINE_ORDER B-splines of any pair lie in one. */
#ifndef ENVMAT_CUDA_MOMENTS_TABLES_H
#define ENVMAT_CUDA_MOMENTS_TABLES_H

#include "common/moments/columns.h"
#include "common/moments/crowding.h"
#include "cuda/dense/network.h"
#include "tabulate/spline.h"

enum { WIDEST_WINDOW = 128 };

/* For a part over angles, `scale` gives a neighbour's em. */
typedef struct packed_type {
    double scale[4], offset[4], s_per_x;
    crowding_limit limit;
} packed_type;

/* A guide narrows the search for the B-splines at s. It has steps of a sixteenth of an octave from
 * 2^-14 on, which are the leading bits of a float32. The first and last step have no end. */
enum { GUIDE_STEPS = 255, GUIDE_SHIFT = 19, GUIDE_START = (127 - 14) << 4 };

typedef struct packed_section {
    int32_t first, count; /* of its B-splines */
    int32_t slots;
    int32_t guide; /* where its own starts */
    int16_t home;  /* the section that loses an unused slot to a neighbour, or -1 */
    bool varies;   /* a neighbour adds a term */
} packed_section;

/* One part of the descriptor. */
typedef struct packed_tables {
    int32_t ntypes, nsections, channels, channel_patches, model_channels;
    /* The first layer's stored input first_stored + c * padded_axis + j is D[c][j]. Without an
     * axis, it is first_stored + c. */
    int32_t axis, padded_axis, first_stored;
    int32_t first_output; /* in the caller's descriptor */
    int32_t selector;
    int32_t most_chosen;            /* the slots of its choice, or INT32_MAX */
    int32_t window, window_step;    /* B-splines in a window, and from one window to the next */
    int32_t most_windows;           /* of one type */
    int32_t nsplines, most_splines; /* over angles: all, and those of two types of neighbour */
    double rcut_smth, switch_rate, protection;
    const packed_type *types;
    const packed_section *sections; /* [type][section] */
    const uint16_t *guides;         /* [type][section][GUIDE_STEPS + 1]: a step's first interval */
    const void *knots;              /* numbers */
    /* The coefficients. Within a patch, both indices are in the order of spread_index. Those of a
     * part over angles are plain numbers instead, [B-spline][channel] and [channel][B-spline]. */
    const char *forward;  /* [window][B-spline patch][channel patch] */
    const char *backward; /* the transpose: [window][channel patch][B-spline patch] */
    const float *scales;  /* [window][B-spline patch], as a layer's */
    const double *basis;  /* [type][channels][model_channels] */
    /* [channels], or null: a channel is zero unless some pair's r2 is below this. Only the part
     * that ends the first layer's inputs has it, so that the layer's sum need only stop early. */
    const float *onsets;
    const double *constants; /* of a constant part: [type][channels] */
} packed_tables;

/* Where a lane's four columns of a patch lie in arrays of four components. Taking every fourth lets
 * neighbouring lanes touch neighbouring memory. */
INLINE int spread_index(int column) {
    return column / 4 + column % 4 * 4;
}

/* Usually A fits in shared memory, and dE/dA can take its place. */
INLINE bool pulls_in_place(const packed_tables *t) {
    return t->axis && t->channel_patches * PATCH <= t->window && t->padded_axis <= PATCH;
}

#endif
