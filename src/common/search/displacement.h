/* A neighbour's d and its place in the order, on which the back ends must agree to the last bit.
 * Sources that include this are compiled without FMA contraction. */
#ifndef ENVMAT_COMMON_SEARCH_DISPLACEMENT_H
#define ENVMAT_COMMON_SEARCH_DISPLACEMENT_H

#include "base/real.h"

/* Macros, because they serve scalars and vectors. Component k of d, for a shift held as reals: */
#define DISPLACEMENT(to, from, shift, cell, k) (((to) - (from)) + TRANSLATION(shift, cell, k))
#define TRANSLATION(shift, cell, k)                                                                \
    (((shift)[0] * (cell)[0][k] + (shift)[1] * (cell)[1][k]) + (shift)[2] * (cell)[2][k])

#define SQUARED_LENGTH(d) (((d)[0] * (d)[0] + (d)[1] * (d)[1]) + (d)[2] * (d)[2])

/* Neighbours are ordered by this, and then by shift. */
INLINE uint64_t neighbor_key(real r2, uint32_t index) {
    float rounded = (float)r2;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint64_t)bits << 32 | index;
}

/* A potential orders equally distant neighbours by this instead of their index, so that a cut row
 * does not depend on how atoms are numbered or shared among ranks. It is d along a direction that
 * no lattice has, as a positive number in steps of rcut / 2^29. */
INLINE uint32_t direction_key(const real d[3], double rcut) {
    const double along =
        (d[0] * 0.7548776662466927 + d[1] * 0.5698402909980532) + d[2] * 0.3183098861837907;
    return (uint32_t)((MIN(MAX(along / rcut, -1), 1) + 1) * 0x1p29);
}

INLINE real squared_cutoff(double rcut) {
    return (real)rcut * (real)rcut;
}

#endif
