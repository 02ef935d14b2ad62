/* Host threads. */
#ifndef ENVMAT_API_THREADS_H
#define ENVMAT_API_THREADS_H

#include "api/backend.h"

/* Makes OpenMP safe across fork, and returns how many threads a plan asking for `wanted` gets. */
int evm_open_threads(int wanted);

/* All of `threads` if `work` reaches `worthwhile`, or else one. Never a number between: GNU OpenMP
 * ends the threads that a region leaves out, and the next region must start them again. */
INLINE int threads_for(int threads, int64_t work, int64_t worthwhile) {
    return work >= worthwhile ? threads : 1;
}

/* Copies between host views. */
void evm_copy_rows(view to, view from, shape shape, int threads);

#endif
