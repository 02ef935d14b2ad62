/* What passes between the geometry, which is float64, and the tables. */
#ifndef ENVMAT_CPU_MOMENTS_SLOTS_H
#define ENVMAT_CPU_MOMENTS_SLOTS_H

#include "base/portable.h"

/* Some of a centre's used slots, in any order. */
typedef struct used_slots {
    int32_t count;
    double (*R)[4];
    int32_t *pieces; /* sections at first; adding them makes them what the way back needs */
} used_slots;

#endif
