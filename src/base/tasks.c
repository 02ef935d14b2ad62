#include "base/tasks.h"

#include <fenv.h>

int evm_run_tasks(task *work, void *context, int32_t count, int threads, arena *memory,
                  envmat_error *error) {
    int32_t first_failed = count;
    int status = ENVMAT_OK;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1)
    for (int32_t index = 0; index < count; ++index) {
        if (index > __atomic_load_n(&first_failed, __ATOMIC_RELAXED)) continue;
        arena kept = NULL, scratch = NULL;
        envmat_error own;
        fenv_t environment; /* a bad model may overflow, which must not spring the caller's traps */
        feholdexcept(&environment);
        int outcome = work(context, index, &kept, &scratch, &own);
        fesetenv(&environment);
        evm_arena_free(scratch);
#pragma omp critical(evm_model_tasks)
        {
            evm_arena_join(memory, kept);
            if (outcome != ENVMAT_OK && index < first_failed) {
                __atomic_store_n(&first_failed, index, __ATOMIC_RELAXED);
                status = outcome;
                if (error) *error = own;
            }
        }
    }
    return status;
}
