/* A potential's members, and the search that they share. */
#ifndef ENVMAT_API_MEMBERS_H
#define ENVMAT_API_MEMBERS_H

#include "models/potential.h"

/* members.c. Adds a member for each model. Those that are there after a failure must be released
 * too. */
int evm_gather_members(const envmat_potential_params *params, potential *p, envmat_error *error);

typedef struct search_plan {
    envmat_params params; /* points to `sel` */
    int32_t sel[MOST_MODEL_TYPES], nnei;
    bool open;
} search_plan;

/* selectors.c. Sets the potential's selectors and sel, and what `search` says of neighbours. */
int evm_plan_search(potential *p, search_plan *search, envmat_error *error);

#endif
