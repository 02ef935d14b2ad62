#include "base/arena.h"

#include "base/pages.h"

#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    max_align_t items[];
};

void *evm_arena_take(arena *from, int64_t count, size_t size) {
    size_t bytes = (size_t)count * size; /* the model's limits keep this far from overflow */
    struct arena_block *block = malloc(sizeof *block + bytes);
    if (!block) return NULL;
    evm_ask_for_huge_pages(block->items, bytes);
    block->next = *from;
    *from = block;
    return memset(block->items, 0, bytes);
}

int evm_arena_copy(arena *into, const double *from, int64_t count, double **copy,
                   envmat_error *error) {
    TAKE(*copy, into, count);
    if (count) memcpy(*copy, from, count * sizeof *from);
    return ENVMAT_OK;
}

void evm_arena_join(arena *into, arena blocks) {
    arena *end = &blocks;
    while (*end)
        end = &(*end)->next;
    *end = *into;
    *into = blocks;
}

void evm_arena_free(arena blocks) {
    while (blocks) {
        arena next = blocks->next;
        free(blocks);
        blocks = next;
    }
}
