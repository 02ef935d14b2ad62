/* Tables cost time for each pair of types, and serve one charge state. A client names neither in
 * advance, so its calls choose them. */
#ifndef ENVMAT_DEEPMD_C_ENGINES_H
#define ENVMAT_DEEPMD_C_ENGINES_H

#include "handle.h"

typedef struct type_set {
    bool has[MOST_TYPES];
} type_set;

typedef struct engine {
    charge_state state;
    int32_t place[MOST_TYPES]; /* of each of the model's types in the plans, or -1 */
    int64_t list_number;       /* of the list that the workspaces have seen */
    int nmembers;
    envmat_workspace *workspaces[];
} engine;

/* One for these types or more. Fails with null. */
engine *find_engine(handle *h, type_set types, charge_state state);
void destroy_engine(engine *e);

#endif
