/* Rows that are grouped by type, whose counts only the GPU knows. Each row has a position: types
 * follow each other, each starting at a multiple of the granule. */
#ifndef ENVMAT_CUDA_GROUPS_H
#define ENVMAT_CUDA_GROUPS_H

#include "base/portable.h"

typedef struct type_groups {
    int32_t nrows; /* at most */
    int32_t granule;
    /* Of each type. The search counts in the tally, the next kernel copies that to `counts`, and
     * the last clears it. `tallied` is null once that is done. */
    uint32_t *tallied, *counts;
    const unsigned long long *closest; /* the tally's */
} type_groups;

enum { SMALLEST_GRANULE = 32, LARGEST_GRANULE = 128 };

INLINE int64_t positions_for(int32_t ntypes, type_groups g) {
    return (g.nrows + (int64_t)MIN(ntypes, g.nrows) * (g.granule - 1)) / g.granule * g.granule;
}

#endif
