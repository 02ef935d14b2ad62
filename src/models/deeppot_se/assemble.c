#include "models/deeppot_se/assemble.h"

#include "models/deeppot_se/fold_head.h"
#include "tabulate/tiers.h"

const network *evm_fitting_shape(const deeppot_model *m) {
    for (int32_t t = 0; t < m->base.ntypes; ++t)
        if (m->fitting[t]) return m->fitting[t];
    return NULL;
}

/* A null `from` gives zeros. */
static int keep(arena *memory, const double *from, int64_t count, const double **to,
                envmat_error *error) {
    double *copy;
    TAKE(copy, memory, count);
    if (from) memcpy(copy, from, count * sizeof *from);
    *to = copy;
    return ENVMAT_OK;
}

static int place_spline(const tabulated_part *part, const tiered_basis *basis,
                        const fitted_spline *fit, section_terms terms, arena *memory,
                        arena *scratch, spline *table, envmat_error *error) {
    const int32_t count = fit->count * part->channels;
    *table = (spline){fit->count, terms.slots, terms.rule, NULL, NULL};
    TRY(keep(memory, fit->knots, fit->count + SPLINE_ORDER, &table->knots, error));
    double *to;
    TAKE(to, memory, count);
    table->coefficients = to;
    if (part->reduced)
        TRY(evm_reduce_spline(basis, fit, scratch, to, error));
    else
        add_scaled(to, 1, fit->coefficients, count);
    for (int32_t k = 0; k < count; ++k)
        to[k] /= terms.divisor;
    return ENVMAT_OK;
}

int evm_assemble_tables(const tabulated_part *part, int32_t type, const fitted_spline *fits,
                        const section_terms *terms, const ranked_basis *ranked, arena *memory,
                        arena *scratch, type_tables *made, envmat_error *error) {
    const model_part *p = part->trained;
    for (int a = 0; a < 4 && p->kind == PART_MATRIX; ++a) {
        made->scale[a] = 1 / p->dstd[type][a];
        made->offset[a] = -p->davg[type][a] / p->dstd[type][a];
    }
    if (p->kind == PART_RADIAL) made->offset[LINEAR_COLUMN] = 1;
    if (p->kind == PART_ANGULAR) made->scale[LINEAR_COLUMN] = 1;

    double *basis;
    TAKE(basis, memory, part->channels * p->channels);
    made->basis = basis;
    tiered_basis tiered = {
        .ranked = ranked, .channels = part->channels, .whole = p->channels, .axis = p->axis};
    if (part->reduced) {
        TRY(evm_tier_basis(&tiered, scratch, error));
        evm_write_basis(&tiered, basis);
    } else {
        for (int32_t c = 0; c < p->channels; ++c)
            basis[c * p->channels + c] = 1;
    }
    spline *splines;
    TAKE(splines, memory, count_sections(p));
    made->splines = splines;
    for (int32_t section = 0; section < count_sections(p); ++section)
        TRY(place_spline(part, &tiered, &fits[section], terms[section], memory, scratch,
                         &splines[section], error));
    if (!p->attention) return ENVMAT_OK;
    return evm_tabulate_first_attention(p->folded, splines, p->ntypes, memory, scratch,
                                        &made->first, error);
}

void evm_find_onsets(const tabulated_part *part, double *onsets) {
    const model_part *p = part->trained;
    const bool tiered = part->reduced && p->kind == PART_MATRIX;
    for (int32_t c = 0; c < part->channels; ++c)
        onsets[c] = tiered && c >= p->axis ? LARGEST_S : -1;
    for (int32_t k = 0; tiered && k < p->ntypes * count_sections(p); ++k) {
        const spline *s = &part->types[k / count_sections(p)].splines[k % count_sections(p)];
        for (int32_t b = 0; b < s->count; ++b)
            for (int32_t c = 0; c < part->channels; ++c)
                if (s->coefficients[b * part->channels + c] != 0)
                    onsets[c] = MIN(onsets[c], b < SPLINE_ORDER ? -1 : s->knots[b]);
    }
    for (int32_t c = part->channels - 1; c > 0; --c)
        onsets[c - 1] = MIN(onsets[c - 1], onsets[c]);
}

typedef struct assembly {
    const tabulated *tables;
    int32_t type;
    bool real; /* the type has a network */
    arena *memory, *scratch;
} assembly;

/* Gives the weights with which the first fitting layer takes the reduced D. `folded` starts as
 * zeros. D[c][j] is the sum of basis[k][c] reduced[k][l] basis[l][j] over k, and over l below axis.
 */
static int fold_basis(const model_part *p, const double *basis, int32_t channels,
                      const layer *first, double *folded, arena *scratch, envmat_error *error) {
    int64_t width = first->outputs, block = MAX(p->axis, 1) * width;
    const double *weight = first->weight + p->first_input * width;
    double *mixed; /* [j][output], for one k */
    TAKE(mixed, scratch, block);
    for (int32_t k = 0; k < channels; ++k) {
        memset(mixed, 0, block * sizeof *mixed);
        evm_add_product(p->axis ? mixed : folded + k * block, basis + k * p->channels, weight,
                        p->channels, block, false);
        for (int32_t l = 0; l < p->axis; ++l)
            evm_add_product(folded + k * block + l * width, basis + l * p->channels, mixed, p->axis,
                            width, false);
    }
    return ENVMAT_OK;
}

static int fold_bases(const assembly *a, const layer *from, layer *to, envmat_error *error) {
    const deeppot_model *m = a->tables->model;
    const int64_t width = from->outputs;
    double *folded;
    TAKE(folded, a->memory, to->inputs * width);
    to->weight = folded;
    for (const tabulated_part *part = a->tables->parts; part < a->tables->parts + m->nparts;
         ++part) {
        double *own = folded + part->first_input * width;
        if (part->reduced)
            TRY(fold_basis(part->trained, part->types[a->type].basis, part->channels, from, own,
                           a->scratch, error));
        else
            add_scaled(own, 1, from->weight + part->trained->first_input * width,
                       part->width * width);
    }
    add_scaled(folded + a->tables->ndescriptor * width, 1,
               from->weight + m->base.ndescriptor * width,
               (m->base.fparam.count + m->base.aparam.count) * width);
    return ENVMAT_OK;
}

static int place_layer(const assembly *a, const layer *from, bool first, layer *to,
                       envmat_error *error) {
    const deeppot_model *m = a->tables->model;
    *to = *from;
    if (first) to->inputs = a->tables->ndescriptor + m->base.fparam.count + m->base.aparam.count;
    TRY(keep(a->memory, a->real ? from->bias : NULL, to->outputs, &to->bias, error));
    TRY(keep(a->memory, a->real ? from->timestep : NULL, to->outputs, &to->timestep, error));
    if (a->real && first) return fold_bases(a, from, to, error);
    return keep(a->memory, a->real ? from->weight : NULL, (int64_t)to->inputs * to->outputs,
                &to->weight, error);
}

int evm_assemble_fitting(const tabulated *tables, int32_t type, arena *memory, arena *scratch,
                         tabulated_fitting *made, envmat_error *error) {
    static const double zero = 0, one = 1;
    static const layer lone_layer = {.outputs = 1, .bias = &zero};
    static const network no_network = {1, &lone_layer};
    const deeppot_model *m = tables->model;
    const assembly a = {tables, type, m->fitting[type] != NULL, memory, scratch};
    const network *net = a.real ? m->fitting[type] : evm_fitting_shape(m);
    if (!net) net = &no_network;
    made->has_network = a.real;

    /* A network that has only its last layer runs that as a hidden one, without the bias. */
    const layer *last = &net->layers[net->nlayers - 1];
    bool lone = net->nlayers == 1;
    layer unbiased = *last, *layers;
    unbiased.bias = &zero;
    made->hidden.nlayers = lone ? 1 : net->nlayers - 1;
    TAKE(layers, memory, made->hidden.nlayers);
    made->hidden.layers = layers;
    for (int32_t k = 0; k < made->hidden.nlayers; ++k)
        TRY(place_layer(&a, lone ? &unbiased : &net->layers[k], k == 0, &layers[k], error));
    if (m->base.head.width)
        return a.real ? evm_fold_head(tables, type, last, memory, scratch, &made->head, error)
                      : ENVMAT_OK;
    made->bias = m->energy_bias[type] + (a.real ? last->bias[0] : 0);
    const double *readout = lone ? &one : last->weight;
    return keep(memory, a.real ? readout : NULL, lone ? 1 : last->inputs, &made->readout, error);
}

/* The numbers belong to tables that are still being made, so they may be changed. */
static int narrow_in_place(const double *values, int64_t count, envmat_error *error) {
    for (int64_t k = 0; k < count; ++k)
        if (!(fabs(values[k]) <= FLT_MAX))
            return FAIL(error, ENVMAT_ERROR_MODEL,
                        "the model has numbers that are too large for float32");
    narrow_all((double *)values, count, true);
    return ENVMAT_OK;
}

int evm_narrow_tables(tabulated *tables, envmat_error *error) {
    const deeppot_model *m = tables->model;
    for (int32_t t = 0; t < m->base.ntypes; ++t) {
        for (const tabulated_part *part = tables->parts; part < tables->parts + m->nparts; ++part)
            for (int32_t section = 0; section < count_sections(part->trained); ++section) {
                const spline *s = &part->types[t].splines[section];
                TRY(narrow_in_place(s->knots, s->count + SPLINE_ORDER, error));
                TRY(narrow_in_place(s->coefficients, s->count * part->channels, error));
            }
        const tabulated_fitting *fitting = &tables->fittings[t];
        const layer *last = &fitting->hidden.layers[fitting->hidden.nlayers - 1];
        for (const layer *l = fitting->hidden.layers; l <= last; ++l) {
            TRY(narrow_in_place(l->weight, (int64_t)l->inputs * l->outputs, error));
            TRY(narrow_in_place(l->bias, l->outputs, error));
            TRY(narrow_in_place(l->timestep, l->outputs, error));
        }
        const layer *h = &fitting->head;
        TRY(narrow_in_place(fitting->readout, fitting->readout ? last->outputs : 0, error));
        TRY(narrow_in_place(h->weight, (int64_t)h->inputs * h->outputs, error));
        TRY(narrow_in_place(h->bias, h->outputs, error));
    }
    return ENVMAT_OK;
}
