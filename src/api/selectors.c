/* The one search that covers every choice of a potential, and the selectors that narrow it. */
#include "api/members.h"
#include "base/error.h"

typedef struct choice_list {
    int32_t count, ntypes;
    const neighbor_choice *at[MOST_MEMBERS * MOST_CHOICES];
} choice_list;

/* Open rows start with room for this many atoms in a cubic Angstrom. Water has 0.1. */
#define FIRST_DENSITY 0.14
enum { LEAST_OPEN_ROOM = 32, MOST_FIRST_ROOM = 1024 };

static bool chooses_alike(const neighbor_choice *a, const neighbor_choice *b, int32_t ntypes) {
    return a->rcut == b->rcut && a->reach == b->reach && a->pool == b->pool && a->most == b->most &&
           a->drops == b->drops && !memcmp(a->sel, b->sel, ntypes * sizeof *a->sel) &&
           (!a->drops || !memcmp(a->rules, b->rules, sizeof *a->rules * ntypes * ntypes));
}

static int64_t sum_of(const int32_t *sel, int32_t ntypes) {
    int64_t sum = 0;
    for (int32_t t = 0; t < ntypes; ++t)
        sum += sel[t];
    return sum;
}

/* A pooled search leaves out some of the nearest, so it serves only choices that are just that. */
static int32_t common_selection(const choice_list *all) {
    const neighbor_choice *first = all->at[0];
    bool pooled =
        first->selection == ENVMAT_SELECT_POOLED && first->pool == sum_of(first->sel, all->ntypes);
    for (int32_t k = 0; k < all->count; ++k) {
        if (all->at[k]->selection == ENVMAT_SELECT_BY_TYPE) return ENVMAT_SELECT_BY_TYPE;
        pooled &= chooses_alike(first, all->at[k], all->ntypes);
    }
    return pooled ? ENVMAT_SELECT_POOLED : ENVMAT_SELECT_MIXED;
}

/* One place more than any limited choice looks at, so that its selector sees when it cuts. */
static int32_t first_open_room(const choice_list *all, double rcut) {
    const double expected = FIRST_DENSITY * 4.19 * rcut * rcut * rcut;
    int32_t room = (int32_t)MIN(MAX(expected, LEAST_OPEN_ROOM), MOST_FIRST_ROOM);
    for (int32_t k = 0; k < all->count; ++k) {
        const neighbor_choice *c = all->at[k];
        for (int32_t t = 0; t < all->ntypes && !takes_all(c); ++t)
            room = MAX((c->selection == ENVMAT_SELECT_BY_TYPE ? c->sel[t] : c->pool) + 1, room);
    }
    return room;
}

static int cover_choices(const choice_list *all, search_plan *search, envmat_error *error) {
    envmat_params *p = &search->params;
    p->selection = common_selection(all);
    for (int32_t k = 0; k < all->count; ++k) {
        const neighbor_choice *c = all->at[k];
        const bool own =
            c->selection == ENVMAT_SELECT_BY_TYPE || p->selection == ENVMAT_SELECT_POOLED;
        p->rcut = MAX(c->rcut, p->rcut);
        search->open |= takes_all(c);
        for (int32_t t = 0; t < all->ntypes; ++t)
            search->sel[t] = MAX(own ? c->sel[t] : c->pool, search->sel[t]);
    }
    for (int32_t t = 0; t < all->ntypes && search->open; ++t)
        search->sel[t] = t ? search->sel[0] : first_open_room(all, p->rcut);
    int64_t nnei = sum_of(search->sel, p->selection == ENVMAT_SELECT_MIXED ? 1 : all->ntypes);
    REQUIRE(nnei <= MOST_MODEL_SLOTS,
            "the parts and members need %lld slots between them, and the limit is %d; give the "
            "types that occur",
            (long long)nnei, MOST_MODEL_SLOTS);
    if (!nnei) nnei = search->sel[0] = 1; /* these types have no slots, but a search needs one */
    search->nnei = (int32_t)nnei;
    p->sel = search->sel;
    p->ntypes = all->ntypes;
    return ENVMAT_OK;
}

static bool takes_whole_row(const neighbor_choice *c, const search_plan *search) {
    bool whole =
        c->reach == search->params.rcut && !c->drops && MIN(c->pool, c->most) >= search->nnei;
    for (int32_t t = 0; t < search->params.ntypes; ++t)
        whole &= c->sel[t] >= search->sel[t];
    return whole;
}

static int find_selector(potential *p, const neighbor_choice *c, int32_t ntypes, int32_t *found,
                         envmat_error *error) {
    for (*found = 0; *found < p->nselectors; ++*found)
        if (chooses_alike(p->selectors[*found], c, ntypes)) return ENVMAT_OK;
    REQUIRE(p->nselectors < MOST_SELECTORS,
            "the members have more than %d different combinations of rcut and sel", MOST_SELECTORS);
    p->selectors[p->nselectors++] = c;
    return ENVMAT_OK;
}

int evm_plan_search(potential *p, search_plan *search, envmat_error *error) {
    choice_list all = {1, first_model(p)->ntypes, {first_model(p)->choices[0]}};
    search->params.rcut_smth = first_model(p)->rcut_smth;
    search->params.protection = first_model(p)->protection;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m) {
        search->params.protection = MIN(m->model->protection, search->params.protection);
        for (int k = m == p->members; k < MOST_CHOICES; ++k)
            if (m->model->choices[k]) all.at[all.count++] = m->model->choices[k];
    }
    TRY(cover_choices(&all, search, error));
    if (!search->open) memcpy(p->sel, search->sel, sizeof p->sel);
    for (member *m = p->members; m < p->members + p->nmembers; ++m)
        for (int k = 0; k < MOST_CHOICES; ++k) {
            const neighbor_choice *c = m->model->choices[k];
            m->selector_of[k] = WHOLE_ROW;
            if (c && !takes_whole_row(c, search))
                TRY(find_selector(p, c, all.ntypes, &m->selector_of[k], error));
        }
    return ENVMAT_OK;
}
