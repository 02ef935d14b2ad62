/* Checks on the caller's arrays. */
#ifndef ENVMAT_API_ARRAYS_H
#define ENVMAT_API_ARRAYS_H

#include "api/backend.h"

typedef struct array_rule {
    const char *name;
    int64_t rows, columns;
    int dtype;      /* what the caller's dtype 0 means; 0 for plain bytes */
    bool any_width; /* both floating types are allowed, or both integer ones */
    bool required;
} array_rule;

INLINE bool is_given(const envmat_array *array) {
    return array->data || array->bytes;
}

/* An array without elements comes out absent. */
int evm_check_array(const envmat_plan *plan, const envmat_array *given, array_rule rule,
                    view *checked, shape *shape, envmat_error *error);

/* Whether two views share a byte. Rows of one may lie between those of the other. */
bool evm_overlap(const view *a, const shape *a_shape, const view *b, const shape *b_shape);

/* The shape of input `id` of a frame that has arrays of its own. */
shape evm_frame_input_shape(const job *job, int64_t frame, int id);

INLINE size_t span_bytes(const view *rows, const shape *shape) {
    return (size_t)(shape->rows - 1) * rows->pitch + shape->row_bytes;
}

/* The rows from `first` on. */
INLINE view rows_from(view rows, int64_t first) {
    rows.data = row_at(&rows, first);
    return rows;
}

INLINE size_t packed_bytes(const shape *shape) {
    return (size_t)shape->rows * shape->row_bytes;
}

#endif
