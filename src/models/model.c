/* What a model's arrays mean, and the model's life. */
#include "models/model.h"
#include "file/catalog.h"
#include "models/family.h"
#include "models/program.h"
#include "models/read_head.h"

#include <inttypes.h>

extern const family evm_deeppot_se, evm_dpa4c, evm_dpa3;

static const family *const families[ARCHITECTURE_COUNT] = {[ARCHITECTURE_DEEPPOT_SE] =
                                                               &evm_deeppot_se,
                                                           [ARCHITECTURE_DPA4C] = &evm_dpa4c,
                                                           [ARCHITECTURE_DPA3] = &evm_dpa3};

const family *evm_family_of(const envmat_model *model) {
    return families[model->architecture];
}

void evm_free_prepared(prepared_model *prepared) {
    if (prepared) evm_arena_free(prepared->blocks);
}

int evm_prepare_program(const envmat_model *m, int mode, int threads, prepared_model **made,
                        envmat_error *error) {
    (void)threads;
    arena memory = NULL;
    prepared_program *p;
    TAKE(p, &memory, 1);
    *p = (prepared_program){{mode == ENVMAT_MODE_MIXED, m->channels, 0, 0, memory}, m->program};
    *made = &p->base;
    return ENVMAT_OK;
}

/* A file that names no architecture has the first. */
static int read_architecture(catalog *c, int32_t *number, envmat_error *error) {
    const char *names[ARCHITECTURE_COUNT + 1] = {0};
    for (int k = 0; k < ARCHITECTURE_COUNT; ++k)
        names[k] = families[k]->architecture;
    *number = 0;
    if (!evm_find_array(c, "architecture")) return ENVMAT_OK;
    return evm_read_word(c, "architecture", names, number, error);
}

static int read_parameters(catalog *c, const char *word, parameter_set *set, envmat_error *error) {
    name_maker names = evm_names_from("%s", word);
    bool has_default = evm_find_array(c, evm_name(&names, "default"));
    if (!has_default && !evm_find_array(c, evm_name(&names, "scale")) &&
        !evm_find_array(c, evm_name(&names, "mean")))
        return ENVMAT_OK;
    const envmat_model_array *mean;
    TRY(evm_need_array(c, evm_name(&names, "mean"), &mean, error));
    EXPECT(mean->rank == 1 && mean->shape[0] <= MOST_PARAMETERS,
           "%s must have rank 1 and at most %d values", mean->name, MOST_PARAMETERS);
    set->count = (int32_t)mean->shape[0];
    extents shape = {1, {set->count}};
    TRY(evm_read_reals(c, mean->name, shape, &set->mean, error));
    TRY(evm_read_reals(c, evm_name(&names, "scale"), shape, &set->scale, error));
    if (!has_default) return ENVMAT_OK;
    return evm_read_reals(c, evm_name(&names, "default"), shape, &set->fallback, error);
}

int evm_set_state(electronic_state *state, const double charge_spin[2], int status,
                  envmat_error *error) {
    const int least[2] = {LEAST_CHARGE, 0},
              most[2] = {LEAST_CHARGE + CHARGES - 1, MULTIPLICITIES - 1};
    for (int k = 0; k < 2; ++k) {
        const double given = charge_spin[k];
        if (given >= least[k] && given <= most[k] && given == floor(given)) continue;
        return FAIL(error, status,
                    "the %s in charge_spin is %g; it must be a whole number from %d to %d",
                    k ? "multiplicity" : "charge", given, least[k], most[k]);
    }
    *state = (electronic_state){true, true, (int32_t)charge_spin[0], (int32_t)charge_spin[1]};
    return ENVMAT_OK;
}

static int read_default_state(catalog *c, envmat_model *m, envmat_error *error) {
    if (!m->state.taken || !evm_find_array(c, "charge_spin")) return ENVMAT_OK;
    const double *values;
    TRY(evm_read_reals(c, "charge_spin", (extents){1, {2}}, &values, error));
    return evm_set_state(&m->state, values, ENVMAT_ERROR_MODEL, error);
}

static int read_precision(catalog *c, envmat_model *m, envmat_error *error) {
    static const char *const precisions[] = {"float64", "float32", NULL};
    int32_t precision = 0;
    if (evm_find_array(c, "trained_precision"))
        TRY(evm_read_word(c, "trained_precision", precisions, &precision, error));
    m->trained_in_float32 = precision == 1;
    return ENVMAT_OK;
}

static int read_type_map(catalog *c, envmat_model *m, envmat_error *error) {
    m->type_map = "";
    if (evm_find_array(c, "type_map")) TRY(evm_read_text(c, "type_map", &m->type_map, error));
    if (!*m->type_map) return ENVMAT_OK;
    int32_t names = 1;
    for (const char *at = m->type_map; *at; ++at) {
        if (*at != ' ') continue;
        EXPECT(at != m->type_map && at[1] && at[1] != ' ',
               "type_map must have one space between names, and none around them");
        ++names;
    }
    EXPECT(names == m->ntypes, "type_map has %d names, but the model has %d types", names,
           m->ntypes);
    return ENVMAT_OK;
}

static int read_model(arena *memory, const envmat_model_array *arrays, int64_t count,
                      envmat_model **made, envmat_error *error) {
    catalog c;
    TRY(evm_open_catalog(&c, memory, arrays, count, error));
    int32_t number;
    TRY(read_architecture(&c, &number, error));
    char *room;
    TAKE(room, memory, (int64_t)families[number]->model_bytes);
    envmat_model *m = (envmat_model *)room;
    m->architecture = (architecture)number;
    TAKE(m->owners, memory, 1);
    TRY(read_precision(&c, m, error));
    TRY(read_parameters(&c, "fparam", &m->fparam, error));
    TRY(read_parameters(&c, "aparam", &m->aparam, error));
    TRY(evm_read_quantity(&c, &m->head, error));
    TRY(evm_family_of(m)->read(&c, m, error));
    TRY(evm_read_head(&c, m, error));
    TRY(read_default_state(&c, m, error));
    TRY(read_type_map(&c, m, error));
    TRY(evm_refuse_unknown(&c, error));
    m->arrays = c.arrays;
    m->narrays = count;
    *m->owners = 1;
    m->blocks = *memory;
    *made = m;
    return ENVMAT_OK;
}

int envmat_model_create(const envmat_model_array *arrays, int64_t count, envmat_model **model,
                        envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(model, "model is NULL");
    *model = NULL;
    REQUIRE(count >= 0, "count is %" PRId64 "; it must not be negative", count);
    REQUIRE(arrays || !count, "arrays is NULL");
    arena memory = NULL;
    int status = read_model(&memory, arrays, count, model, error);
    if (status != ENVMAT_OK) evm_arena_free(memory);
    return status;
}

int64_t envmat_model_arrays(const envmat_model *model, const envmat_model_array **arrays) {
    if (arrays) *arrays = model ? model->arrays : NULL;
    return model ? model->narrays : 0;
}

int32_t envmat_model_exchange_width(const envmat_model *model) {
    return model && model->program ? model->program->exchange_width : 0;
}

envmat_model *evm_share_model(const envmat_model *model) {
    envmat_model *shared = (envmat_model *)model;
    __atomic_fetch_add(shared->owners, 1, __ATOMIC_RELAXED);
    return shared;
}

void envmat_model_destroy(envmat_model *model) {
    while (model && __atomic_sub_fetch(model->owners, 1, __ATOMIC_ACQ_REL) == 0) {
        envmat_model *whole = model->whole;
        evm_arena_free(model->blocks);
        model = whole;
    }
}
