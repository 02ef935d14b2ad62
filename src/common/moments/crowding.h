/* Whether tables can be trusted with a centre.
 *
 * Their errors, and those of float32, grow as surroundings get closer or denser than any that the
 * model was trained on. So each neighbour has a weight by its s, and a centre whose weights reach
 * CROWDED is worked out from the networks themselves. Integers make that sum the same in any order.
 */
#ifndef ENVMAT_COMMON_MOMENTS_CROWDING_H
#define ENVMAT_COMMON_MOMENTS_CROWDING_H

#include "base/portable.h"

enum { CROWDED = 1 << 15 };

typedef struct crowding_limit {
    float most_s;
    float weight_per_square; /* CROWDED over the largest sum of s^2 */
} crowding_limit;

INLINE int32_t crowding_of(crowding_limit limit, float s) {
    const float weight = s * s * limit.weight_per_square;
    return s <= limit.most_s && weight < (float)CROWDED ? (int32_t)weight : (int32_t)CROWDED;
}

#endif
