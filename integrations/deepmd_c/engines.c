#include "engines.h"

#include <stdlib.h>
#include <string.h>

/* A model of few types gets tables for all. Up to MOST_JOINED, new tables keep the latest ones'
 * types, since a rank's atoms come and go. */
enum { FEW_TYPES = 3, MOST_JOINED = 8 };

void destroy_engine(engine *e) {
    for (int m = 0; e && m < e->nmembers; ++m)
        envmat_workspace_destroy(e->workspaces[m]);
    free(e);
}

static bool serves(const engine *e, const type_set *types, int ntypes, charge_state state) {
    if (!same_state(e->state, state)) return false;
    for (int type = 0; type < ntypes; ++type)
        if (types->has[type] && e->place[type] < 0) return false;
    return true;
}

static type_set widened(const handle *h, type_set types) {
    type_set joined = types;
    int count = 0;
    for (int type = 0; type < h->info.ntypes; ++type) {
        joined.has[type] |=
            h->info.ntypes <= FEW_TYPES || (h->engines[0] && h->engines[0]->place[type] >= 0);
        count += joined.has[type];
    }
    return count <= MOST_JOINED ? joined : types;
}

static engine *make_engine(handle *h, type_set types, charge_state state) {
    engine *e = allocate_or_exit(sizeof *e + h->nmembers * sizeof(envmat_workspace *));
    e->state = state;
    int32_t used[MOST_TYPES], count = 0;
    for (int type = 0; type < h->info.ntypes; ++type) {
        e->place[type] = types.has[type] ? count : -1;
        if (types.has[type]) used[count++] = type;
    }
    envmat_potential_params params = {sizeof params,
                                      .mode = h->info.mode,
                                      .backend = h->info.backend,
                                      .device = h->info.device,
                                      .types = used,
                                      .ntypes = count ? count : 1,
                                      .charge_spin = state.given ? state.values : NULL};
    if (!count) used[0] = 0; /* every atom is virtual */
    for (; e->nmembers < h->nmembers; ++e->nmembers) {
        envmat_plan *plan = NULL;
        envmat_error error;
        params.model = h->models[e->nmembers];
        const bool failed =
            envmat_potential_create(&params, &plan, &error) ||
            envmat_workspace_create(plan, NULL, &e->workspaces[e->nmembers], &error);
        envmat_plan_destroy(plan);
        if (failed) {
            fail(h, "%s", error.message);
            destroy_engine(e);
            return NULL;
        }
    }
    return e;
}

engine *find_engine(handle *h, type_set types, charge_state state) {
    int k = 0;
    while (k < KEPT_ENGINES && h->engines[k] &&
           !serves(h->engines[k], &types, h->info.ntypes, state))
        ++k;
    engine *e = k < KEPT_ENGINES ? h->engines[k] : NULL;
    if (!e) {
        e = make_engine(h, widened(h, types), state);
        if (!e) return NULL;
        if (k == KEPT_ENGINES) destroy_engine(h->engines[--k]);
    }
    memmove(h->engines + 1, h->engines, k * sizeof(engine *));
    return h->engines[0] = e;
}
