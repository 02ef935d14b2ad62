/* Attention layers in the form that the fast paths run.
 *
 * Keys and values are affine in the channels, so they span at most one dimension more than those. A
 * rotation, which no length or product notices, puts them into their first dimensions and makes
 * their weights triangular: dimension m takes only the channels from m on. */
#ifndef ENVMAT_MODELS_FOLDED_ATTENTION_H
#define ENVMAT_MODELS_FOLDED_ATTENTION_H

#include "base/portable.h"
#include "envmat.h"
#include "models/bounds.h"
#include "models/network.h"

/* Every size but `channels` is padded to this with zeros. */
enum { ATTENTION_PADDING = 4 };

typedef struct folded_attention {
    int32_t nlayers, channels;
    int32_t rows;    /* the channels, padded */
    int32_t keys;    /* dimensions of a key, and of a value */
    int32_t queries; /* those beyond `keys` only add to a query's length */
    bool normalize, masked;
    double scale, shift, floor, epsilons[MOST_LAYERS];
    const double *numbers; /* of each layer in turn */
    const float *singles;  /* the same in float32 */
} folded_attention;

/* Of a query, a key and a value, side by side in that order. */
INLINE int32_t projected_size(const folded_attention *f) {
    return f->queries + 2 * f->keys;
}

/* Where the queries, the keys or the values start; or with 3, where they end. */
INLINE int32_t projection_start(const folded_attention *f, int which) {
    return which ? f->queries + (which - 1) * f->keys : 0;
}

/* Where a layer's arrays start among the numbers. */
typedef struct folded_layer {
    int64_t weight, bias;        /* [rows][projected_size] */
    int64_t output, output_bias; /* [keys][rows] */
    int64_t norm_scale, norm_shift;
} folded_layer;

INLINE folded_layer folded_layer_at(const folded_attention *f, int64_t index) {
    const int64_t first = (f->rows + 1) * projected_size(f), second = f->keys * f->rows;
    const int64_t at = index * (first + second + 3 * f->rows), norm = at + first + second + f->rows;
    const folded_layer l = {
        at, at + first - projected_size(f), at + first, at + first + second, norm, norm + f->rows};
    return l;
}

INLINE int64_t count_folded_numbers(const folded_attention *f) {
    return folded_layer_at(f, f->nlayers).weight;
}

struct catalog;

/* Reads the arrays whose names start with `prefix`. Without any, both results stay null. */
C_LINKAGE int evm_read_attention(struct catalog *c, const char *prefix, int32_t channels,
                                 bool smooth, const attention **trained,
                                 const folded_attention **folded, envmat_error *error);

/* Takes a row that attends to nothing through the layers, in place. */
C_LINKAGE void evm_pass_idle_row(const attention *a, double *x);

#endif
