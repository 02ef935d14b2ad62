#include "models/deeppot_se/direct.h"
#include "models/deeppot_se/descriptor.h"

#include "models/deeppot_se/embedding.h"

direct_scratch evm_lay_out_direct(const deeppot_model *m, int32_t most, void *base) {
    int64_t inputs = m->base.ndescriptor + m->base.fparam.count + m->base.aparam.count;
    carver from = {base, 0};
    direct_scratch s = {0};
    for (int k = 0; k < m->nparts; ++k) {
        const model_part *p = &m->parts[k];
        s.parts[k].G = CARVE(&from, double, (most + (int64_t)1) * p->channels);
        s.parts[k].dG = CARVE(&from, double, (most + (int64_t)1) * p->channels);
        s.parts[k].A = CARVE(&from, double, 4 * p->channels);
        s.parts[k].by_A = CARVE(&from, double, 4 * p->channels);
        s.parts[k].tape = CARVE(
            &from, char, (int64_t)evm_attended_tape_bytes(p, evm_host_attention(false), most));
    }
    s.attended = evm_carve_attended_room(&from, m, evm_host_attention(false), most);
    s.input = CARVE(&from, double, inputs);
    s.by_input = CARVE(&from, double, inputs);
    s.network = CARVE(&from, double, m->network_scratch);
    s.vectors = carve(&from, m->nvectors, sizeof *s.vectors);
    s.by_vectors = carve(&from, m->nvectors, sizeof *s.vectors);
    s.bytes = from.used;
    return s;
}

/* One part's work on a centre. */
typedef struct part_run {
    const model_part *part;
    int number;
    int32_t type, count;
    model_neighbor *neighbors;
    direct_part own;
    double *network;
    attended_centre attended;
} part_run;

static bool has_slopes(const part_run *run, const model_neighbor *n) {
    return is_chosen(n, run->number) && rule_of(run->part, run->type, n->type) == PAIR_NORMAL;
}

static void add_term(const part_run *run, const slot_geometry *g, double copies, const double *G) {
    const model_part *p = run->part;
    for (int a = 0; a < 4; ++a)
        add_scaled(run->own.A + a * p->channels, copies * factor_of(p, g, a) / divisor_of(p, 0, 0),
                   G, p->channels);
}

/* Adds `copies` equal slots to A, and leaves their embedding in the scratch's `row`. */
static void add_slots(const part_run *run, int32_t section, const slot_geometry *g, int32_t copies,
                      int32_t row) {
    const model_part *p = run->part;
    const embedding *e = embedding_of(p, run->type, section);
    if (!is_present(e) || !copies) return;
    double *G = run->own.G + row * p->channels, *dG = run->own.dG + row * p->channels;
    evm_evaluate_embedding(p, e, (sloped){g->em[0], 1 / p->dstd[run->type][0]}, g->sw, G, dG,
                           run->network);
    add_term(run, g, copies, G);
}

static void sum_slots(const part_run *run) {
    const model_part *p = run->part;
    const slot_geometry masked = {0}, unused = place_slot(p, run->type, NULL);
    int32_t taken[MOST_MODEL_TYPES] = {0}, all = 0, row = 0, spare = run->count;
    for (const model_neighbor *n = run->neighbors; n < run->neighbors + run->count; ++n) {
        if (!is_chosen(n, run->number) || rule_of(p, run->type, n->type) == PAIR_IGNORED) continue;
        ++taken[n->type];
        ++all;
        const slot_geometry g = has_slopes(run, n) ? place_slot(p, run->type, n->d) : masked;
        add_slots(run, n->type, &g, 1, has_slopes(run, n) ? row++ : spare);
    }
    if (p->one_section) add_slots(run, p->ntypes, &unused, p->pooled_slots[run->type] - all, spare);
    for (int32_t u = 0; u < p->ntypes && !p->one_section; ++u)
        add_slots(run, u, &unused, p->choice.sel[u] - taken[u], spare);
    if (p->constants) add_term(run, &unused, 1, p->constants + run->type * p->channels);
}

static void derive_slots(const part_run *run) {
    const model_part *p = run->part;
    int32_t row = -1, channels = p->channels;
    for (model_neighbor *n = run->neighbors; n < run->neighbors + run->count; ++n) {
        row += has_slopes(run, n);
        if (!has_slopes(run, n) || !is_present(embedding_of(p, run->type, n->type))) continue;
        slot_geometry g = place_slot(p, run->type, n->d);
        double by_em[4] = {0}, by_s = 0, divisor = divisor_of(p, 0, 0);
        for (int a = 0; a < 4; ++a) {
            const double *by_A = run->own.by_A + a * channels;
            if (p->kind == PART_MATRIX)
                by_em[a] = dot_product(by_A, run->own.G + row * channels, channels) / divisor;
            by_s += factor_of(p, &g, a) *
                    dot_product(by_A, run->own.dG + row * channels, channels) / divisor;
        }
        pull_back(p, run->type, &g, by_em, by_s, n);
    }
}

/* Adds every two slots to A or, with `derive`, to the gradients. */
static void visit_angles(const part_run *run, bool derive) {
    const model_part *p = run->part;
    const int32_t channels = p->channels;
    double *G = run->own.G, *dG = run->own.dG, *D = run->own.A + LINEAR_COLUMN * channels;
    const double *by_D = run->own.by_A + LINEAR_COLUMN * channels;
    for (model_neighbor *j = run->neighbors; j < run->neighbors + run->count; ++j) {
        if (!has_slopes(run, j)) continue;
        const slot_geometry first = place_slot(p, run->type, j->d);
        for (model_neighbor *k = run->neighbors; k <= j; ++k) {
            const embedding *e = embedding_of(p, j->type, k->type);
            if (!has_slopes(run, k) || !is_present(e)) continue;
            const slot_geometry second = place_slot(p, run->type, k->d);
            double x = dot_product(first.em + 1, second.em + 1, 3);
            /* Within a section, two slots come in both orders. */
            double weight =
                (j != k && j->type == k->type ? 2 : 1) / divisor_of(p, j->type, k->type);
            evm_evaluate_embedding(p, e, (sloped){x, 1}, (sloped){0}, G, dG, run->network);
            if (!derive) {
                add_scaled(D, weight * x, G, channels);
                continue;
            }
            double by_x =
                weight * (dot_product(by_D, G, channels) + x * dot_product(by_D, dG, channels));
            double by_first[4] = {0}, by_second[4] = {0};
            add_scaled(by_first + 1, by_x, second.em + 1, 3);
            add_scaled(by_second + 1, by_x, first.em + 1, 3);
            pull_back(p, run->type, &first, by_first, 0, j);
            pull_back(p, run->type, &second, by_second, 0, k);
        }
    }
}

double evm_direct_fit(const deeppot_model *model, const network *net, int32_t type,
                      centre_arrays arrays, const direct_scratch *s) {
    const head *h = &model->base.head;
    const head_run run = {h,          h->form,       type,           model->nvectors,
                          s->vectors, s->by_vectors, arrays.weights, arrays.values};
    return evm_fit_head(&run, net, s->input, s->by_input, false, s->network);
}

double evm_direct_energy(const deeppot_model *model, int32_t type, model_neighbor *neighbors,
                         int32_t count, centre_arrays arrays, void *scratch) {
    const direct_scratch s = evm_lay_out_direct(model, count, scratch);
    double(*vectors)[3] = s.vectors, (*by_vectors)[3] = s.by_vectors;
    part_run runs[MOST_PARTS];
    const part_run *end = runs + model->nparts;
    for (int k = 0; k < model->nparts; ++k) {
        const model_part *p = &model->parts[k];
        runs[k] = (part_run){p,
                             k,
                             type,
                             count,
                             neighbors,
                             s.parts[k],
                             s.network,
                             {model, k, evm_host_attention(false), NULL, type, count, neighbors,
                              s.parts[k].tape, s.attended}};
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each part was laid out
        memset(s.parts[k].A, 0, sizeof(double) * 4 * p->channels);
        if (p->kind == PART_CONSTANT)
            fill_constant(p, type, s.parts[k].A);
        else if (p->kind == PART_ANGULAR)
            visit_angles(&runs[k], false);
        else if (p->attention)
            evm_attend(&runs[k].attended, s.parts[k].A);
        else
            sum_slots(&runs[k]);
        form_descriptor(s.parts[k].A, p->channels, p->axis, s.input + p->first_input);
        if (gives_vectors(model, k)) vectors = take_vectors(s.parts[k].A, p->channels, vectors);
    }
    if (arrays.descriptor)
        memcpy(arrays.descriptor, s.input, model->base.ndescriptor * sizeof *s.input);
    for (int32_t k = 0; k < count; ++k)
        memset(neighbors[k].gradient, 0, sizeof neighbors[k].gradient);
    if (!model->fitting[type]) return model->energy_bias[type];

    normalize_parameters(model, arrays.fparam, arrays.aparam, s.input + model->base.ndescriptor);
    const double energy = evm_direct_fit(model, model->fitting[type], type, arrays, &s);
    for (const part_run *run = runs; run < end; ++run) {
        const model_part *p = run->part;
        unform_descriptor(run->own.A, p->channels, p->axis, s.by_input + p->first_input,
                          run->own.by_A);
        if (gives_vectors(model, run->number))
            by_vectors = return_vectors(by_vectors, p->channels, run->own.by_A);
        if (p->kind == PART_ANGULAR)
            visit_angles(run, true);
        else if (p->attention)
            evm_unattend(&run->attended, run->own.by_A);
        else if (p->kind != PART_CONSTANT)
            derive_slots(run);
    }
    return energy + model->energy_bias[type];
}
