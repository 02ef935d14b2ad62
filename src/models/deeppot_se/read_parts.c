#include "models/deeppot_se/read_parts.h"
#include "models/deeppot_se/embedding.h"
#include "models/deeppot_se/slot.h"
#include "models/folded_attention.h"
#include "models/read_choice.h"

#include "models/deeppot_se/read_networks.h"

static int read_switch(catalog *c, name_maker *names, model_part *p, envmat_error *error) {
    const double rcut = p->choice.rcut;
    TRY(evm_read_real(c, evm_name(names, "rcut_smth"), &p->rcut_smth, error));
    EXPECT(p->rcut_smth < rcut && p->rcut_smth >= -LARGEST_LENGTH,
           "%s is %g; it must be from -1e15 to below rcut, which is %g", names->name, p->rcut_smth,
           rcut);

    double width = p->switch_width = rcut - p->rcut_smth;
    if (evm_find_array(c, evm_name(names, "switch_width")))
        TRY(evm_read_real(c, names->name, &p->switch_width, error));
    EXPECT(fabs(p->switch_width - width) <= 1e-6 * width,
           "%s is %.9g; it must be within a millionth of rcut - rcut_smth, which is %.9g",
           names->name, p->switch_width, width);

    if (!evm_find_array(c, evm_name(names, "protection"))) return ENVMAT_OK;
    return evm_read_length(c, names->name, 0, &p->protection, error);
}

/* Reads davg or dstd, in either of its shapes. Columns that the part lacks get `filler`. */
static int read_statistic(catalog *c, const model_part *p, const char *name, double filler,
                          const double (**of_type)[4], envmat_error *error) {
    const envmat_model_array *array;
    TRY(evm_need_array(c, name, &array, error));
    const int32_t ncol = p->kind == PART_RADIAL ? 1 : 4, nnei = p->choice.nnei;
    const bool by_slot = array->rank == 3;
    const double *values;
    TRY(evm_read_reals(
        c, name, by_slot ? (extents){3, {p->ntypes, nnei, ncol}} : (extents){2, {p->ntypes, ncol}},
        &values, error));
    double(*rows)[4];
    TAKE(rows, c->memory, p->ntypes);
    *of_type = (const double(*)[4])rows;
    const int32_t row_items = by_slot ? ncol * nnei : ncol;
    for (int32_t t = 0; t < p->ntypes; ++t, values += row_items) {
        for (int a = 0; a < 4; ++a)
            rows[t][a] = a < ncol ? values[a] : filler;
        for (int32_t k = ncol; k < row_items; ++k)
            EXPECT(values[k] == values[k % ncol],
                   "%s differs between slots 0 and %d of type %d; it must depend on the centre's "
                   "type alone",
                   name, k / ncol, t);
    }
    return ENVMAT_OK;
}

static int read_statistics(catalog *c, name_maker *names, model_part *p, envmat_error *error) {
    TRY(read_statistic(c, p, evm_name(names, "davg"), 0, &p->davg, error));
    TRY(read_statistic(c, p, evm_name(names, "dstd"), 1, &p->dstd, error));
    for (int32_t t = 0; t < p->ntypes; ++t)
        for (int a = 0; a < 4; ++a) {
            EXPECT(isnormal(p->dstd[t][a]), "%s holds a zero, for type %d", names->name, t);
            EXPECT(p->kind != PART_ANGULAR || !a || p->davg[t][a] == 0,
                   "%s.davg must be 0 in its last three columns, for se_e3", names->prefix);
        }
    return ENVMAT_OK;
}

/* A section without an embedding adds nothing, so its slots are none of those that are alike. */
static int pool_slots(catalog *c, model_part *p, envmat_error *error) {
    const bool has_sections = p->choice.selection != ENVMAT_SELECT_MIXED && !takes_all(&p->choice);
    int32_t *slots;
    TAKE(slots, c->memory, p->ntypes);
    p->pooled_slots = slots;
    for (int32_t t = 0; t < p->ntypes; ++t) {
        slots[t] = p->choice.nnei;
        for (int32_t u = 0; u < p->ntypes && has_sections; ++u) {
            if (is_present(embedding_of(p, t, u))) continue;
            slots[t] -= p->choice.sel[u];
            ((pair_rule *)p->choice.rules)[t * p->ntypes + u] = PAIR_IGNORED;
        }
    }
    return ENVMAT_OK;
}

static int read_attention(catalog *c, const deeppot_model *m, const char *prefix, model_part *p,
                          envmat_error *error) {
    TRY(evm_read_attention(c, prefix, p->channels, p->gate_switch != GATE_CONSTANT, &p->attention,
                           &p->folded, error));
    if (!p->attention) return ENVMAT_OK;
    EXPECT(takes_all(&p->choice) || p->choice.selection == ENVMAT_SELECT_MIXED,
           "%s.selection must be mixed or all for attention layers", prefix);
    EXPECT(takes_all(&p->choice) || p->choice.nnei <= MOST_ATTENDED,
           "%s.sel adds up to %d; the limit for attention layers is %d", prefix, p->choice.nnei,
           MOST_ATTENDED);
    double *rows, *scratch;
    TAKE(rows, c->memory, p->ntypes * p->channels);
    TAKE(scratch, c->memory, p->channels + m->network_scratch);
    p->idle_rows = rows;
    for (int32_t t = 0; t < p->ntypes; ++t, rows += p->channels) {
        for (int32_t u = 0; u < p->ntypes; ++u) /* without a G, a neighbour only takes a slot */
            if (!is_present(embedding_of(p, t, u)) && rule_of(p, t, u) == PAIR_NORMAL)
                ((pair_rule *)p->choice.rules)[t * p->ntypes + u] = PAIR_MASKED;
        const embedding *e = embedding_of(p, t, p->ntypes);
        if (!is_present(e)) continue;
        evm_evaluate_embedding(p, e, (sloped){place_slot(p, t, NULL).em[0], 0}, (sloped){0}, rows,
                               scratch, scratch + p->channels);
        evm_pass_idle_row(p->attention, rows);
    }
    return ENVMAT_OK;
}

static int read_part(catalog *c, deeppot_model *m, name_maker *names, model_part *p,
                     envmat_error *error) {
    p->ntypes = m->base.ntypes;
    if (p->kind == PART_CONSTANT) {
        TRY(evm_read_extent(c, evm_name(names, "values"), 2, 1, MOST_CHANNELS, &p->channels,
                            error));
        return evm_read_reals(c, names->name, (extents){2, {p->ntypes, p->channels}}, &p->constants,
                              error);
    }
    TRY(evm_read_choice(c, names, p->ntypes, &p->choice, error));
    const int32_t nnei = p->choice.nnei;
    p->one_section = p->choice.selection == ENVMAT_SELECT_MIXED || takes_all(&p->choice);
    EXPECT(p->kind == PART_MATRIX || !p->one_section,
           "%s.selection can be mixed or all for se_e2_a only", names->prefix);
    EXPECT(p->kind != PART_ANGULAR || nnei <= MOST_ANGULAR_SLOTS,
           "%s.sel adds up to %d; the limit for se_e3 is %d", names->prefix, nnei,
           MOST_ANGULAR_SLOTS);
    TRY(read_switch(c, names, p, error));
    TRY(read_statistics(c, names, p, error));
    TRY(evm_read_embeddings(c, m, names, p, error));
    for (int32_t t = 0; t < p->ntypes && takes_all(&p->choice); ++t)
        EXPECT(!is_present(embedding_of(p, t, p->ntypes)),
               "%s.network must be -1 in its last column, since no slot is unused when all "
               "neighbours count",
               names->prefix);
    if (p->one_section) TRY(pool_slots(c, p, error));
    EXPECT(nnei * p->channels <= MOST_SLOT_CHANNELS,
           "%s.sel has %d slots of %d channels; the limit of their product is %d", names->prefix,
           nnei, p->channels, MOST_SLOT_CHANNELS);
    if (p->kind != PART_MATRIX) return ENVMAT_OK;
    const int32_t *axis;
    TRY(evm_read_integers(c, evm_name(names, "axis_neuron"), (extents){0}, 1, p->channels, &axis,
                          error));
    p->axis = *axis;
    return read_attention(c, m, names->prefix, p, error);
}

static int read_pair_table(catalog *c, int32_t ntypes, pair_table *t, envmat_error *error) {
    name_maker names = evm_names_from("pair_table");
    if (!evm_find_array(c, evm_name(&names, "coefficients"))) return ENVMAT_OK;
    TRY(evm_read_extent(c, names.name, 4, 2, MOST_TABLE_ROWS, &t->rows, error));
    TRY(evm_read_reals(c, names.name, (extents){4, {ntypes, ntypes, t->rows, 4}}, &t->coefficients,
                       error));
    TRY(evm_read_choice(c, &names, ntypes, &t->choice, error));
    TRY(evm_read_length(c, evm_name(&names, "start"), -LARGEST_LENGTH, &t->start, error));
    TRY(evm_read_length(c, evm_name(&names, "step"), SMALLEST_RCUT, &t->step, error));
    TRY(evm_read_length(c, evm_name(&names, "alpha"), SMALLEST_RCUT, &t->alpha, error));
    TRY(evm_read_length(c, evm_name(&names, "inner"), -LARGEST_LENGTH, &t->inner, error));
    TRY(evm_read_length(c, evm_name(&names, "outer"), -LARGEST_LENGTH, &t->outer, error));
    EXPECT(t->outer - t->inner >= SMALLEST_RCUT, "pair_table.outer must be above pair_table.inner");
    TRY(evm_read_optional_reals(c, evm_name(&names, "bias"), ntypes, 0, &t->bias, error));
    if (evm_find_array(c, evm_name(&names, "least_sum")))
        TRY(evm_read_length(c, names.name, 0, &t->least_sum, error));
    int32_t shared;
    TRY(evm_read_optional_integer(c, evm_name(&names, "shared_virial"), 0, 1, 0, &shared, error));
    t->shared_virial = shared;
    return ENVMAT_OK;
}

int evm_read_parts(catalog *c, deeppot_model *m, envmat_error *error) {
    static const char *const kinds[] = {[PART_MATRIX] = "se_e2_a",
                                        [PART_RADIAL] = "se_e2_r",
                                        [PART_ANGULAR] = "se_e3",
                                        [PART_CONSTANT] = "constant",
                                        NULL};
    for (;; ++m->nparts) {
        name_maker names = evm_names_from("descriptor.%d", m->nparts);
        if (!evm_find_array(c, evm_name(&names, "kind")) && m->nparts) break;
        EXPECT(m->nparts < MOST_PARTS, "%s is past the limit of %d parts", names.name, MOST_PARTS);
        int32_t kind;
        TRY(evm_read_word(c, names.name, kinds, &kind, error));
        if (!m->nparts) {
            EXPECT(kind != PART_CONSTANT, "%s must not be constant", names.name);
            TRY(evm_read_extent(c, evm_name(&names, "sel"), 1, 0, MOST_MODEL_TYPES, &m->base.ntypes,
                                error));
        }
        model_part *p = &m->parts[m->nparts];
        p->kind = (part_kind)kind;
        p->first_input = m->base.ndescriptor;
        TRY(read_part(c, m, &names, p, error));
        m->base.ndescriptor += part_width(p);
    }
    TRY(read_pair_table(c, m->base.ntypes, &m->pair_table, error));
    return ENVMAT_OK;
}
