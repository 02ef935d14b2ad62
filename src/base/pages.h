/* Memory for weights. Every block of rows reads them all, which goes faster from few pages. */
#ifndef ENVMAT_BASE_PAGES_H
#define ENVMAT_BASE_PAGES_H

#include <stddef.h>

/* Aligned as a carver needs, and for free(). Returns null if there is none. */
char *evm_allocate_weights(size_t bytes);

#endif
