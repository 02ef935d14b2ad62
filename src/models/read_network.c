#include "models/read_network.h"

#include "models/run_network.h"

/* In the order of `activation`. */
static const char *const activation_names[] = {"linear",  "tanh", "relu", "relu6", "softplus",
                                               "sigmoid", "gelu", "silu", "silut", NULL};

int evm_read_activation(catalog *c, name_maker *names, layer *l, envmat_error *error) {
    int32_t index = ACTIVATION_LINEAR;
    if (evm_find_array(c, evm_name(names, "activation")))
        TRY(evm_read_word(c, names->name, activation_names, &index, error));
    l->activation = (activation)index;
    const char *name = evm_name(names, "threshold");
    if (l->activation == ACTIVATION_SILUT) return evm_read_real(c, name, &l->threshold, error);
    EXPECT(!evm_find_array(c, name), "%s is for the activation silut only", name);
    return ENVMAT_OK;
}

static int read_layer(catalog *c, name_maker *names, int32_t inputs, int32_t most_width, layer *l,
                      envmat_error *error) {
    l->inputs = inputs;
    TRY(evm_read_extent(c, evm_name(names, "weight"), 2, 1, most_width, &l->outputs, error));
    TRY(evm_read_reals(c, names->name, (extents){2, {inputs, l->outputs}}, &l->weight, error));
    TRY(evm_read_optional_reals(c, evm_name(names, "bias"), l->outputs, 0, &l->bias, error));
    TRY(evm_read_optional_reals(c, evm_name(names, "timestep"), l->outputs, 1, &l->timestep,
                                error));
    TRY(evm_read_optional_integer(c, evm_name(names, "skip"), 0, 1, 0, &l->skip, error));
    EXPECT(!l->skip || l->outputs == inputs || l->outputs == 2 * inputs,
           "%s is set, but the layer's %d outputs are neither its %d inputs nor twice those",
           names->name, l->outputs, inputs);
    return evm_read_activation(c, names, l, error);
}

int evm_read_network(catalog *c, const char *prefix, int32_t inputs, int32_t most_width,
                     const network **net, int64_t *scratch, envmat_error *error) {
    int32_t depth = 0;
    for (;; ++depth) {
        name_maker names = evm_names_from("%s.%d", prefix, depth);
        if (!evm_find_array(c, evm_name(&names, "weight"))) break;
        EXPECT(depth < MOST_LAYERS, "%s is past the limit of %d layers", names.name, MOST_LAYERS);
    }
    if (!depth) return ENVMAT_OK;
    layer *layers;
    network *made;
    TAKE(layers, c->memory, depth);
    TAKE(made, c->memory, 1);
    for (int32_t k = 0; k < depth; ++k) {
        name_maker names = evm_names_from("%s.%d", prefix, k);
        TRY(read_layer(c, &names, k ? layers[k - 1].outputs : inputs, most_width, &layers[k],
                       error));
    }
    *made = (network){depth, layers};
    *scratch = MAX(*scratch, evm_network_scratch(made));
    *net = made;
    return ENVMAT_OK;
}

int evm_read_fitting(catalog *c, const char *prefix, const envmat_model *m, int32_t nvectors,
                     const network **made, int64_t *scratch, envmat_error *error) {
    const head *h = &m->head;
    TRY(evm_read_network(c, prefix, m->ndescriptor + m->fparam.count + m->aparam.count,
                         h->width ? MOST_HEAD_OUTPUTS : MOST_WIDTH, made, scratch, error));
    const network *net = *made;
    if (!net) return ENVMAT_OK;
    const int32_t outputs = count_head_outputs(h->form, MAX(h->width, 1), nvectors);
    const layer *last = &net->layers[net->nlayers - 1];
    bool plain = last->outputs == outputs && last->activation == ACTIVATION_LINEAR && !last->skip;
    for (int32_t k = 0; k < last->outputs; ++k)
        plain &= last->timestep[k] == 1;
    EXPECT(
        plain,
        "%s.%d is the last layer, so it must be linear, with %d output%s and no skip or timestep",
        prefix, net->nlayers - 1, outputs, outputs == 1 ? "" : "s");
    EXPECT(net->nlayers > 1 || !h->width, "%s gives values, so it needs a hidden layer", prefix);
    for (int32_t k = 0; k < net->nlayers - 1; ++k)
        EXPECT(net->layers[k].outputs <= MOST_WIDTH, "%s.%d has more outputs than the limit of %d",
               prefix, k, MOST_WIDTH);
    return ENVMAT_OK;
}

int evm_read_table(catalog *c, name_maker *names, const stored_table **table, int32_t *channels,
                   envmat_error *error) {
    stored_table *t;
    TAKE(t, c->memory, 1);
    *table = t;
    TRY(evm_read_extent(c, evm_name(names, "table"), 3, 0, MOST_TABLE_ROWS, &t->rows, error));
    TRY(evm_read_extent(c, names->name, 3, 1, MOST_CHANNELS, channels, error));
    TRY(evm_read_reals(c, names->name, (extents){3, {t->rows, *channels, TABLE_TERMS}}, &t->terms,
                       error));
    TRY(evm_read_reals(c, evm_name(names, "breaks"), (extents){1, {t->rows + 1}}, &t->breaks,
                       error));
    for (int32_t k = 0; k < t->rows; ++k)
        EXPECT(t->breaks[k] < t->breaks[k + 1], "%s must ascend", names->name);
    return ENVMAT_OK;
}
