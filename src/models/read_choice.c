#include "models/read_choice.h"

int evm_read_length(catalog *c, const char *name, double least, double *value,
                    envmat_error *error) {
    TRY(evm_read_real(c, name, value, error));
    EXPECT(*value >= least && *value <= LARGEST_LENGTH, "%s is %g; it must be between %g and 1e15",
           name, *value, least);
    return ENVMAT_OK;
}

static int give_each_type_all(catalog *c, int32_t ntypes, neighbor_choice *choice,
                              envmat_error *error) {
    int32_t *all;
    TAKE(all, c->memory, ntypes);
    for (int32_t t = 0; t < ntypes; ++t)
        all[t] = choice->most;
    choice->sel = all;
    return ENVMAT_OK;
}

static int read_slots(catalog *c, name_maker *names, int32_t ntypes, neighbor_choice *choice,
                      envmat_error *error) {
    static const char *const selections[] = {[ENVMAT_SELECT_BY_TYPE] = "by_type",
                                             [ENVMAT_SELECT_POOLED] = "pooled",
                                             [ENVMAT_SELECT_MIXED] = "mixed",
                                             [SELECT_ALL] = "all",
                                             NULL};
    TRY(evm_read_integers(c, evm_name(names, "sel"), (extents){1, {ntypes}}, 0, MOST_MODEL_SLOTS,
                          &choice->sel, error));
    for (int32_t t = 0; t < ntypes; ++t)
        choice->nnei += choice->sel[t];
    EXPECT(choice->nnei >= 1 && choice->nnei <= MOST_MODEL_SLOTS,
           "%s adds up to %d; the limits are 1 and %d", names->name, choice->nnei,
           MOST_MODEL_SLOTS);
    TRY(evm_read_word(c, evm_name(names, "selection"), selections, &choice->selection, error));
    choice->pool = choice->most = INT32_MAX;
    if (choice->selection == ENVMAT_SELECT_BY_TYPE) return ENVMAT_OK;
    const bool mixed = choice->selection == ENVMAT_SELECT_MIXED;
    if (mixed) choice->most = choice->nnei;
    if (!takes_all(choice))
        TRY(evm_read_optional_integer(c, evm_name(names, "pool"), mixed ? choice->nnei : 1,
                                      MOST_MODEL_SLOTS, choice->nnei, &choice->pool, error));
    if (choice->selection == ENVMAT_SELECT_POOLED) return ENVMAT_OK;
    return give_each_type_all(c, ntypes, choice, error);
}

int evm_read_choice(catalog *c, name_maker *names, int32_t ntypes, neighbor_choice *choice,
                    envmat_error *error) {
    TRY(read_slots(c, names, ntypes, choice, error));
    TRY(evm_read_length(c, evm_name(names, "rcut"), SMALLEST_RCUT, &choice->rcut, error));
    choice->reach = choice->rcut;
    if (evm_find_array(c, evm_name(names, "reach")))
        TRY(evm_read_length(c, names->name, choice->rcut, &choice->reach, error));
    return evm_read_rules(c, evm_name(names, "pair_rule"), ntypes,
                          choice->selection == ENVMAT_SELECT_MIXED ? PAIR_DROPPED : PAIR_IGNORED,
                          choice, error);
}

int evm_choose_all(catalog *c, int32_t ntypes, double rcut, neighbor_choice *choice,
                   envmat_error *error) {
    *choice = (neighbor_choice){rcut, rcut, SELECT_ALL, INT32_MAX, INT32_MAX, 1, false, NULL, NULL};
    return give_each_type_all(c, ntypes, choice, error);
}

int evm_read_rules(catalog *c, const char *name, int32_t ntypes, pair_rule last,
                   neighbor_choice *choice, envmat_error *error) {
    pair_rule *rules;
    TAKE(rules, c->memory, ntypes * ntypes);
    choice->rules = rules;
    if (!evm_find_array(c, name)) return ENVMAT_OK;
    const int32_t *numbers;
    TRY(evm_read_integers(c, name, (extents){2, {ntypes, ntypes}}, PAIR_NORMAL, last, &numbers,
                          error));
    for (int32_t k = 0; k < ntypes * ntypes; ++k) {
        rules[k] = (pair_rule)numbers[k];
        choice->drops |= rules[k] == PAIR_DROPPED;
    }
    return ENVMAT_OK;
}
