#include "reference/dpa3/formulas.h"

#include <math.h>

static matrix f(const scene *s, matrix x) {
    evm_tape_activate(s->tape, x, s->m->activation, s->m->threshold);
    return x;
}

static matrix product(const scene *s, double scale, matrix a, matrix b) {
    const matrix y = evm_tape_zeros(s->tape, a.rows, b.columns);
    evm_tape_multiply(s->tape, y, scale, a, b);
    return y;
}

/* The old value and its first `count - 1` updates, each times its row of `factors`. */
static matrix mix(const scene *s, const double *factors, const matrix *terms, int32_t count) {
    const matrix y = evm_tape_zeros(s->tape, terms->rows, terms->columns);
    for (int32_t k = 0; k < count; ++k)
        evm_tape_add(s->tape, y, terms[k], factors + k * y.columns);
    return y;
}

/* What x gives as the inputs from number `first` on. */
static matrix share_of(const scene *s, const affine *w, int64_t first, matrix x) {
    return product(s, 1, x, constant(w->weight + first * w->outputs, x.columns, w->outputs));
}

/* x weight + bias, where x is the joined inputs. An input of one row serves all rows. */
static matrix apply(const scene *s, const affine *w, int64_t rows, const matrix *inputs,
                    int count) {
    const matrix y = evm_tape_zeros(s->tape, rows, w->outputs);
    evm_tape_add(s->tape, y, constant(w->bias, 1, w->outputs), NULL);
    for (int64_t k = 0, first = 0; k < count; first += inputs[k++].columns)
        evm_tape_add(s->tape, y, share_of(s, w, first, inputs[k]), NULL);
    return y;
}

static matrix apply_to(const scene *s, const affine *w, matrix x) {
    return apply(s, w, x.rows, &x, 1);
}

/* f(w(n, n_j, e)) */
static matrix on_edges(const scene *s, const affine *w, features x, matrix n_j) {
    return f(s, apply(s, w, x.e.rows, (matrix[]){x.n, n_j, x.e}, 3));
}

/* f(w(a, n, e_k, e_j)) */
static matrix on_angles(const scene *s, const affine *w, features x) {
    const int64_t arms = s->star->arms, first = x.a.columns + x.n.columns;
    const matrix y = apply(s, w, x.a.rows, (matrix[]){x.a, x.n}, 2), e = some_rows(x.e, 0, arms);
    const matrix as_k = share_of(s, w, first, e), as_j = share_of(s, w, first + e.columns, e);
    for (int64_t j = 0; j < arms; ++j) {
        evm_tape_add(s->tape, some_rows(y, j * arms, arms), as_k, NULL);
        evm_tape_add(s->tape, some_rows(y, j * arms, arms), some_rows(as_j, j, 1), NULL);
    }
    return f(s, y);
}

/* Element (j, k) is scale x_j . x_k, where x is `count` rows of the arms' geometry. */
static matrix of_arm_pairs(const scene *s, double scale, int row, int count) {
    const matrix x = first_columns(some_rows(s->star->geometry, row, count), s->star->arms);
    return product(s, scale, transposed(x), x);
}

/* S, for all edges. */
static matrix angle_sums(const scene *s, const dpa3_layer *l, features x) {
    const int64_t arms = s->star->arms, others = x.e.rows - arms;
    const matrix messages = on_angles(s, &l->angle_message, x);
    const matrix switches = of_arm_pairs(s, 1, ROW_T, 1);
    const matrix sums = evm_tape_zeros(s->tape, x.e.rows, x.e.columns);
    for (int64_t j = 0; j < arms; ++j)
        evm_tape_multiply(s->tape, some_rows(sums, j, 1), 1 / sqrt(s->m->arm_slots),
                          some_rows(switches, j, 1), some_rows(messages, j * arms, arms));
    if (!s->m->smooth)
        evm_tape_add(s->tape, some_rows(sums, arms, others), some_rows(x.e, arms, others), NULL);
    return sums;
}

matrix evm_plain_vectors(const scene *s, matrix x) {
    return product(s, 1 / sqrt(s->m->edge_slots), some_rows(s->star->geometry, ROW_EM, 3), x);
}

/* G(x), as one row. */
static matrix moments(const scene *s, matrix x) {
    const matrix h = evm_plain_vectors(s, x);
    const matrix g = product(s, 1.0 / 3, transposed(first_columns(h, s->m->axis)), h);
    return reshaped(g, 1, g.rows * g.columns);
}

static features update_edges_and_angles(const scene *s, const dpa3_layer *l, features x,
                                        matrix n_j) {
    matrix e[3] = {x.e, on_edges(s, &l->edge_self, x, n_j)};
    if (!s->m->angle_width) return (features){x.n, mix(s, l->edge_mix, e, 2), x.a};
    if (s->m->sequential) x.e = mix(s, l->edge_mix, e, 2);
    const matrix a = mix(s, l->angle_mix, (matrix[]){x.a, on_angles(s, &l->angle_self, x)}, 2);
    if (s->m->sequential) x.a = a;
    e[2] = f(s, apply_to(s, &l->edge_angle, angle_sums(s, l, x)));
    return (features){x.n, mix(s, l->edge_mix, e, 3), a};
}

static matrix update_node(const scene *s, const dpa3_layer *l, features x, matrix n_j) {
    matrix n[3 + MOST_MESSAGES] = {x.n, f(s, apply_to(s, &l->node_self, x.n))};
    n[2] = f(s, apply(s, &l->node_moments, 1, (matrix[]){moments(s, x.e), moments(s, n_j)}, 2));
    for (int32_t k = 0; k < s->m->nmessages; ++k)
        n[3 + k] = product(s, 1 / s->m->edge_slots, some_rows(s->star->geometry, ROW_S, 1),
                           on_edges(s, &l->messages[k], x, n_j));
    return mix(s, l->node_mix, n, 3 + s->m->nmessages);
}

features evm_plain_next_features(const scene *s, int32_t depth, features x, matrix atoms) {
    const dpa3_model *m = s->m;
    const matrix n_j = evm_tape_zeros(s->tape, x.e.rows, m->node_width);
    for (int64_t j = 0; j < n_j.rows; ++j)
        evm_tape_add(s->tape, some_rows(n_j, j, 1), some_rows(atoms, s->star->ends[j]->source, 1),
                     NULL);
    features y = x;
    if (m->sequential || count_vectors(m) || depth + 1 < m->nlayers)
        y = update_edges_and_angles(s, &m->layers[depth], x, n_j);
    y.n = update_node(s, &m->layers[depth], m->sequential ? y : x, n_j);
    return y;
}

static void add_table_row(const scene *s, matrix y, const double *table, int64_t row) {
    evm_tape_add(s->tape, y, constant(table + row * y.columns, 1, y.columns), NULL);
}

matrix evm_plain_type_features(const scene *s) {
    const plain_centre *c = s->star->centre;
    const matrix y = evm_tape_zeros(s->tape, 1, s->m->node_width);
    if (s->m->charges) {
        add_table_row(s, y, s->m->charges, c->state.charge - LEAST_CHARGE);
        add_table_row(s, y, s->m->multiplicities, c->state.multiplicity);
        f(s, y);
    }
    add_table_row(s, y, s->m->type_embedding, c->type);
    return y;
}

features evm_plain_first_features(const scene *s) {
    const dpa3_model *m = s->m;
    const matrix input = transposed(some_rows(s->star->geometry, ROW_INPUT, 1));
    features x = {f(s, evm_plain_type_features(s)), apply_to(s, &m->edge_embedding, input),
                  evm_tape_zeros(s->tape, 0, 0)};
    if (!m->by_distance) f(s, x.e);
    if (!m->angle_width) return x;
    const matrix cosines = of_arm_pairs(s, (1 - 1e-6) / sqrt(acos(-1)), ROW_U, 3);
    x.a = apply_to(s, &m->angle_embedding, reshaped(cosines, cosines.rows * cosines.columns, 1));
    return x;
}
