/* Gives each model of a potential the same types, in the same order. */
#include "api/members.h"

#include "base/error.h"

typedef struct type_list {
    int32_t count, numbers[MOST_MODEL_TYPES];
} type_list;

static int read_types(const envmat_potential_params *params, type_list *types,
                      envmat_error *error) {
    const int32_t all = params->model->ntypes;
    REQUIRE(params->types || !params->ntypes, "ntypes is %d, but types is NULL", params->ntypes);
    types->count = params->types ? params->ntypes : all;
    REQUIRE(types->count >= 1 && types->count <= all,
            "ntypes is %d; it must be from 1 to the model's %d", types->count, all);
    bool seen[MOST_MODEL_TYPES] = {0};
    for (int32_t t = 0; t < types->count; ++t) {
        int32_t number = types->numbers[t] = params->types ? params->types[t] : t;
        REQUIRE(number >= 0 && number < all, "types[%d] is %d, but the model has %d types", t,
                number, all);
        REQUIRE(!seen[number], "types has %d twice", number);
        seen[number] = true;
    }
    return ENVMAT_OK;
}

/* The number of the name that ends at a space or with its text, or -1. */
static int32_t find_name(const char *type_map, const char *name) {
    const size_t length = strcspn(name, " ");
    for (int32_t number = 0; *type_map; ++number) {
        const size_t own = strcspn(type_map, " ");
        if (own == length && !memcmp(type_map, name, length)) return number;
        type_map += own + (type_map[own] != '\0');
    }
    return -1;
}

/* Turns the first model's numbers into those of others[index]. */
static int match_types(const envmat_model *first, const envmat_model *other, int32_t index,
                       type_list *types, envmat_error *error) {
    const bool named = *first->type_map && *other->type_map;
    const char *name = first->type_map;
    for (int32_t t = 0; t < types->count; ++t) {
        int32_t *number = &types->numbers[t];
        if (!named) {
            REQUIRE(*number < other->ntypes, "member %d of the ensemble has no type %d", index + 1,
                    *number);
            continue;
        }
        const int length = (int)strcspn(name, " ");
        *number = find_name(other->type_map, name);
        REQUIRE(*number >= 0, "member %d of the ensemble has no type %.*s", index + 1, length,
                name);
        name += length + 1;
    }
    return ENVMAT_OK;
}

static int add_member(potential *p, const envmat_model *model, const type_list *types,
                      const double *charge_spin, envmat_error *error) {
    const bool conditioned = charge_spin && model->state.taken;
    REQUIRE(
        conditioned || model->state.known || !model->state.taken,
        "the model needs charge_spin, a total charge and a spin multiplicity, and has no default");
    bool same = types->count == model->ntypes && !conditioned;
    for (int32_t t = 0; t < types->count; ++t)
        same &= types->numbers[t] == t;
    envmat_model **own = &p->members[p->nmembers].model;
    if (same)
        *own = evm_share_model(model);
    else
        TRY(evm_narrow_model(model, types->numbers, types->count, own, error));
    ++p->nmembers;
    if (!conditioned) return ENVMAT_OK;
    return evm_set_state(&(*own)->state, charge_spin, ENVMAT_ERROR_PARAMETER, error);
}

int evm_gather_members(const envmat_potential_params *params, potential *p, envmat_error *error) {
    REQUIRE(params->nothers >= 0 && params->nothers < MOST_MEMBERS,
            "nothers is %d; an ensemble has from 1 to %d members", params->nothers, MOST_MEMBERS);
    REQUIRE(params->others || !params->nothers, "others is NULL");
    type_list types;
    TRY(read_types(params, &types, error));
    TRY(add_member(p, params->model, &types, params->charge_spin, error));
    const envmat_model *first = first_model(p);
    for (int32_t k = 0; k < params->nothers; ++k) {
        const envmat_model *other = params->others[k];
        REQUIRE(other, "others[%d] is NULL", k);
        REQUIRE(!first->head.width && !other->head.width,
                "member %d of the ensemble gives %s; only models of the energy form an ensemble",
                first->head.width ? 0 : k + 1,
                envmat_model_gives(first->head.width ? first : other));
        REQUIRE(other->fparam.count == first->fparam.count &&
                    other->aparam.count == first->aparam.count,
                "member %d of the ensemble takes %d fparam and %d aparam, but the first takes %d "
                "and %d",
                k + 1, other->fparam.count, other->aparam.count, first->fparam.count,
                first->aparam.count);
        type_list own = types;
        TRY(match_types(first, other, k, &own, error));
        TRY(add_member(p, other, &own, params->charge_spin, error));
    }
    REQUIRE(!params->charge_spin || takes_state(p), "the model takes no charge_spin");
    return ENVMAT_OK;
}
