#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise */
#include "base/pages.h"

#include "base/portable.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

void evm_ask_for_huge_pages(void *block, size_t bytes) {
    const size_t before = -(uintptr_t)block % HUGE_PAGE_BYTES;
    if (bytes < before + HUGE_PAGE_BYTES) return;
#ifdef MADV_HUGEPAGE
    madvise((char *)block + before, (bytes - before) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
            MADV_HUGEPAGE);
#endif
}

char *evm_allocate_weights(size_t bytes) {
    size_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : BLOCK_ALIGNMENT;
    char *block = aligned_alloc(alignment, round_up(bytes, alignment));
    if (block) evm_ask_for_huge_pages(block, round_up(bytes, alignment));
    return block;
}
