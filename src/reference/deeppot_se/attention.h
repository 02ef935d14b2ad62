/* Attention layers on one centre's slots, by their definition. */
#ifndef ENVMAT_REFERENCE_DEEPPOT_SE_ATTENTION_H
#define ENVMAT_REFERENCE_DEEPPOT_SE_ATTENTION_H

#include "base/portable.h"
#include "models/bounds.h"
#include "models/network.h"

/* A slot, or several that are alike. */
typedef struct plain_slot {
    int32_t copies;
    bool used;
    double direction[3], sw;
    double by_direction[3], by_sw; /* out, from zero */
} plain_slot;

typedef struct plain_attention {
    const attention *layers;
    int32_t count;
    plain_slot *slots;
    double *tape; /* starts with the first layer's inputs, [count][channels] */
} plain_attention;

int64_t evm_plain_attention_tape(const attention *a, int64_t count);

/* Returns the last layer's outputs, which lie on the tape. */
double *evm_plain_attend(const plain_attention *a);

/* The caller has replaced those outputs by their gradient. This does the same to the inputs. */
void evm_plain_unattend(const plain_attention *a);

/* Divides x by its length, or by `floor` if that is larger, and returns the length. */
double evm_plain_normalize(double *x, int32_t count, double floor);

/* From the gradient with respect to the result of that, `unit`, to its input, in place. */
void evm_plain_unnormalize(double *by_x, const double *unit, int32_t count, double length,
                           double floor);

#endif
