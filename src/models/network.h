/* A dense network, as it was trained. */
#ifndef ENVMAT_MODELS_NETWORK_H
#define ENVMAT_MODELS_NETWORK_H

#include <stdint.h>

typedef enum activation {
    ACTIVATION_LINEAR,
    ACTIVATION_TANH,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SIGMOID,
    ACTIVATION_GELU, /* x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2 */
    ACTIVATION_SILU,
    ACTIVATION_SILUT /* silu below `threshold`, and from there tanh(slope (x - threshold)) + value,
                        with silu's value and slope at the threshold */
} activation;

/* y[k] = timestep[k] activation(x . weight[][k] + bias[k]), plus x[k % inputs] with `skip`. */
typedef struct layer {
    int32_t inputs, outputs; /* with a skip, outputs is inputs or twice that */
    enum activation activation;
    int32_t skip;
    double threshold;
    const double *weight;          /* [inputs][outputs] */
    const double *bias, *timestep; /* [outputs]; never null */
} layer;

typedef struct network {
    int32_t nlayers;
    const layer *layers;
} network;

/* A centre's neighbours attend to each other. Its family.c has the formulas. */
typedef struct attention_layer {
    const double *weight, *bias;        /* [channels][3 width]: queries, keys and values */
    const double *output, *output_bias; /* [width][channels] */
    const double *norm_scale, *norm_shift;
    double epsilon;
} attention_layer;

typedef struct attention {
    int32_t nlayers, channels, width;
    int32_t normalize, cosine, masked;
    double scale, floor;
    double shift; /* by which smooth layers raise their scores; 0 for the others */
    const attention_layer *layers;
} attention;

enum { TABLE_TERMS = 6 };

/* What a compressed model holds in place of a network of one input: a polynomial for each stretch
 * of that input. Beyond both ends it goes on in a straight line. */
typedef struct stored_table {
    int32_t rows;
    const double *breaks; /* [rows + 1] */
    const double *terms;  /* [rows][channels][TABLE_TERMS] */
} stored_table;

#endif
