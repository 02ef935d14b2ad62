#include "models/deeppot_se/fold_head.h"

#include "base/vectors.h"

/* Vector c of the model is the sum of basis[k][c] times vector k of the tables. */
typedef struct folding {
    head_form from, to;
    int32_t whole, reduced, outputs;
    double *basis;         /* [reduced][whole]; null if no part is reduced */
    double *square, *half; /* [whole][whole] and [reduced][whole] */
} folding;

static void join_bases(const tabulated *tables, int32_t type, const folding *f) {
    double *corner = f->basis;
    for (int k = 0; k < tables->model->nparts; ++k) {
        if (!gives_vectors(tables->model, k)) continue;
        const tabulated_part *part = &tables->parts[k];
        const int32_t columns = part->trained->channels;
        for (int32_t c = 0; c < part->channels; ++c, corner += f->whole)
            add_scaled(corner, 1, part->types[type].basis + c * columns, columns);
        corner += columns;
    }
}

/* One input's weights, or the biases. A triangle F becomes basis F basis^T. */
static void fold_row(const folding *f, const double *from, double *to) {
    const int64_t n = f->whole;
    if (!f->basis) {
        add_scaled(to, 1, from, f->outputs);
        return;
    }
    for (int32_t k = 0; k < f->reduced && f->to == HEAD_VECTOR; ++k)
        to[k] = dot_product(f->basis + k * n, from, n);
    if (f->to == HEAD_VECTOR) return;
    for (int64_t c = 0; c < n; ++c) {
        for (int64_t d = 0; d < c && f->from == HEAD_TRIANGLE; ++d)
            f->square[c * n + d] = f->square[d * n + c] = *from++ / 2;
        f->square[c * n + c] = *from++;
    }
    evm_multiply(f->half, f->basis, f->square, f->reduced, n, n);
    for (int32_t k = 0; k < f->reduced; ++k)
        for (int32_t l = 0; l <= k; ++l)
            *to++ = (l < k ? 2 : 1) * dot_product(f->half + k * n, f->basis + l * n, n);
}

int evm_fold_head(const tabulated *tables, int32_t type, const layer *last, arena *memory,
                  arena *scratch, layer *made, envmat_error *error) {
    const deeppot_model *m = tables->model;
    folding f = {.from = m->base.head.form,
                 .to = tables->form,
                 .whole = m->nvectors,
                 .reduced = tables->nvectors,
                 .outputs = count_head_outputs(tables->form, m->base.head.width, tables->nvectors)};
    bool reduced = false;
    for (int k = 0; k < m->nparts; ++k)
        reduced |= gives_vectors(m, k) && tables->parts[k].reduced;
    if (reduced) {
        TAKE(f.basis, scratch, (int64_t)f.reduced * f.whole);
        TAKE(f.half, scratch, (int64_t)f.reduced * f.whole);
        TAKE(f.square, scratch, (int64_t)f.whole * f.whole);
        join_bases(tables, type, &f);
    }
    double *weight, *bias, *timestep;
    TAKE(weight, memory, (int64_t)last->inputs * f.outputs);
    TAKE(bias, memory, f.outputs);
    TAKE(timestep, memory, f.outputs);
    for (int64_t i = 0; i < last->inputs; ++i)
        fold_row(&f, last->weight + i * last->outputs, weight + i * f.outputs);
    fold_row(&f, last->bias, bias);
    for (int32_t k = 0; k < f.outputs; ++k)
        timestep[k] = 1;
    *made = (layer){.inputs = last->inputs,
                    .outputs = f.outputs,
                    .weight = weight,
                    .bias = bias,
                    .timestep = timestep};
    return ENVMAT_OK;
}
