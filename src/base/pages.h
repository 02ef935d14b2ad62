/* Large blocks of memory are quicker to fill and to read in few pages. */
#ifndef ENVMAT_BASE_PAGES_H
#define ENVMAT_BASE_PAGES_H

#include <stddef.h>

/* For the part of a block that can have them. */
void evm_ask_for_huge_pages(void *block, size_t bytes);

/* Every block of rows reads all weights. Aligned as a carver needs, and for free(). Returns null if
 * there is no memory. */
char *evm_allocate_weights(size_t bytes);

#endif
