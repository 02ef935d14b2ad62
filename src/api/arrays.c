#include "api/arrays.h"

#include <inttypes.h>

#define REFUSE(...) return FAIL(error, ENVMAT_ERROR_BUFFER, __VA_ARGS__)

static const char *dtype_name(int dtype) {
    static const char *const names[] = {"float64", "float32", "int32", "int64"};
    return dtype >= ENVMAT_FLOAT64 && dtype <= ENVMAT_INT64 ? names[dtype - 1] : "unknown";
}

static int other_width(int dtype) {
    return dtype % 2 ? dtype + 1 : dtype - 1;
}

static int check_size(const envmat_array *given, const shape *s, size_t element,
                      envmat_error *error) {
    size_t pitch = given->pitch ? given->pitch : s->row_bytes, padded = 0;
    if (pitch < s->row_bytes || pitch % element)
        REFUSE("%s: the pitch is %zu; it counts bytes, so it must be a multiple of %zu and at "
               "least the %zu of a row",
               s->name, pitch, element, s->row_bytes);
    if (__builtin_mul_overflow((size_t)s->rows, pitch, &padded) || padded > PTRDIFF_MAX)
        REFUSE("%s: %" PRId64 " rows at a pitch of %zu do not fit in memory", s->name, s->rows,
               pitch);
    size_t tight = s->rows ? padded - pitch + s->row_bytes : 0;
    if (given->bytes >= tight && given->bytes <= padded) return ENVMAT_OK;
    if (given->pitch)
        REFUSE("%s: bytes is %zu, but %" PRId64 " rows at a pitch of %zu take %zu to %zu", s->name,
               given->bytes, s->rows, pitch, tight, padded);
    REFUSE("%s: bytes is %zu, but %" PRId64 " packed rows of %zu take %zu%s", s->name, given->bytes,
           s->rows, s->row_bytes, padded,
           given->bytes > padded ? "; if the rows are padded, set the pitch" : "");
}

int evm_check_array(const envmat_plan *plan, const envmat_array *given, array_rule rule,
                    view *checked, shape *shape, envmat_error *error) {
    *checked = (view){0};
    *shape = (struct shape){.name = rule.name};
    bool empty = !rule.rows || !rule.columns;
    if (!given->data) {
        if (given->bytes) REFUSE("%s: data is NULL, but bytes is %zu", rule.name, given->bytes);
        if (rule.required && !empty) REFUSE("%s is missing", rule.name);
        return ENVMAT_OK;
    }
    int dtype = rule.dtype && given->dtype ? given->dtype : rule.dtype;
    if (dtype != rule.dtype && !(rule.any_width && dtype == other_width(rule.dtype)))
        REFUSE("%s: dtype is %s; it must be %s%s%s", rule.name, dtype_name(dtype),
               dtype_name(rule.dtype), rule.any_width ? " or " : "",
               rule.any_width ? dtype_name(other_width(rule.dtype)) : "");
    if (given->memory < 0 || given->memory > ENVMAT_MEMORY_MANAGED)
        REFUSE("%s: memory is %d, which is no envmat_memory", rule.name, given->memory);
    if (given->memory == ENVMAT_MEMORY_DEVICE && !plan->backend->copy)
        REFUSE("%s is in device memory, but the plan is for the CPU", rule.name);

    size_t element = dtype ? dtype_size(dtype) : 1;
    if ((uintptr_t)given->data % element)
        REFUSE("%s: data is not aligned to %zu bytes", rule.name, element);
    shape->rows = rule.rows;
    shape->row_bytes = (size_t)rule.columns * element;
    TRY(check_size(given, shape, element, error));
    if (!empty)
        *checked = (view){given->data, given->pitch ? given->pitch : shape->row_bytes, dtype,
                          given->memory};
    return ENVMAT_OK;
}

bool evm_overlap(const view *a, const shape *a_shape, const view *b, const shape *b_shape) {
    if (!a->data || !b->data) return false;
    if ((uintptr_t)a->data > (uintptr_t)b->data) {
        const view *first = b;
        const shape *first_shape = b_shape;
        b = a;
        b_shape = a_shape;
        a = first;
        a_shape = first_shape;
    }
    size_t start = (uintptr_t)b->data - (uintptr_t)a->data, end = span_bytes(a, a_shape);
    /* At equal pitches, every row of b lies as its first does. */
    int64_t rows = a->pitch == b->pitch ? 1 : b_shape->rows;
    for (int64_t row = 0; row < rows && start < end; ++row, start += b->pitch) {
        size_t column = start % a->pitch;
        if (column < a_shape->row_bytes || column + b_shape->row_bytes > a->pitch) return true;
    }
    return false;
}

shape evm_frame_input_shape(const job *job, int64_t frame, int id) {
    size_t element = dtype_size(job->frames[frame].inputs[id].dtype);
    if (id == IN_CELL) return (shape){1, 9 * element, "a frame's cell"};
    int64_t natoms = frame_at(&job->layout, frame).natoms;
    return id == IN_COORD ? (shape){natoms, 3 * element, "a frame's coord"}
                          : (shape){natoms, element, "a frame's atype"};
}
