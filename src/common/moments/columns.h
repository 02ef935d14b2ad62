/* The shape of a centre's A, which is [4][channels], and of the descriptor that is made from it. */
#ifndef ENVMAT_COMMON_MOMENTS_COLUMNS_H
#define ENVMAT_COMMON_MOMENTS_COLUMNS_H

#include "base/portable.h"

/* Without an axis, the descriptor is this row of A. */
enum { LINEAR_COLUMN = 1 };

INLINE int32_t width_for(int32_t channels, int32_t axis) {
    return channels * MAX(axis, 1);
}

#endif
