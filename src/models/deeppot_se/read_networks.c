#include "models/deeppot_se/read_networks.h"
#include "models/read_network.h"

/* Leaves `e` empty if there is no such embedding. The first sets the part's channels. */
static int read_embedding(catalog *c, deeppot_model *m, model_part *p, name_maker names,
                          embedding *e, envmat_error *error) {
    int32_t inputs = 1 + p->nneighbor_inputs + p->ncentre_inputs, channels = 0;
    TRY(evm_read_network(c, names.prefix, inputs, MOST_CHANNELS, &e->net, &m->network_scratch,
                         error));
    if (e->net) channels = e->net->layers[e->net->nlayers - 1].outputs;
    if (evm_find_array(c, evm_name(&names, "table"))) {
        EXPECT(!e->net && inputs == 1, "%s cannot go with layers or type embeddings", names.name);
        TRY(evm_read_table(c, &names, &e->table, &channels, error));
    }
    if (!p->channels) p->channels = channels;
    EXPECT(!channels || channels == p->channels,
           "%s has %d outputs, but the first embedding ends with %d", names.prefix, channels,
           p->channels);
    return ENVMAT_OK;
}

static int read_type_inputs(catalog *c, const model_part *p, const char *name, int32_t rows,
                            int32_t *count, const double **values, envmat_error *error) {
    if (p->kind != PART_MATRIX || !evm_find_array(c, name)) return ENVMAT_OK;
    TRY(evm_read_extent(c, name, 2, 1, MOST_TYPE_INPUTS, count, error));
    return evm_read_reals(c, name, (extents){2, {rows, *count}}, values, error);
}

static int read_gates(catalog *c, name_maker *names, model_part *p, int32_t columns,
                      embedding *embeddings, envmat_error *error) {
    if (p->kind != PART_MATRIX) return ENVMAT_OK;
    const envmat_model_array *array = evm_find_array(c, evm_name(names, "gate"));
    int32_t smooth = 0;
    if (array || evm_find_array(c, evm_name(names, "attention.0.weight")))
        TRY(evm_read_optional_integer(c, evm_name(names, "smooth_gate"), 0, GATE_CUBIC, 0, &smooth,
                                      error));
    p->gate_switch = (gate_switch)smooth;
    if (!array) return ENVMAT_OK;
    bool by_centre = array->rank == 3;
    const double *gates;
    TRY(evm_read_reals(c, array->name,
                       by_centre ? (extents){3, {p->ntypes, columns, p->channels}}
                                 : (extents){2, {columns, p->channels}},
                       &gates, error));
    for (int32_t t = 0; t < p->ntypes; ++t)
        for (int32_t u = 0; u < columns; ++u)
            embeddings[t * (p->ntypes + 1) + u].gate =
                gates + (int64_t)(by_centre * t * columns + u) * p->channels;
    return ENVMAT_OK;
}

int evm_read_embeddings(catalog *c, deeppot_model *m, name_maker *names, model_part *p,
                        envmat_error *error) {
    const envmat_model_array *choices = evm_find_array(c, evm_name(names, "network"));
    p->one_section |= p->kind == PART_MATRIX && choices && choices->rank == 2 &&
                      choices->shape[1] == p->ntypes + 1;
    const int32_t ntypes = p->ntypes, columns = ntypes + p->one_section, *numbers;
    const double *of_neighbors = NULL, *of_centres = NULL;
    TRY(read_type_inputs(c, p, evm_name(names, "neighbor_inputs"), columns, &p->nneighbor_inputs,
                         &of_neighbors, error));
    TRY(read_type_inputs(c, p, evm_name(names, "centre_inputs"), ntypes, &p->ncentre_inputs,
                         &of_centres, error));
    TRY(evm_read_integers(c, evm_name(names, "network"), (extents){2, {ntypes, columns}}, -1,
                          ntypes * columns - 1, &numbers, error));
    embedding *stored, *embeddings;
    TAKE(stored, c->memory, ntypes * columns);
    TAKE(embeddings, c->memory, ntypes * (ntypes + 1));
    p->embeddings = embeddings;
    for (int32_t n = 0; n < ntypes * columns; ++n)
        TRY(read_embedding(c, m, p, evm_names_from("%s.embedding.%d", names->prefix, n), &stored[n],
                           error));
    EXPECT(p->channels, "%s.embedding.0.0.weight is missing", names->prefix);

    for (int32_t t = 0; t < ntypes; ++t)
        for (int32_t u = 0; u < columns; ++u) {
            int32_t number = numbers[t * columns + u];
            if (p->kind == PART_ANGULAR && u < t) {
                EXPECT(number < 0, "%s must be -1 below the diagonal", names->name);
                number = numbers[u * columns + t];
            }
            if (number < 0) continue;
            EXPECT(is_present(&stored[number]),
                   "%s.embedding.%d.0.weight is missing, though %s names that network",
                   names->prefix, number, names->name);
            embedding *e = &embeddings[t * (ntypes + 1) + u];
            *e = stored[number];
            if (of_neighbors) e->neighbor_inputs = of_neighbors + u * p->nneighbor_inputs;
            if (of_centres) e->centre_inputs = of_centres + t * p->ncentre_inputs;
        }
    return read_gates(c, names, p, columns, embeddings, error);
}

static int check_fitting(const char *name, const network *net, const network *first,
                         envmat_error *error) {
    EXPECT(net->nlayers == first->nlayers, "%s has %d layers, but the first network has %d", name,
           net->nlayers, first->nlayers);
    for (int32_t k = 0; k < net->nlayers; ++k) {
        const layer *a = &net->layers[k], *b = &first->layers[k];
        EXPECT(a->outputs == b->outputs && a->skip == b->skip && a->activation == b->activation &&
                   a->threshold == b->threshold,
               "%s.%d differs from the first network's layer in width, skip or activation", name,
               k);
    }
    return ENVMAT_OK;
}

int evm_read_fittings(catalog *c, deeppot_model *m, envmat_error *error) {
    const int32_t *numbers;
    TRY(evm_read_integers(c, "fitting.network", (extents){1, {m->base.ntypes}}, -1,
                          m->base.ntypes - 1, &numbers, error));
    const network **stored, **of_type, *first = NULL;
    TAKE(stored, c->memory, m->base.ntypes);
    TAKE(of_type, c->memory, m->base.ntypes);
    m->fitting = of_type;
    for (int32_t n = 0; n < m->base.ntypes; ++n) {
        name_maker names = evm_names_from("fitting.%d", n);
        TRY(evm_read_fitting(c, names.prefix, &m->base, m->nvectors, &stored[n],
                             &m->network_scratch, error));
        if (!first) first = stored[n];
        if (stored[n]) TRY(check_fitting(names.prefix, stored[n], first, error));
    }
    for (int32_t t = 0; t < m->base.ntypes; ++t) {
        if (numbers[t] < 0) continue;
        of_type[t] = stored[numbers[t]];
        EXPECT(of_type[t],
               "fitting.%d.0.weight is missing, though fitting.network names that network",
               numbers[t]);
    }
    return ENVMAT_OK;
}
