/* Blocks of memory that are freed together. */
#ifndef ENVMAT_BASE_ARENA_H
#define ENVMAT_BASE_ARENA_H

#include "base/error.h"

typedef struct arena_block *arena; /* null when empty */

/* Returns `count` zeroed items, aligned as by malloc, or null. */
void *evm_arena_take(arena *from, int64_t count, size_t size);
int evm_arena_copy(arena *into, const double *from, int64_t count, double **copy,
                   envmat_error *error);
void evm_arena_join(arena *into, arena blocks);
void evm_arena_free(arena blocks);

/* Points `pointer` to `count` new items, in a function that has an `error`. */
#define TAKE(pointer, from, count)                                                                 \
    do {                                                                                           \
        (pointer) = evm_arena_take(from, count, sizeof(__typeof__(*(pointer))));                   \
        if (!(pointer))                                                                            \
            return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model");      \
    } while (0)

#endif
