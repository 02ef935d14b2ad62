#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise */
#include "base/pages.h"

#include "base/portable.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

char *evm_allocate_weights(size_t bytes) {
    size_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : BLOCK_ALIGNMENT;
    char *block = aligned_alloc(alignment, round_up(bytes, alignment));
#ifdef MADV_HUGEPAGE
    if (block && alignment == HUGE_PAGE_BYTES)
        madvise(block, round_up(bytes, alignment), MADV_HUGEPAGE);
#endif
    return block;
}
