/* Reads the arrays of DPA-3.
 *
 * Besides the shared arrays of docs/model-file.md it has those below, and only the fitting network
 * 0. A centre `i` has the features `n`, each of its edges `e`, and each ordered pair of its arms
 * `a`. Arms are the edges that `arms.*` chooses too. Each name in the formulas is `x weight + bias`
 * on the joined inputs, `f` is the activation, `s` an edge's switch, and `t` an arm's:
 *
 *   n = f(T),  T = type_embedding[type] + f(state.charge[q] + state.multiplicity[m])
 *   e = f(edge_embedding(em[0])),  or edge_embedding(r) if by_distance
 *   a = angle_embedding((1 - 1e-6) u_j . u_k / sqrt(pi)),  u = d / (r + 1e-6)
 *
 * A layer makes each feature anew, as the sum of the old value and the updates below, each times
 * its row of the `_mix` array. They are in order.
 *
 *   n                  `f(node_self(n))`; `f(node_moments(G(e), G(n_j)))`; for each `K`,
 *                      `sum(s f(message.K(n, n_j, e))) / edges.divisor`.
 *   e                  `f(edge_self(n, n_j, e))`; `f(edge_angle(S))`.
 *   a                  `f(angle_self(a, n, e_k, e_j))`.
 *
 * `G(x)` is `H[:, :axis_neuron]^T H / 3`, with `H = sum(s em[1:] x^T) / sqrt(edges.divisor)`. For
 * the arm `j`, `S` is the sum over `k` of
 * `t_j t_k f(angle_message(a, n, e_k, e_j)) / sqrt(arms.divisor)`. For another edge it is 0 if
 * `smooth`, and otherwise `e`. The descriptor is the last `n`, followed by `T` if `shows_type`.
 * A head's vectors are the columns of `H`, for the last `e`.
 *
 * These are the arrays:
 *
 *   type_embedding     [ntypes][N]. Each width is at most 1,024.
 *   edges.*, arms.*    `rcut_smth`; `rcut`, `sel`, `pool` and `pair_rule` as in any choice of
 *                      neighbours; `selection` `mixed`, and a real `divisor`.
 *   davg, dstd, protection
 *                      [ntypes][4], real. Of `em`.
 *   exponential, by_distance, smooth, shows_type
 *                      integer, optional. 0 or 1. The first chooses the exponential switch of
 *                      docs/definitions.md.
 *   sequential         integer, optional. With 1, each update takes the results of those before it:
 *                      the first of `e`, that of `a`, the second of `e`, those of `n`.
 *   axis_neuron; layer.activation, .threshold
 *                      integer; as in a layer.
 *   edge_embedding, angle_embedding
 *                      .weight [1][E], [1][A]; .bias optional. Without the second there are no
 *                      arms, and nothing that needs them.
 *   layer.L.NAME.weight, .bias
 *                      For each name in the updates. At most 64 layers, and 5 messages.
 *   layer.L.node_mix, .edge_mix, .angle_mix
 *                      [1 + updates][N], and so on.
 *   state.charge, .multiplicity, charge_spin
 *                      [200][N], [100][N], [2]; optional. Embeddings, from charge -100 and
 *                      multiplicity 0, and the default. Without them `T` is the type's embedding.
 *
 * ---- How it runs ----
 *
 * wire.c makes a program of the model (models/program.h).
 *
 * - A layer on joined inputs is split into products, each made where its input lies. Steps that the
 *   results do not need are dropped.
 * - The list of steps is cut into stages: of atoms, of one centre with its edges and angles at a
 *   time, or of an exchange with ghosts.
 * - Only what passes from one layer to the next is kept. The way back makes the rest again. A GPU
 *   keeps only some layers' of a deep model, and makes the others again.
 * - A neighbour's gradient goes to the edge and is gathered from there, so each sum has one order
 *   for any number of threads. Hopper adds it to the atom at once, unless the call is
 *   deterministic.
 * - The whole graph is counted before the first exchange, because a call cannot start again once
 *   other ranks wait for it. */
#include "models/family.h"
#include "models/dpa3/model.h"
#include "models/narrow.h"
#include "models/read_choice.h"
#include "models/read_network.h"

enum { WIDEST_FEATURES = 1024, MOST_DEPTH = 64 };

static int read_matrix(catalog *c, const char *name, int32_t rows, int32_t columns,
                       const double **values, envmat_error *error) {
    return evm_read_reals(c, name, (extents){2, {rows, columns}}, values, error);
}

static int read_affine(catalog *c, const char *prefix, int32_t inputs, int32_t outputs, affine *a,
                       envmat_error *error) {
    name_maker names = evm_names_from("%s", prefix);
    *a = (affine){.inputs = inputs, .outputs = outputs};
    TRY(read_matrix(c, evm_name(&names, "weight"), inputs, outputs, &a->weight, error));
    return evm_read_optional_reals(c, evm_name(&names, "bias"), outputs, 0, &a->bias, error);
}

static int read_flag(catalog *c, const char *name, int32_t *flag, envmat_error *error) {
    return evm_read_optional_integer(c, name, 0, 1, 0, flag, error);
}

static int read_neighbors(catalog *c, dpa3_model *m, int number, double *slots,
                          envmat_error *error) {
    name_maker names = evm_names_from("%s", number == DPA3_EDGES ? "edges" : "arms");
    neighbor_choice *choice = &m->choices[number];
    TRY(evm_read_choice(c, &names, m->base.ntypes, choice, error));
    EXPECT(choice->selection == ENVMAT_SELECT_MIXED && choice->reach == choice->rcut,
           "%s needs the selection mixed, and no reach", names.prefix);
    TRY(evm_read_length(c, evm_name(&names, "rcut_smth"), m->exponential ? SMALLEST_RCUT : 0,
                        &m->rcut_smth[number], error));
    EXPECT(m->rcut_smth[number] < choice->rcut, "%s must be below its rcut", names.name);
    m->base.choices[number] = choice;
    return evm_read_length(c, evm_name(&names, "divisor"), SMALLEST_RCUT, slots, error);
}

static int read_geometry(catalog *c, dpa3_model *m, envmat_error *error) {
    TRY(read_flag(c, "exponential", &m->exponential, error));
    TRY(read_flag(c, "by_distance", &m->by_distance, error));
    TRY(evm_read_length(c, "protection", 0, &m->protection, error));
    TRY(read_matrix(c, "davg", m->base.ntypes, 4, &m->davg, error));
    TRY(read_matrix(c, "dstd", m->base.ntypes, 4, &m->dstd, error));
    for (int32_t k = 0; k < 4 * m->base.ntypes; ++k)
        EXPECT(m->dstd[k] != 0, "dstd must not be zero");
    TRY(read_neighbors(c, m, DPA3_EDGES, &m->edge_slots, error));
    m->base.rcut_smth = m->rcut_smth[DPA3_EDGES];
    if (!m->angle_width) return ENVMAT_OK;
    TRY(read_neighbors(c, m, DPA3_ARMS, &m->arm_slots, error));
    EXPECT(m->choices[DPA3_ARMS].rcut <= m->choices[DPA3_EDGES].rcut,
           "arms.rcut must not be above edges.rcut");
    return ENVMAT_OK;
}

static int read_embeddings(catalog *c, dpa3_model *m, envmat_error *error) {
    TRY(evm_read_extent(c, "type_embedding", 2, 0, MOST_MODEL_TYPES, &m->base.ntypes, error));
    TRY(evm_read_extent(c, "type_embedding", 2, 1, WIDEST_FEATURES, &m->node_width, error));
    TRY(read_matrix(c, "type_embedding", m->base.ntypes, m->node_width, &m->type_embedding, error));
    TRY(evm_read_extent(c, "edge_embedding.weight", 2, 1, WIDEST_FEATURES, &m->edge_width, error));
    TRY(read_affine(c, "edge_embedding", 1, m->edge_width, &m->edge_embedding, error));
    if (evm_find_array(c, "angle_embedding.weight")) {
        TRY(evm_read_extent(c, "angle_embedding.weight", 2, 1, WIDEST_FEATURES, &m->angle_width,
                            error));
        TRY(read_affine(c, "angle_embedding", 1, m->angle_width, &m->angle_embedding, error));
    }
    m->base.state.taken = evm_find_array(c, "state.charge");
    if (!m->base.state.taken) return ENVMAT_OK;
    TRY(read_matrix(c, "state.charge", CHARGES, m->node_width, &m->charges, error));
    return read_matrix(c, "state.multiplicity", MULTIPLICITIES, m->node_width, &m->multiplicities,
                       error);
}

static int read_layer(catalog *c, const dpa3_model *m, int32_t depth, dpa3_layer *l,
                      envmat_error *error) {
    name_maker names = evm_names_from("layer.%d", depth);
    const int32_t n = m->node_width, e = m->edge_width, a = m->angle_width;
    TRY(read_affine(c, evm_name(&names, "node_self"), n, n, &l->node_self, error));
    TRY(read_affine(c, evm_name(&names, "node_moments"), m->axis * (e + n), n, &l->node_moments,
                    error));
    for (int32_t k = 0; k < m->nmessages; ++k)
        TRY(read_affine(c, evm_names_from("layer.%d.message.%d", depth, k).prefix, 2 * n + e, n,
                        &l->messages[k], error));
    TRY(read_affine(c, evm_name(&names, "edge_self"), 2 * n + e, e, &l->edge_self, error));
    TRY(read_matrix(c, evm_name(&names, "node_mix"), 3 + m->nmessages, n, &l->node_mix, error));
    TRY(read_matrix(c, evm_name(&names, "edge_mix"), a ? 3 : 2, e, &l->edge_mix, error));
    if (!a) return ENVMAT_OK;
    TRY(read_affine(c, evm_name(&names, "angle_message"), a + n + 2 * e, e, &l->angle_message,
                    error));
    TRY(read_affine(c, evm_name(&names, "angle_self"), a + n + 2 * e, a, &l->angle_self, error));
    TRY(read_affine(c, evm_name(&names, "edge_angle"), e, e, &l->edge_angle, error));
    return read_matrix(c, evm_name(&names, "angle_mix"), 2, a, &l->angle_mix, error);
}

static int read_layers(catalog *c, dpa3_model *m, envmat_error *error) {
    const int32_t *axis;
    TRY(evm_read_integers(c, "axis_neuron", (extents){0}, 1, MIN(m->node_width, m->edge_width),
                          &axis, error));
    m->axis = *axis;
    layer shared = {0};
    name_maker names = evm_names_from("layer");
    TRY(evm_read_activation(c, &names, &shared, error));
    m->activation = shared.activation;
    m->threshold = shared.threshold;
    TRY(read_flag(c, "smooth", &m->smooth, error));
    TRY(read_flag(c, "sequential", &m->sequential, error));
    int32_t rows;
    TRY(evm_read_extent(c, "layer.0.node_mix", 2, 0, 3 + MOST_MESSAGES, &rows, error));
    m->nmessages = MAX(rows - 3, 1);
    while (evm_find_array(c, evm_names_from("layer.%d.node_mix", m->nlayers).prefix))
        EXPECT(++m->nlayers <= MOST_DEPTH, "the model has more layers than the limit of %d",
               MOST_DEPTH);
    dpa3_layer *layers;
    TAKE(layers, c->memory, m->nlayers);
    m->layers = layers;
    for (int32_t k = 0; k < m->nlayers; ++k)
        TRY(read_layer(c, m, k, &layers[k], error));
    return ENVMAT_OK;
}

static int read_arrays(catalog *c, envmat_model *model, envmat_error *error) {
    dpa3_model *m = (dpa3_model *)model;
    TRY(read_embeddings(c, m, error));
    TRY(read_geometry(c, m, error));
    TRY(read_layers(c, m, error));
    TRY(read_flag(c, "shows_type", &m->shows_type, error));
    model->channels = m->node_width;
    model->ndescriptor = (1 + m->shows_type) * m->node_width;
    TRY(evm_read_integers(c, "fitting.network", (extents){1, {model->ntypes}}, -1, 0,
                          &m->fitting_of, error));
    TRY(evm_read_fitting(c, "fitting.0", model, count_vectors(m), &m->fitting, &(int64_t){0},
                         error));
    EXPECT(m->fitting, "fitting.0.0.weight is missing");
    TRY(evm_read_optional_reals(c, "energy_bias", model->ntypes, 0, &m->energy_bias, error));
    return evm_wire_dpa3(m, c->memory, error);
}

static int pick_types(type_picker *n, envmat_model *model, envmat_error *error) {
    dpa3_model *m = (dpa3_model *)model;
    for (int k = 0; k < 2 && model->choices[k]; ++k) {
        model->choices[k] = &m->choices[k];
        TRY(evm_narrow_choice(n, &m->choices[k], error));
    }
    return ENVMAT_OK;
}

const family evm_dpa3 = {"dpa3", sizeof(dpa3_model), read_arrays, pick_types, evm_prepare_program};
