/* An array as the library sees it. */
#ifndef ENVMAT_COMMON_VIEW_H
#define ENVMAT_COMMON_VIEW_H

#include "base/portable.h"
#include "envmat.h"

/* Rows at a fixed distance. `data` is null when absent; pitch and dtype are never defaults. */
typedef struct view {
    char *data;
    size_t pitch;
    int32_t dtype, memory;
} view;

INLINE char *row_at(const view *rows, int64_t row) {
    return rows->data + row * rows->pitch;
}

INLINE size_t dtype_size(int dtype) {
    return dtype == ENVMAT_FLOAT64 || dtype == ENVMAT_INT64 ? 8 : 4;
}

INLINE int64_t read_integer(const view *rows, int64_t row, int column) {
    const char *at = row_at(rows, row);
    return rows->dtype == ENVMAT_INT64 ? ((const int64_t *)at)[column]
                                       : ((const int32_t *)at)[column];
}

/* A type beyond 32 bits stays virtual, or out of range. */
INLINE int32_t read_type(const view *atype, int64_t atom) {
    int64_t type = read_integer(atype, atom, 0);
    return (int32_t)MIN(MAX(type, INT32_MIN), INT32_MAX);
}

INLINE double read_number(const view *rows, int64_t row, int column) {
    const char *at = row_at(rows, row);
    return rows->dtype == ENVMAT_FLOAT64 ? ((const double *)at)[column]
                                         : (double)((const float *)at)[column];
}

#endif
