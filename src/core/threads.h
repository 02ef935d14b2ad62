/* Host threads. */
#ifndef ENVMAT_CORE_THREADS_H
#define ENVMAT_CORE_THREADS_H

#include "core/backend.h"

/* Makes OpenMP safe across fork, and returns how many threads a plan asking for `wanted` gets. */
int evm_open_threads(int wanted);

/* How many of `threads` are worth waking for `work`, if one is worth it for `grain`. */
INLINE int threads_for(int threads, int64_t work, int64_t grain) {
    return (int)MAX(MIN(work / grain, threads), 1);
}

/* Copies between host tables. */
void evm_copy_rows(table to, table from, shape shape, int threads);

#endif
