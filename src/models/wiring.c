#include "models/wiring.h"

int evm_open_wiring(wiring *w, arena *memory, program *p, int32_t most_steps, envmat_error *error) {
    enum { OF_FITTING = 4 * MOST_LAYERS + 8 };
    *w = (wiring){memory, p, most_steps + OF_FITTING, false};
    TAKE(p->steps, memory, w->capacity);
    TAKE(p->tensors, memory, w->capacity);
    TAKE(p->stages, memory, w->capacity);
    return ENVMAT_OK;
}

term evm_add_step(wiring *w, domain over, int32_t width, step s) {
    program *p = w->program;
    w->failed |= p->nsteps == w->capacity;
    if (w->failed) return (term){0};
    if (s.kind == STEP_DENSE && !s.bias) s.bias = evm_new_weights(w, 1, width);
    p->steps[p->nsteps] = s;
    p->tensors[p->nsteps] = (tensor){.domain = over, .width = padded_width(width)};
    return (term){.tensor = p->nsteps++};
}

double *evm_new_weights(wiring *w, int32_t rows, int32_t width) {
    double *made = evm_arena_take(w->memory, (int64_t)rows * padded_width(width), sizeof *made);
    w->failed |= !made;
    return made;
}

void evm_put_block(double *weights, int32_t width, int32_t row, int32_t column, weight_block b) {
    for (int64_t i = 0; i < b.rows && weights; ++i)
        for (int64_t k = 0; k < b.columns; ++k)
            weights[(row + i) * padded_width(width) + column + k] =
                b.at ? b.at[i * b.pitch + k] : i == k;
}

const double *evm_padded_copy(wiring *w, weight_block b) {
    double *copy = evm_new_weights(w, b.rows, b.columns);
    evm_put_block(copy, b.columns, 0, 0, b);
    return copy;
}

static bool is_zero(const double *values, int32_t count) {
    for (int32_t k = 0; k < count; ++k)
        if (values[k] != 0) return false;
    return true;
}

step evm_product(wiring *w, term x, weight_block b, const double *bias) {
    while (b.rows > 1 && is_zero(b.at + (int64_t)(b.rows - 1) * b.pitch, b.columns))
        --b.rows;
    step s = {STEP_DENSE, b.rows, 1, {x}, .weight = evm_padded_copy(w, b)};
    if (bias) s.bias = evm_padded_copy(w, (weight_block){bias, 1, b.columns, 0});
    return s;
}

/* A layer's inputs lie in several tensors. */
typedef struct layer_inputs {
    term pieces[3];
    int32_t counts[3];
} layer_inputs;

/* What a skip passes on of the piece that starts at input `first`. */
static term pass_on(wiring *w, const layer *l, term piece, int32_t first, int32_t count) {
    if (count == l->outputs) return piece;
    double *weight = evm_new_weights(w, count, l->outputs);
    for (int32_t at = first; at < l->outputs; at += l->inputs)
        evm_put_block(weight, l->outputs, 0, at, (weight_block){NULL, count, count, 0});
    return evm_add_step(w, DOMAIN_NODES, l->outputs,
                        (step){STEP_DENSE, count, 1, {piece}, .weight = weight});
}

static term wire_layer(wiring *w, const layer *l, layer_inputs x) {
    const int32_t width = l->outputs;
    double *ones = evm_new_weights(w, 1, width);
    for (int32_t k = 0; k < width && ones; ++k)
        ones[k] = 1;
    step all =
        evm_product(w, x.pieces[0], (weight_block){l->weight, x.counts[0], width, width}, l->bias);
    step mix = {STEP_MIX, .nterms = 1};
    for (int32_t k = 0, first = 0; k < 3; first += x.counts[k++]) {
        const weight_block own = {l->weight + (int64_t)first * width, x.counts[k], width, width};
        if (k && own.rows)
            add_term(&all,
                     evm_add_step(w, DOMAIN_NODES, width, evm_product(w, x.pieces[k], own, NULL)));
        if (!l->skip || !own.rows) continue;
        add_term(&mix, pass_on(w, l, x.pieces[k], first, own.rows));
        mix.terms[mix.nterms - 1].factors = ones;
    }
    all.activation = l->activation;
    all.threshold = l->threshold;
    mix.terms[0] = evm_add_step(w, DOMAIN_NODES, width, all);
    mix.terms[0].factors = evm_padded_copy(w, (weight_block){l->timestep, 1, width, 0});
    return evm_add_step(w, DOMAIN_NODES, width, mix);
}

void evm_wire_fitting(wiring *w, const envmat_model *m, const network *net, const term pieces[2],
                      const int32_t counts[2]) {
    layer_inputs x = {{pieces[0], pieces[1]},
                      {counts[0], counts[1], m->fparam.count + m->aparam.count}};
    if (x.counts[2])
        x.pieces[2] = evm_add_step(w, DOMAIN_NODES, x.counts[2], (step){.kind = STEP_PARAMETERS});
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l)
        x = (layer_inputs){{wire_layer(w, l, x)}, {l->outputs}};
    w->program->outputs = x.pieces[0].tensor;
    for (int k = 0; k < 2; ++k) {
        w->program->described[k].tensor = pieces[counts[k] ? k : 0].tensor;
        w->program->described[k].count = counts[k];
    }
}

/* `places` gets each step's new number. */
static void drop_unused(program *p, int32_t *places) {
    if (!p->nvectors) p->vectors = p->outputs;
    places[p->outputs] = places[p->vectors] = 1;
    for (int32_t k = p->outputs; k >= 0; --k)
        for (int32_t n = 0; places[k] && n < p->steps[k].nterms; ++n)
            places[p->steps[k].terms[n].tensor] = 1;
    int32_t kept = 0;
    for (int32_t k = 0; k < p->nsteps; ++k) {
        if (!places[k]) continue;
        p->tensors[kept] = p->tensors[k];
        step *s = memmove(&p->steps[kept], &p->steps[k], sizeof *s);
        for (term *t = s->terms; t < s->terms + s->nterms; ++t)
            t->tensor = places[t->tensor];
        places[k] = kept++;
    }
    p->nsteps = kept;
    p->outputs = places[p->outputs];
    p->vectors = places[p->vectors];
    for (int k = 0; k < 2; ++k)
        p->described[k].tensor = places[p->described[k].tensor];
}

static stage_kind stage_of(const program *p, int32_t k) {
    if (p->steps[k].kind == STEP_EXCHANGE) return STAGE_OF_EXCHANGE;
    const bool of_nodes = p->tensors[k].domain == DOMAIN_NODES && p->steps[k].kind != STEP_SUM;
    return of_nodes ? STAGE_OF_NODES : STAGE_OF_CENTRES;
}

int evm_close_wiring(wiring *w, envmat_error *error) {
    program *p = w->program;
    if (w->failed) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model");
    int32_t *places;
    TAKE(places, w->memory, p->nsteps);
    drop_unused(p, places);
    for (int32_t k = 0; k < p->nsteps; ++k) {
        const step *s = &p->steps[k];
        tensor *made = &p->tensors[k];
        if (!k || stage_of(p, k) != stage_of(p, k - 1))
            p->stages[p->nstages++] = (program_stage){stage_of(p, k), k, k};
        made->stage = p->nstages - 1;
        ++p->stages[made->stage].end;
        made->varies = s->kind == STEP_EDGES || s->kind == STEP_ANGLES;
        for (const term *t = s->terms; t < s->terms + s->nterms; ++t) {
            tensor *read = &p->tensors[t->tensor];
            made->varies |= read->varies;
            read->carried |= read->domain >= DOMAIN_EDGES && read->stage != made->stage;
        }
        if (s->kind == STEP_EXCHANGE) p->exchange_width = MAX(s->count, p->exchange_width);
    }
    return ENVMAT_OK;
}
