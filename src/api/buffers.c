/* Helpers that spare a plain C program the CUDA headers. */
#include "api/arrays.h"
#include "api/threads.h"

#include <stdlib.h>

int envmat_array_alloc(const envmat_plan *plan, int32_t memory, size_t bytes, envmat_array *array,
                       envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(array, "array is NULL");
    *array = (envmat_array){0};
    REQUIRE(plan, "plan is NULL");
    REQUIRE(memory >= 0 && memory <= ENVMAT_MEMORY_MANAGED,
            "memory is %d, which is no envmat_memory", memory);
    if (!memory) memory = plan->backend->allocate ? ENVMAT_MEMORY_DEVICE : ENVMAT_MEMORY_PAGEABLE;
    REQUIRE(memory == ENVMAT_MEMORY_PAGEABLE || plan->backend->allocate,
            "memory must be pageable, unless the plan is for CUDA");
    if (!bytes) return ENVMAT_OK;

    void *data = NULL;
    if (memory != ENVMAT_MEMORY_PAGEABLE)
        TRY(plan->backend->allocate(plan, memory, bytes, &data, error));
    else if (bytes <= PTRDIFF_MAX)
        data = aligned_alloc(BLOCK_ALIGNMENT, round_up(bytes, BLOCK_ALIGNMENT));
    if (!data) {
        bool host = memory == ENVMAT_MEMORY_PAGEABLE || memory == ENVMAT_MEMORY_PINNED;
        return FAIL(error, host ? ENVMAT_ERROR_HOST_MEMORY : ENVMAT_ERROR_DEVICE_MEMORY,
                    "out of %s memory: %zu bytes for an array", host ? "host" : "device", bytes);
    }
    *array = (envmat_array){.data = data, .bytes = bytes, .memory = memory};
    return ENVMAT_OK;
}

void envmat_array_free(const envmat_plan *plan, envmat_array *array) {
    if (!array || !array->data) return;
    if (array->memory == ENVMAT_MEMORY_PAGEABLE)
        free(array->data);
    else if (plan && plan->backend->release)
        plan->backend->release(plan, array->memory, array->data);
    else
        return;
    *array = (envmat_array){0};
}

int envmat_array_copy(const envmat_plan *plan, envmat_array to, envmat_array from, int64_t rows,
                      size_t row_bytes, void *stream, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    REQUIRE(rows >= 0 && row_bytes <= PTRDIFF_MAX, "rows is negative, or row_bytes too large");
    REQUIRE(!to.dtype || !from.dtype || to.dtype == from.dtype,
            "to and from differ in dtype, and a copy converts nothing");
    view target, source;
    shape s;
    array_rule rule = {"to", rows, (int64_t)row_bytes, 0, false, true};
    TRY(evm_check_array(plan, &to, rule, &target, &s, error));
    rule.name = "from";
    TRY(evm_check_array(plan, &from, rule, &source, &s, error));
    if (!source.data) return ENVMAT_OK;
    if (evm_overlap(&target, &s, &source, &s))
        return FAIL(error, ENVMAT_ERROR_BUFFER, "to overlaps from");
    if (plan->backend->copy) return plan->backend->copy(plan, target, source, s, stream, error);
    evm_copy_rows(target, source, s, plan->threads);
    return ENVMAT_OK;
}
