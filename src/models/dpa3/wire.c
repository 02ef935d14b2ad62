/* A layer on joined inputs is a sum of products, each made where its input lies: once for a centre
 * or a neighbour, and not for each of their edges and angles. */
#include "common/dense/activation.h"
#include "models/dpa3/model.h"
#include "models/wiring.h"

#include <math.h>

_Static_assert(3 + MOST_MESSAGES == MOST_TERMS, "a node's updates are the terms of one step");

typedef struct features {
    term node, edge, angle;
} features;

typedef struct layer_wiring {
    wiring *w;
    const dpa3_model *m;
    const dpa3_layer *l;
    term edges, angles; /* their geometry */
    /* Each of these serves all affines of its kind, side by side. */
    term neighbors;             /* each atom's features, and then their products */
    term for_edges, for_angles; /* the centre's products, with the biases */
    term first_arms, second_arms;
    term of_edges, of_neighbors; /* H in the formulas */
} layer_wiring;

typedef struct affine_list {
    int32_t count;
    const affine *at[MOST_MESSAGES + 1];
} affine_list;

static affine_list edge_affines(const layer_wiring *v) {
    affine_list all = {.count = v->m->nmessages + 1};
    for (int32_t k = 0; k <= MOST_MESSAGES; ++k)
        all.at[k] = k < v->m->nmessages ? &v->l->messages[k] : &v->l->edge_self;
    return all;
}

static affine_list angle_affines(const layer_wiring *v) {
    return (affine_list){2, {&v->l->angle_message, &v->l->angle_self}};
}

/* Where the outputs of affine k start, when they lie side by side. */
static int32_t column_of(const affine_list *all, int32_t k) {
    int32_t column = 0;
    while (k--)
        column += padded_width(all->at[k]->outputs);
    return column;
}

static weight_block rows_of(const affine *a, int32_t first, int32_t count) {
    return (weight_block){a->weight + (int64_t)first * a->outputs, count, a->outputs, a->outputs};
}

static term add_activated(wiring *w, const dpa3_model *m, domain over, int32_t width, step s) {
    s.activation = m->activation;
    s.threshold = m->threshold;
    return evm_add_step(w, over, width, s);
}

static step whole_product(wiring *w, term x, const affine *a) {
    return evm_product(w, x, rows_of(a, 0, a->inputs), a->bias);
}

static term linear_part(wiring *w, domain over, term x, weight_block b, const double *bias) {
    return evm_add_step(w, over, b.columns, evm_product(w, x, b, bias));
}

static step mix_of(wiring *w, int32_t width, const double *rows, const term *terms, int32_t count) {
    step s = {.kind = STEP_MIX};
    for (int32_t k = 0; k < count; ++k) {
        add_term(&s, terms[k]);
        s.terms[k].factors = evm_padded_copy(w, (weight_block){rows + k * width, 1, width, 0});
    }
    return s;
}

static term mixed(wiring *w, domain over, int32_t width, const double *rows, const term *terms,
                  int32_t count) {
    return evm_add_step(w, over, width, mix_of(w, width, rows, terms, count));
}

/* Some rows of each affine, after `own` columns that pass x on as it is. The centre's products,
 * which are the nodes' without those, take the biases. */
static term side_by_side(wiring *w, domain over, term x, affine_list all, int32_t first,
                         int32_t count, int32_t own, const term *plus) {
    const int32_t start = padded_width(own), width = start + column_of(&all, all.count);
    double *weight = evm_new_weights(w, count, width), *bias = evm_new_weights(w, 1, width);
    if (w->failed) return x;
    evm_put_block(weight, width, 0, 0, (weight_block){NULL, own, own, 0});
    for (int32_t k = 0; k < all.count; ++k) {
        const affine *a = all.at[k];
        const int32_t column = start + column_of(&all, k);
        evm_put_block(weight, width, 0, column, rows_of(a, first, count));
        if (over == DOMAIN_NODES && !own)
            evm_put_block(bias, width, 0, column, (weight_block){a->bias, 1, a->outputs, 0});
    }
    step s = evm_product(w, x, (weight_block){weight, count, width, width}, bias);
    if (plus) add_term(&s, *plus);
    return evm_add_step(w, over, width, s);
}

static void prepare_nodes(layer_wiring *v, term node) {
    wiring *w = v->w;
    const int32_t n = v->m->node_width, a = v->m->angle_width;
    const affine_list all = edge_affines(v);
    v->for_edges = side_by_side(w, DOMAIN_NODES, node, all, 0, n, 0, NULL);
    if (a) v->for_angles = side_by_side(w, DOMAIN_NODES, node, angle_affines(v), a, n, 0, NULL);
    const term own = side_by_side(w, DOMAIN_NODES, node, all, n, n, n, NULL);
    const int32_t width = padded_width(n) + column_of(&all, all.count);
    v->neighbors = read_as(evm_add_step(w, DOMAIN_ATOMS, width,
                                        (step){STEP_EXCHANGE, padded_width(n), 1, .terms = {own}}),
                           READ_NEIGHBOR);
}

static void prepare_arms(layer_wiring *v, term edge) {
    const int32_t e = v->m->edge_width, arms = v->m->angle_width + v->m->node_width;
    const term centre = read_as(v->for_angles, READ_CENTRE);
    const affine_list all = angle_affines(v);
    v->first_arms = side_by_side(v->w, DOMAIN_ARMS, edge, all, arms + e, e, 0, &centre);
    v->second_arms = side_by_side(v->w, DOMAIN_ARMS, edge, all, arms, e, 0, NULL);
}

static term on_edges(const layer_wiring *v, int k, term edge) {
    const affine_list all = edge_affines(v);
    const int32_t n = v->m->node_width, column = column_of(&all, k);
    step s = evm_product(v->w, edge, rows_of(all.at[k], 2 * n, v->m->edge_width), NULL);
    add_term(&s, read_as(from_column(v->for_edges, column), READ_CENTRE));
    add_term(&s, from_column(v->neighbors, padded_width(n) + column));
    return add_activated(v->w, v->m, DOMAIN_EDGES, all.at[k]->outputs, s);
}

static term on_angles(const layer_wiring *v, int k, term angle) {
    const affine_list all = angle_affines(v);
    const int32_t column = column_of(&all, k);
    step s = evm_product(v->w, angle, rows_of(all.at[k], 0, v->m->angle_width), NULL);
    add_term(&s, read_as(from_column(v->first_arms, column), READ_FIRST_ARM));
    add_term(&s, read_as(from_column(v->second_arms, column), READ_SECOND_ARM));
    return add_activated(v->w, v->m, DOMAIN_ANGLES, all.at[k]->outputs, s);
}

static term summed(wiring *w, domain over, term x, int32_t width, term weights, int32_t count,
                   double scale) {
    return evm_add_step(w, over, count * padded_width(width),
                        (step){STEP_SUM, count, 2, {x, weights}, .scale = scale});
}

/* Without smooth updates, an edge that is no arm passes its own features in place of the sum. */
static term from_angles(const layer_wiring *v, term edge, term angle) {
    const dpa3_model *m = v->m;
    const affine *a = &v->l->edge_angle;
    const weight_block all = rows_of(a, 0, a->inputs);
    const term sums = summed(v->w, DOMAIN_ARMS, on_angles(v, 0, angle), m->edge_width,
                             from_column(v->angles, ANGLE_SWITCH), 1, 1 / sqrt(m->arm_slots));
    if (m->smooth)
        return read_as(
            add_activated(v->w, m, DOMAIN_ARMS, m->edge_width, whole_product(v->w, sums, a)),
            READ_ON_ARMS);
    step s = {STEP_DENSE, .bias = evm_padded_copy(v->w, (weight_block){a->bias, 1, a->outputs, 0})};
    add_term(&s, read_as(linear_part(v->w, DOMAIN_ARMS, sums, all, NULL), READ_ON_ARMS));
    add_term(&s, read_as(linear_part(v->w, DOMAIN_EDGES, edge, all, NULL), READ_OFF_ARMS));
    return add_activated(v->w, m, DOMAIN_EDGES, m->edge_width, s);
}

/* That update for a sum of zeros. */
static const double *without_angles(const layer_wiring *v) {
    double *row = evm_new_weights(v->w, 1, v->m->edge_width);
    for (int32_t k = 0; k < v->m->edge_width && row; ++k)
        row[k] = activate(v->m->activation, v->m->threshold, v->l->edge_angle.bias[k]).value;
    return row;
}

/* With sequential updates, each takes the results of those before it. */
static features update_edges(layer_wiring *v, features x) {
    const dpa3_model *m = v->m;
    term edge[3] = {x.edge, on_edges(v, m->nmessages, x.edge)};
    features y = x;
    if (m->angle_width) {
        const term seen = m->sequential
                              ? mixed(v->w, DOMAIN_EDGES, m->edge_width, v->l->edge_mix, edge, 2)
                              : x.edge;
        prepare_arms(v, seen);
        const term angle[2] = {x.angle, on_angles(v, 1, x.angle)};
        y.angle = mixed(v->w, DOMAIN_ANGLES, m->angle_width, v->l->angle_mix, angle, 2);
        edge[2] = from_angles(v, seen, m->sequential ? y.angle : x.angle);
    }
    step s = mix_of(v->w, m->edge_width, v->l->edge_mix, edge, m->angle_width ? 3 : 2);
    if (edge[2].reading == READ_ON_ARMS) s.bias = without_angles(v);
    y.edge = evm_add_step(v->w, DOMAIN_EDGES, m->edge_width, s);
    return y;
}

/* The weights for one Gram matrix, whose rows are padded. */
static step from_gram(const layer_wiring *v, term moments, int32_t width, int32_t first_input) {
    const affine *a = &v->l->node_moments;
    const int32_t axis = v->m->axis, rows = axis * padded_width(width);
    double *weight = evm_new_weights(v->w, rows, a->outputs);
    for (int32_t k = 0; k < axis; ++k)
        evm_put_block(weight, a->outputs, k * padded_width(width), 0,
                      rows_of(a, first_input + k * width, width));
    const term gram =
        evm_add_step(v->w, DOMAIN_NODES, rows, (step){STEP_GRAM, axis, 1, .terms = {moments}});
    return (step){STEP_DENSE, rows, 1, {gram}, .weight = weight};
}

static term moments_of(const layer_wiring *v, term x, int32_t width) {
    return summed(v->w, DOMAIN_NODES, x, width, from_column(v->edges, EDGE_DIRECTION), 3,
                  1 / sqrt(v->m->edge_slots));
}

static term update_nodes(const layer_wiring *v, term node, const term *messages) {
    wiring *w = v->w;
    const dpa3_model *m = v->m;
    const int32_t n = m->node_width, e = m->edge_width;
    term updates[MOST_TERMS] = {node};
    memcpy(updates + 3, messages, m->nmessages * sizeof *messages);
    updates[1] = add_activated(w, m, DOMAIN_NODES, n, whole_product(w, node, &v->l->node_self));
    step s = from_gram(v, v->of_neighbors, n, m->axis * e);
    add_term(&s, evm_add_step(w, DOMAIN_NODES, n, from_gram(v, v->of_edges, e, 0)));
    s.bias = evm_padded_copy(w, (weight_block){v->l->node_moments.bias, 1, n, 0});
    updates[2] = add_activated(w, m, DOMAIN_NODES, n, s);
    return mixed(w, DOMAIN_NODES, n, v->l->node_mix, updates, 3 + m->nmessages);
}

static features wire_layer(wiring *w, const dpa3_model *m, const dpa3_layer *l, features x) {
    layer_wiring v = {.w = w, .m = m, .l = l};
    prepare_nodes(&v, x.node);
    v.edges = evm_add_step(w, DOMAIN_EDGES, EDGE_COLUMNS, (step){.kind = STEP_EDGES});
    v.angles = evm_add_step(w, DOMAIN_ANGLES, 2, (step){.kind = STEP_ANGLES});
    if (l == m->layers) {
        const step s = whole_product(w, v.edges, &m->edge_embedding);
        x.edge = m->by_distance ? evm_add_step(w, DOMAIN_EDGES, m->edge_width, s)
                                : add_activated(w, m, DOMAIN_EDGES, m->edge_width, s);
    }
    if (l == m->layers && m->angle_width)
        x.angle = evm_add_step(w, DOMAIN_ANGLES, m->angle_width,
                               whole_product(w, v.angles, &m->angle_embedding));
    v.of_neighbors = moments_of(&v, v.neighbors, m->node_width);
    v.of_edges = moments_of(&v, x.edge, m->edge_width);
    features y = update_edges(&v, x);
    const term seen = m->sequential ? y.edge : x.edge;
    term messages[MOST_MESSAGES];
    for (int32_t k = 0; k < m->nmessages; ++k)
        messages[k] = summed(w, DOMAIN_NODES, on_edges(&v, k, seen), m->node_width,
                             from_column(v.edges, EDGE_SWITCH), 1, 1 / m->edge_slots);
    const term vectors = moments_of(&v, y.edge, m->edge_width);
    w->program->vectors = vectors.tensor; /* the last layer's remain */
    if (m->sequential) v.of_edges = vectors;
    y.node = update_nodes(&v, x.node, messages);
    return y;
}

static const double *table_of(wiring *w, const double *rows, int32_t count, int32_t width) {
    return evm_padded_copy(w, (weight_block){rows, count, width, width});
}

static term embed_types(wiring *w, const dpa3_model *m) {
    const int32_t n = m->node_width;
    const term types = evm_add_step(
        w, DOMAIN_NODES, n,
        (step){STEP_TYPE, .weight = table_of(w, m->type_embedding, m->base.ntypes, n)});
    if (!m->charges) return types;
    const term state =
        evm_add_step(w, DOMAIN_NODES, n,
                     (step){STEP_STATE, .weight = table_of(w, m->charges, CHARGES, n),
                            .bias = table_of(w, m->multiplicities, MULTIPLICITIES, n)});
    const term shift =
        add_activated(w, m, DOMAIN_NODES, n, (step){STEP_DENSE, .nterms = 1, {state}});
    return evm_add_step(w, DOMAIN_NODES, n, (step){STEP_DENSE, .nterms = 2, {types, shift}});
}

/* What the program takes as it was read. */
static program unwired_program(const dpa3_model *m) {
    return (program){
        .ntypes = m->base.ntypes,
        .geometry =
            {.start =
                 {[EDGE_CHOICE] = m->rcut_smth[DPA3_EDGES], [ARM_CHOICE] = m->rcut_smth[DPA3_ARMS]},
             .end = {[EDGE_CHOICE] = m->choices[DPA3_EDGES].rcut,
                     [ARM_CHOICE] = m->choices[DPA3_ARMS].rcut},
             .exponential = m->exponential,
             .by_distance = m->by_distance,
             .protection = m->protection,
             .davg = m->davg,
             .dstd = m->dstd},
        .nvectors = count_vectors(m),
        .head = &m->base.head,
        .fitting_of = m->fitting_of,
        .energy_bias = m->energy_bias};
}

int evm_wire_dpa3(dpa3_model *m, arena *memory, envmat_error *error) {
    enum { STEPS_OF_A_LAYER = 33 + 3 * MOST_MESSAGES };
    const int32_t n = m->node_width;
    program *made;
    TAKE(made, memory, 1);
    *made = unwired_program(m);
    m->base.program = made;
    wiring w;
    TRY(evm_open_wiring(&w, memory, made, (m->nlayers + 1) * STEPS_OF_A_LAYER, error));
    const term types = embed_types(&w, m);
    features x = {
        .node = add_activated(&w, m, DOMAIN_NODES, n, (step){STEP_DENSE, .nterms = 1, {types}})};
    for (const dpa3_layer *l = m->layers; l < m->layers + m->nlayers; ++l)
        x = wire_layer(&w, m, l, x);
    evm_wire_fitting(&w, &m->base, m->fitting, (term[]){x.node, types},
                     (int32_t[]){n, m->shows_type * n});
    return evm_close_wiring(&w, error);
}
