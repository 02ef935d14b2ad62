/* The one search that covers every choice of a potential, and the selectors that narrow it. */
#include "api/members.h"
#include "base/error.h"

typedef struct choice_list {
    int32_t count, ntypes;
    const neighbor_choice *at[MOST_MEMBERS * MOST_CHOICES];
} choice_list;

static bool chooses_alike(const neighbor_choice *a, const neighbor_choice *b, int32_t ntypes) {
    return a->rcut == b->rcut && a->reach == b->reach && a->pool == b->pool &&
           !memcmp(a->sel, b->sel, ntypes * sizeof *a->sel);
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

static int cover_choices(const choice_list *all, potential *p, envmat_params *search,
                         envmat_error *error) {
    search->selection = common_selection(all);
    for (int32_t k = 0; k < all->count; ++k) {
        const neighbor_choice *c = all->at[k];
        const bool own =
            c->selection == ENVMAT_SELECT_BY_TYPE || search->selection == ENVMAT_SELECT_POOLED;
        search->rcut = MAX(c->rcut, search->rcut);
        for (int32_t t = 0; t < all->ntypes; ++t)
            p->sel[t] = MAX(own ? c->sel[t] : c->pool, p->sel[t]);
    }
    int64_t nnei = sum_of(p->sel, search->selection == ENVMAT_SELECT_MIXED ? 1 : all->ntypes);
    REQUIRE(nnei <= MOST_MODEL_SLOTS,
            "the parts and members need %lld slots between them, and the limit is %d; give the "
            "types that occur",
            (long long)nnei, MOST_MODEL_SLOTS);
    if (!nnei) nnei = p->sel[0] = 1; /* these types have no slots, but a search needs one */
    p->nnei = (int32_t)nnei;
    search->sel = p->sel;
    search->ntypes = all->ntypes;
    return ENVMAT_OK;
}

static bool takes_whole_row(const neighbor_choice *c, const potential *p,
                            const envmat_params *search) {
    bool whole = c->reach == search->rcut && c->pool >= p->nnei;
    for (int32_t t = 0; t < search->ntypes; ++t)
        whole &= c->sel[t] >= p->sel[t];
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

int evm_plan_search(potential *p, envmat_params *search, envmat_error *error) {
    const model_part *first = &first_model(p)->parts[0];
    choice_list all = {1, first->ntypes, {&first->choice}};
    search->rcut_smth = first->rcut_smth;
    search->protection = first->protection;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        for (int k = m == p->members; k < MOST_CHOICES; ++k) {
            if (!choice_of(m->model, k)) continue;
            all.at[all.count++] = choice_of(m->model, k);
            double protection = k == PAIR_TABLE_CHOICE ? 0 : m->model->parts[k].protection;
            search->protection = MIN(protection, search->protection);
        }
    TRY(cover_choices(&all, p, search, error));
    for (member *m = p->members; m < p->members + p->nmembers; ++m)
        for (int k = 0; k < MOST_CHOICES; ++k) {
            const neighbor_choice *c = choice_of(m->model, k);
            m->selector_of[k] = WHOLE_ROW;
            if (c && !takes_whole_row(c, p, search))
                TRY(find_selector(p, c, all.ntypes, &m->selector_of[k], error));
        }
    return ENVMAT_OK;
}
