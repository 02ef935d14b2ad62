/* A model for some of its types. It points into the whole one, whose networks it shares. */
#ifndef ENVMAT_MODELS_NARROW_H
#define ENVMAT_MODELS_NARROW_H

#include "base/arena.h"
#include "models/model.h"

typedef struct type_picker {
    const envmat_model *whole;
    const int32_t *types;
    int32_t count;
    arena memory;
} type_picker;

/* The chosen types' rows of [ntypes][bytes]. Returns null without memory. */
void *evm_pick(type_picker *n, const void *rows, size_t bytes);

/* The same for [ntypes][ntypes + extra][bytes], whose extra columns stay. */
void *evm_pick_pairs(type_picker *n, const void *rows, int32_t extra, size_t bytes);

int evm_narrow_choice(type_picker *n, neighbor_choice *choice, envmat_error *error);

#define REPLACE(pointer, picked)                                                                   \
    do {                                                                                           \
        (pointer) = (picked);                                                                      \
        if (!(pointer))                                                                            \
            return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model");      \
    } while (0)

#endif
