/* A centre's energy as models/deeppot_se/family.c defines it. Each part goes over its terms twice:
 * to add them up, and then to take the gradient back to the neighbours. */
#include "reference/deeppot_se/attention.h"
#include "reference/deeppot_se/formulas.h"
#include "reference/head.h"
#include "reference/network.h"

/* A slot's em and its gate's switch, each with the gradient with respect to d. */
typedef struct slot {
    double em[4], em_gradient[4][3];
    double sw, sw_gradient[3];
} slot;

typedef struct part_sums {
    const deeppot_model *model;
    const plain_centre *centre;
    int number;
    const model_part *part;
    double *tape;
    double A[4][MOST_CHANNELS], by_A[4][MOST_CHANNELS]; /* without an axis, row 0 is D */
    bool back;
    plain_attention attention;
    double *attended; /* its outputs */
} part_sums;

/* A null neighbour gives an unused slot. */
static slot slot_for(const model_part *p, int32_t type, const plain_neighbor *n) {
    slot o = {0};
    if (n) {
        const double r = distance_of(n), q = r + p->protection;
        with_slope sw = quintic(r, p->rcut_smth, p->switch_width);
        const with_slope s = {sw.value / q, sw.slope / q - sw.value / (q * q)};
        const double rest = fmin(fmax(1 - p->rcut_smth * s.value, 0), 1);
        if (p->gate_switch == GATE_CUBIC)
            sw = (with_slope){1 - pow(rest, 3), 3 * rest * rest * fmax(p->rcut_smth, 0) * s.slope};
        o.em[0] = s.value;
        o.sw = sw.value;
        for (int k = 0; k < 3; ++k) {
            const double unit = r > 0 ? n->d[k] / r : 0;
            o.em[k + 1] = s.value * n->d[k] / q;
            o.sw_gradient[k] = sw.slope * unit;
            o.em_gradient[0][k] = s.slope * unit;
            for (int a = 0; a < 3; ++a)
                o.em_gradient[a + 1][k] =
                    (s.slope - s.value / q) / q * unit * n->d[a] + (a == k) * s.value / q;
        }
    }
    for (int a = 0; a < 4; ++a) {
        o.em[a] = (o.em[a] - p->davg[type][a]) / p->dstd[type][a];
        for (int k = 0; k < 3; ++k)
            o.em_gradient[a][k] /= p->dstd[type][a];
    }
    return o;
}

static with_slope from_table(const stored_table *t, int32_t channels, int32_t row, int32_t c,
                             double x) {
    const double inside = fmin(fmax(x, t->breaks[0]), t->breaks[t->rows]),
                 u = inside - t->breaks[row];
    const double *a = t->terms + ((int64_t)row * channels + c) * TABLE_TERMS;
    const double slope = a[1] + u * (2 * a[2] + u * (3 * a[3] + u * (4 * a[4] + u * 5 * a[5])));
    const double value = a[0] + u * (a[1] + u * (a[2] + u * (a[3] + u * (a[4] + u * a[5]))));
    return (with_slope){value + slope * (x - inside), slope};
}

/* Sets G at x, before any gate. Returns the derivative of by_G . G, if there is a `by_G`. */
static double embed(const part_sums *w, const embedding *e, double x, double *G,
                    const double *by_G) {
    const model_part *p = w->part;
    double by_x[1 + 2 * MOST_TYPE_INPUTS];
    by_x[0] = 0;
    if (e->table) {
        int32_t row = 0;
        for (int32_t step = MOST_TABLE_ROWS; step; step /= 2)
            if (row + step < e->table->rows && e->table->breaks[row + step] <= x) row += step;
        for (int32_t c = 0; c < p->channels; ++c) {
            const with_slope y = from_table(e->table, p->channels, row, c, x);
            G[c] = y.value;
            by_x[0] += by_G ? by_G[c] * y.slope : 0;
        }
        return by_x[0];
    }
    double input[1 + 2 * MOST_TYPE_INPUTS];
    input[0] = x;
    for (int32_t k = 0; k < p->nneighbor_inputs; ++k)
        input[1 + k] = e->neighbor_inputs[k];
    for (int32_t k = 0; k < p->ncentre_inputs; ++k)
        input[1 + p->nneighbor_inputs + k] = e->centre_inputs[k];
    memcpy(G, evm_plain_forward(e->net, input, w->tape), p->channels * sizeof *G);
    if (by_G) evm_plain_backward(e->net, w->tape, by_G, by_x);
    return by_x[0];
}

static const embedding *embedding_at(const model_part *p, int32_t row, int32_t column) {
    const embedding *e = &p->embeddings[row * (p->ntypes + 1) + column];
    return e->net || e->table ? e : NULL;
}

static void add_gradient(plain_neighbor *n, const slot *o, const double by_em[4], double by_sw) {
    for (int k = 0; k < 3; ++k) {
        n->gradient[k] += by_sw * o->sw_gradient[k];
        for (int a = 0; a < 4; ++a)
            n->gradient[k] += by_em[a] * o->em_gradient[a][k];
    }
}

/* A slot's G with its gate. With `by_gated`, it adds to the gradients of em[0] and of the switch.
 */
static void embed_slot(const part_sums *w, const embedding *e, const slot *o, double *gated,
                       const double *by_gated, double *by_x, double *by_sw) {
    const model_part *p = w->part;
    const bool smooth = p->gate_switch != GATE_CONSTANT;
    double G[MOST_CHANNELS], gate[MOST_CHANNELS], by_G[MOST_CHANNELS];
    const int32_t channels = p->channels;
    if (channels < 1) return;
    for (int32_t c = 0; c < channels; ++c) {
        gate[c] = e->gate ? 1 + e->gate[c] * (smooth ? o->sw : 1) : 1;
        by_G[c] = by_gated ? by_gated[c] * gate[c] : 0;
    }
    const double slope = embed(w, e, o->em[0], G, by_gated ? by_G : NULL);
    if (by_gated) *by_x += slope;
    for (int32_t c = 0; c < channels; ++c) {
        gated[c] = G[c] * gate[c];
        if (by_gated && e->gate && smooth) *by_sw += by_gated[c] * G[c] * e->gate[c];
    }
}

/* `copies` equal slots of se_e2_a or se_e2_r. Only one that has a neighbour `n` has a gradient. */
static void visit_slots(part_sums *w, int32_t column, const slot *o, int32_t copies,
                        plain_neighbor *n) {
    const model_part *p = w->part;
    const embedding *e = embedding_at(p, w->centre->type, column);
    const int32_t channels = p->channels;
    if (!e || !copies || (w->back && !n)) return;
    const bool radial = p->kind == PART_RADIAL;
    const double weight = copies / ((radial ? 5.0 : 1.0) * p->choice.nnei);
    const double *factor = radial ? (const double[4]){1} : o->em;
    double G[MOST_CHANNELS] = {0}, by_G[MOST_CHANNELS] = {0}, by_em[4] = {0}, by_sw = 0;
    for (int32_t c = 0; c < channels; ++c)
        for (int a = 0; a < 4; ++a)
            by_G[c] += weight * factor[a] * w->by_A[a][c];
    embed_slot(w, e, o, G, w->back ? by_G : NULL, by_em, &by_sw);
    for (int32_t c = 0; c < channels; ++c)
        for (int a = 0; a < 4; ++a) {
            if (!w->back) w->A[a][c] += weight * factor[a] * G[c];
            if (!radial) by_em[a] += weight * w->by_A[a][c] * G[c];
        }
    if (w->back) add_gradient(n, o, by_em, by_sw);
}

/* The neighbours that attention layers see. `masked` counts those that only take a slot. */
static int32_t list_attended(const part_sums *w, plain_neighbor **list, int32_t *masked) {
    const plain_centre *c = w->centre;
    int32_t count = 0;
    *masked = 0;
    for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        *masked += n->chosen >> w->number & 1 && rule_of(w->part, c->type, n->type) == PAIR_MASKED;
        if (counts_for(w->model, w->number, c, n) && count++ < MOST_ATTENDED) list[count - 1] = n;
    }
    return count;
}

/* The last of the attention's slots stands for all that are unused or masked. */
static void attend_row(part_sums *w) {
    const model_part *p = w->part;
    const int32_t type = w->centre->type, channels = p->channels;
    plain_neighbor *list[MOST_ATTENDED];
    int32_t masked;
    const int32_t count = list_attended(w, list, &masked);
    if (count > MOST_ATTENDED) {
        w->A[0][0] = NAN;
        return;
    }
    const int32_t others = takes_all(&p->choice) ? 0 : p->choice.nnei - count;
    w->attention.count = count + 1;
    for (int32_t i = 0; i <= count; ++i) {
        const slot o = slot_for(p, type, i < count ? list[i] : NULL);
        const embedding *e = embedding_at(p, type, i < count ? list[i]->type : p->ntypes);
        double *G = memset(w->attention.tape + i * channels, 0, channels * sizeof *G);
        if (e) embed_slot(w, e, &o, G, NULL, NULL, NULL);
        plain_slot *own = &w->attention.slots[i];
        *own = (plain_slot){.copies = i < count ? 1 : others,
                            .used = i < count,
                            .direction = {o.em[1], o.em[2], o.em[3]},
                            .sw = p->gate_switch == GATE_CONSTANT ? 1 : o.sw};
        evm_plain_normalize(own->direction, 3, p->attention->floor);
    }
    w->attended = evm_plain_attend(&w->attention);
    const double unused = others && embedding_at(p, type, p->ntypes) ? others - masked : 0;
    for (int32_t i = 0; i <= count; ++i) {
        const slot o = slot_for(p, type, i < count ? list[i] : NULL);
        for (int k = 0; k < 4 * channels; ++k)
            w->A[k % 4][k / 4] += (i < count ? 1 : unused) * o.em[k % 4] *
                                  w->attended[i * channels + k / 4] / p->choice.nnei;
    }
}

static void unattend_row(part_sums *w) {
    const model_part *p = w->part;
    const int32_t type = w->centre->type, channels = p->channels;
    plain_neighbor *list[MOST_ATTENDED];
    const int32_t count = list_attended(w, list, &(int32_t){0});
    if (count > MOST_ATTENDED) return;
    for (int32_t i = 0; i < count; ++i) {
        const slot o = slot_for(p, type, list[i]);
        double by_em[4] = {0};
        for (double *y = w->attended + i * channels; y < w->attended + (i + 1) * channels; ++y) {
            double by_y = 0;
            for (int a = 0; a < 4; ++a) {
                const double by_term = w->by_A[a][(y - w->attended) % channels] / p->choice.nnei;
                by_em[a] += by_term * *y;
                by_y += by_term * o.em[a];
            }
            *y = by_y;
        }
        add_gradient(list[i], &o, by_em, 0);
    }
    memset(w->attended + count * channels, 0, channels * sizeof *w->attended);
    evm_plain_unattend(&w->attention);
    for (int32_t i = 0; i < count; ++i) {
        const slot o = slot_for(p, type, list[i]);
        const plain_slot *own = &w->attention.slots[i];
        double G[MOST_CHANNELS], by_sw = p->gate_switch == GATE_CONSTANT ? 0 : own->by_sw;
        double by_em[4] = {0, own->by_direction[0], own->by_direction[1], own->by_direction[2]};
        evm_plain_unnormalize(by_em + 1, own->direction, 3, hypot(o.em[1], hypot(o.em[2], o.em[3])),
                              p->attention->floor);
        embed_slot(w, embedding_of(p, type, list[i]->type), &o, G, w->attention.tape + i * channels,
                   by_em, &by_sw);
        add_gradient(list[i], &o, by_em, by_sw);
    }
}

static void visit_row(part_sums *w) {
    const model_part *p = w->part;
    const plain_centre *c = w->centre;
    int32_t used[MOST_MODEL_TYPES] = {0}, all_used = 0;
    for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        const pair_rule rule = p->choice.rules[c->type * p->ntypes + n->type];
        if (!(n->chosen >> w->number & 1) || rule == PAIR_IGNORED) continue;
        ++used[n->type];
        ++all_used;
        const slot o = rule == PAIR_MASKED ? (slot){0} : slot_for(p, c->type, n);
        visit_slots(w, n->type, &o, 1, rule == PAIR_MASKED ? NULL : n);
    }
    const slot unused = slot_for(p, c->type, NULL);
    if (p->one_section)
        visit_slots(w, p->ntypes, &unused, p->pooled_slots[c->type] - all_used, NULL);
    for (int32_t u = 0; u < p->ntypes && !p->one_section; ++u)
        visit_slots(w, u, &unused, p->choice.sel[u] - used[u], NULL);
}

/* The term of se_e3 for two slots. Within a section they come in both orders. */
static void visit_angle(part_sums *w, plain_neighbor *j, const slot *first, plain_neighbor *k) {
    const model_part *p = w->part;
    const embedding *e = embedding_at(p, j->type, k->type);
    if (!e) return;
    const slot second = slot_for(p, w->centre->type, k);
    const double orders = j != k && j->type == k->type ? 2 : 1;
    const double weight = orders / p->choice.sel[j->type] / p->choice.sel[k->type];
    const double x =
        first->em[1] * second.em[1] + first->em[2] * second.em[2] + first->em[3] * second.em[3];
    double G[MOST_CHANNELS], by_x = x * embed(w, e, x, G, w->back ? w->by_A[0] : NULL);
    for (int32_t c = 0; c < p->channels; ++c) {
        if (!w->back) w->A[0][c] += weight * x * G[c];
        by_x += w->by_A[0][c] * G[c];
    }
    if (!w->back) return;
    by_x *= weight;
    add_gradient(j, first,
                 (double[4]){0, by_x * second.em[1], by_x * second.em[2], by_x * second.em[3]}, 0);
    add_gradient(k, &second,
                 (double[4]){0, by_x * first->em[1], by_x * first->em[2], by_x * first->em[3]}, 0);
}

static void visit_terms(part_sums *w) {
    const plain_centre *c = w->centre;
    if (w->part->attention)
        (w->back ? unattend_row : attend_row)(w);
    else if (w->part->kind == PART_MATRIX || w->part->kind == PART_RADIAL)
        visit_row(w);
    for (plain_neighbor *j = c->neighbors;
         w->part->kind == PART_ANGULAR && j < c->neighbors + c->count; ++j) {
        if (!counts_for(w->model, w->number, c, j)) continue;
        const slot first = slot_for(w->part, c->type, j);
        for (plain_neighbor *k = c->neighbors; k <= j; ++k)
            if (counts_for(w->model, w->number, c, k)) visit_angle(w, j, &first, k);
    }
}

static void describe(part_sums *w, double *D) {
    const model_part *p = w->part;
    visit_terms(w);
    for (int32_t c = 0; c < p->channels; ++c) {
        if (!p->axis)
            D[c] = p->kind == PART_CONSTANT ? p->constants[w->centre->type * p->channels + c]
                                            : w->A[0][c];
        for (int32_t j = 0; j < p->axis; ++j)
            D[c * p->axis + j] = w->A[0][c] * w->A[0][j] + w->A[1][c] * w->A[1][j] +
                                 w->A[2][c] * w->A[2][j] + w->A[3][c] * w->A[3][j];
    }
}

static void take_back(part_sums *w, const double *by_D) {
    const model_part *p = w->part;
    for (int32_t c = 0; c < p->channels; ++c) {
        if (!p->axis) w->by_A[0][c] = by_D[c];
        for (int32_t j = 0; j < p->axis; ++j)
            for (int a = 0; a < 4; ++a) {
                w->by_A[a][c] += by_D[c * p->axis + j] * w->A[a][j];
                w->by_A[a][j] += by_D[c * p->axis + j] * w->A[a][c];
            }
    }
    w->back = true;
    visit_terms(w);
}

static int64_t count_inputs(const envmat_model *model) {
    return (int64_t)model->ndescriptor + model->fparam.count + model->aparam.count;
}

enum { PART_DOUBLES = (sizeof(part_sums) + sizeof(double) - 1) / sizeof(double) };

static int64_t most_slots(const model_part *p) {
    return (takes_all(&p->choice) ? MOST_ATTENDED : p->choice.nnei) + 1;
}

static int64_t slot_doubles(const model_part *p) {
    return most_slots(p) * divide_up(sizeof(plain_slot), sizeof(double));
}

static int64_t attention_doubles(const model_part *p) {
    return p->attention ? slot_doubles(p) + evm_plain_attention_tape(p->attention, most_slots(p))
                        : 0;
}

static int64_t head_doubles(const deeppot_model *m) {
    return m->nvectors * (int64_t)(sizeof(plain_vector) / sizeof(double)) +
           count_head_outputs(m->base.head.form, MAX(m->base.head.width, 1), m->nvectors);
}

/* Returns the energy of the network's outputs `f`, and leaves its gradient at the start of `room`.
 */
static double run_head(const deeppot_model *m, const plain_centre *c, part_sums *parts,
                       const double *f, double *room) {
    plain_vector *vectors = (plain_vector *)(room + head_doubles(m)) - m->nvectors, *v = vectors;
    for (part_sums *w = parts; w < parts + m->nparts; ++w)
        for (int32_t k = 0; m->nvectors && w->part->kind == PART_MATRIX && k < w->part->channels;
             ++k)
            *v++ = (plain_vector){{&w->A[1][k], &w->A[2][k], &w->A[3][k]},
                                  {&w->by_A[1][k], &w->by_A[2][k], &w->by_A[3][k]}};
    return evm_plain_head(&m->base.head, c, vectors, m->nvectors, f, room);
}

/* The parts' sums, the fitting network's inputs and their gradient, a tape for any network, and
 * what attention layers and the head need. */
static int64_t scratch_doubles(const envmat_model *model) {
    const deeppot_model *m = as_deeppot(model);
    int64_t count = (int64_t)m->nparts * PART_DOUBLES + 2 * count_inputs(model) +
                    m->network_scratch + head_doubles(m);
    for (int k = 0; k < m->nparts; ++k)
        count += attention_doubles(&m->parts[k]);
    return count;
}

static double energy_of(const envmat_model *model, const plain_centre *c, double *scratch) {
    const deeppot_model *m = as_deeppot(model);
    part_sums *parts = memset(scratch, 0, m->nparts * sizeof *parts);
    double *input = scratch + (int64_t)m->nparts * PART_DOUBLES,
           *by_input = input + count_inputs(model);
    double *tape = by_input + count_inputs(model), *rest = tape + m->network_scratch;
    for (int k = 0; k < m->nparts; ++k) {
        parts[k].model = m;
        parts[k].centre = c;
        parts[k].number = k;
        parts[k].part = &m->parts[k];
        parts[k].tape = tape;
        if (m->parts[k].attention)
            parts[k].attention = (plain_attention){m->parts[k].attention, 0, (plain_slot *)rest,
                                                   rest + slot_doubles(&m->parts[k])};
        rest += attention_doubles(&m->parts[k]);
        describe(&parts[k], input + m->parts[k].first_input);
    }
    if (c->descriptor) memcpy(c->descriptor, input, model->ndescriptor * sizeof *input);
    double energy = m->energy_bias[c->type];
    const network *fitting = m->fitting[c->type];
    if (fitting) {
        evm_plain_parameters(model, c, input + model->ndescriptor);
        energy += run_head(m, c, parts, evm_plain_forward(fitting, input, tape), rest);
        evm_plain_backward(fitting, tape, rest, by_input);
        for (int k = 0; k < m->nparts; ++k)
            take_back(&parts[k], by_input + m->parts[k].first_input);
    }
    return evm_plain_pair_table(m, c, energy);
}

const reference_engine evm_reference_deeppot_se = {scratch_doubles, energy_of, NULL};
