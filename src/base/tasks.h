/* Independent pieces of work that may fail, shared among threads. */
#ifndef ENVMAT_BASE_TASKS_H
#define ENVMAT_BASE_TASKS_H

#include "base/arena.h"

/* What it takes from `memory` is kept, and from `scratch` is freed when it returns. */
typedef int task(void *context, int32_t index, arena *memory, arena *scratch, envmat_error *error);

/* Runs tasks 0 to count - 1, and adds their memory to `memory`. Of several failures it returns the
 * first by index, so the outcome does not depend on the threads. */
int evm_run_tasks(task *work, void *context, int32_t count, int threads, arena *memory,
                  envmat_error *error);

#endif
