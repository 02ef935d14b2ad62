/* Which neighbours a model, or a part of one, takes. Every family says so in these terms. */
#ifndef ENVMAT_MODELS_CHOICE_H
#define ENVMAT_MODELS_CHOICE_H

#include "base/portable.h"
#include "envmat.h"

/* What a neighbour of some type means to a centre. */
typedef enum pair_rule {
    PAIR_NORMAL,
    PAIR_MASKED,  /* it takes a slot, whose em is zero; the unused slots add as usual */
    PAIR_IGNORED, /* its slot counts as unused */
    PAIR_DROPPED  /* it counts toward the pool, but takes no slot */
} pair_rule;

/* Follows the values of envmat_selection: there are no slots, and every neighbour counts. */
enum { SELECT_ALL = ENVMAT_SELECT_MIXED + 1 };

/* Of the `pool` nearest within reach, the nearest sel[t] of type t, and `most` of them in all. A
 * row is cut if that leaves out one within rcut. A number that sets no limit is INT32_MAX. */
typedef struct neighbor_choice {
    double rcut, reach;
    int32_t selection;
    int32_t pool, most;
    int32_t nnei;           /* as trained, with the slots of types that are left out */
    bool drops;             /* some rule is PAIR_DROPPED */
    const int32_t *sel;     /* [ntypes]; each is nnei in mixed selection */
    const pair_rule *rules; /* [centre type][neighbour type] */
} neighbor_choice;

INLINE bool takes_all(const neighbor_choice *c) {
    return c->selection == SELECT_ALL;
}

/* As many neighbours of that type as the model was made for. */
INLINE int32_t usual_slots(const neighbor_choice *c, int32_t type) {
    return MIN(c->sel[type], c->nnei);
}

#endif
