#include "models/read_head.h"

const char *envmat_model_gives(const envmat_model *model) {
    static const char *const words[] = {"an energy", "a dipole", "a polarisability",
                                        "a density of states", "a property"};
    return model ? words[model->head.quantity] : "nothing";
}

int evm_read_quantity(catalog *c, head *h, envmat_error *error) {
    /* In the order of envmat_quantity. */
    static const char *const names[] = {"energy", "dipole", "polar", "dos", "property", NULL};
    if (evm_find_array(c, "quantity"))
        TRY(evm_read_word(c, "quantity", names, &h->quantity, error));
    if (h->quantity == ENVMAT_QUANTITY_ENERGY) return ENVMAT_OK;
    TRY(evm_read_extent(c, "head.shift", 2, 1, MOST_VALUES, &h->width, error));
    int32_t flag = 0, width = h->width;
    if (h->quantity == ENVMAT_QUANTITY_DIPOLE) {
        h->form = HEAD_VECTOR;
        width = 3;
    } else if (h->quantity == ENVMAT_QUANTITY_POLAR) {
        TRY(evm_read_optional_integer(c, "head.diagonal", 0, 1, 0, &flag, error));
        h->form = flag ? HEAD_DIAGONAL : HEAD_TRIANGLE;
        width = 9;
    } else if (h->quantity == ENVMAT_QUANTITY_PROPERTY) {
        TRY(evm_read_optional_integer(c, "head.intensive", 0, 1, 0, &flag, error));
        h->intensive = flag;
        if (evm_find_array(c, "head.name"))
            TRY(evm_read_text(c, "head.name", &(const char *){NULL}, error));
    }
    EXPECT(h->width == width, "head.shift has %d columns, but the quantity %s needs %d", h->width,
           names[h->quantity], width);
    return ENVMAT_OK;
}

int evm_read_head(catalog *c, envmat_model *m, envmat_error *error) {
    head *h = &m->head;
    if (!h->width) return ENVMAT_OK;
    EXPECT(!evm_find_array(c, "energy_bias"), "the model gives %s, so it can have no energy_bias",
           envmat_model_gives(m));
    const extents shape = {2, {m->ntypes, h->width}};
    TRY(evm_read_reals(c, "head.scale", shape, &h->scale, error));
    TRY(evm_read_reals(c, "head.shift", shape, &h->shift, error));
    const int32_t *numbers;
    int32_t *selected;
    TRY(evm_read_integers(c, "fitting.network", (extents){1, {m->ntypes}}, -1, m->ntypes - 1,
                          &numbers, error));
    TAKE(selected, c->memory, m->ntypes);
    for (int32_t t = 0; t < m->ntypes; ++t)
        selected[t] = numbers[t] >= 0;
    h->selected = selected;
    return ENVMAT_OK;
}
