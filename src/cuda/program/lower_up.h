/* The instructions that make a step's value. */
#ifndef ENVMAT_CUDA_PROGRAM_LOWER_UP_H
#define ENVMAT_CUDA_PROGRAM_LOWER_UP_H

#include "cuda/program/lowering.h"

static version new_version(lowering *w, int32_t k) {
    return (version){new_buffer(w, w->p->tensors[k].domain, stored_width(w, k)), w->turn};
}

static slot new_value(lowering *w, int32_t k) {
    w->tensors[k].value = new_version(w, k);
    return writes(w->tensors[k].value.buffer);
}

static bool is_at_hand(const lowering *w, int32_t k, version v) {
    return v.buffer && (w->tensors[k].kept || v.turn == w->turn || !goes_back(w));
}

static void lower_step(lowering *w, int32_t k);

/* NOLINTBEGIN(misc-no-recursion): a value is made from earlier ones */
static slot value_of(lowering *w, term t) {
    const int32_t k = w->tensors[t.tensor].alias;
    if (!is_at_hand(w, k, w->tensors[k].value)) lower_step(w, k);
    return (slot){{w->tensors[k].value.buffer}, .column = t.column, .reading = (uint8_t)t.reading};
}

static instruction from_step(const lowering *w, int32_t k, action doing) {
    const step *s = &w->p->steps[k];
    const packed_step *packed = &w->steps->at[k];
    return (instruction){doing,
                         w->p->tensors[k].domain,
                         stored_width(w, k),
                         s->count,
                         packed->depth,
                         .activation = s->activation,
                         .matrix_scale = packed->matrix_scale,
                         .matrix = packed->matrix,
                         .numbers = packed->numbers,
                         .otherwise = packed->otherwise,
                         .threshold = s->threshold,
                         .scale = s->scale};
}

/* The steps that end a pass; 0 for one that it lacks. */
typedef struct pass_ends {
    int32_t sum, mix;
} pass_ends;

static pass_ends ends_of(const lowering *w, int32_t k, bool shared) {
    const int32_t partner = shared ? w->steps->roles[k].partner : 0;
    return w->p->steps[k].kind == STEP_SUM ? (pass_ends){k, partner} : (pass_ends){partner, k};
}

static int32_t first_layer(const lowering *w, pass_ends ends) {
    return w->steps->roles[ends.sum ? ends.sum : ends.mix].layer;
}

static instruction pass_to(lowering *w, pass_ends ends, action doing) {
    const step *layer = &w->p->steps[first_layer(w, ends)];
    instruction pass = from_step(w, first_layer(w, ends), doing);
    pass.slots[SLOT_X] = value_of(w, layer->terms[0]);
    pass.slots[SLOT_GROUP] = value_of(w, layer->terms[1]);
    pass.slots[SLOT_MEMBER] = value_of(w, layer->terms[2]);
    pass.count = ends.sum ? pass.width : 0;
    pass.width = pass.count + (ends.mix ? w->p->tensors[ends.mix].width : 0);
    if (ends.sum) {
        pass.scale = w->p->steps[ends.sum].scale;
        pass.slots[SLOT_WEIGHTS] = value_of(w, w->p->steps[ends.sum].terms[1]);
    }
    if (ends.mix) {
        pass.slots[SLOT_X].factors = w->steps->at[ends.mix].factors[0];
        pass.numbers = w->steps->at[ends.mix].factors[1];
    }
    return pass;
}

/* The way back has kept the sum, and makes only the mix again. */
static void lower_pass(lowering *w, int32_t k) {
    const pass_ends ends = ends_of(w, k, !goes_back(w));
    instruction pass = pass_to(w, ends, DO_PASS);
    if (ends.mix) {
        const step *mix = &w->p->steps[ends.mix];
        if (mix->nterms > 2) pass.slots[SLOT_THIRD] = value_of(w, mix->terms[2]);
        pass.slots[SLOT_THIRD].factors = w->steps->at[ends.mix].factors[2];
        pass.otherwise = w->steps->at[ends.mix].otherwise;
        pass.slots[SLOT_OUT] = new_value(w, ends.mix);
    }
    if (ends.sum) pass.slots[SLOT_SUMS] = new_value(w, ends.sum);
    emit(w, pass);
}

static void lower_step(lowering *w, int32_t k) {
    static const action actions[] = {
        [STEP_TYPE] = DO_TABLE,   [STEP_STATE] = DO_PRODUCT, [STEP_PARAMETERS] = DO_PARAMETERS,
        [STEP_EDGES] = DO_EDGES,  [STEP_ANGLES] = DO_ANGLES, [STEP_DENSE] = DO_PRODUCT,
        [STEP_MIX] = DO_PRODUCT,  [STEP_SUM] = DO_SUM,       [STEP_GRAM] = DO_GRAM,
        [STEP_EXCHANGE] = DO_SEND};
    const step *s = &w->p->steps[k];
    tensor_state *own = &w->tensors[k];
    if (w->steps->roles[k].layer) {
        lower_pass(w, k);
        return;
    }
    instruction made = from_step(w, k, is_outer(w->p, k) ? DO_OUTER : actions[s->kind]);
    made.slots[SLOT_OUT] = new_value(w, k);
    for (int32_t n = 0; n < s->nterms; ++n) {
        slot x = value_of(w, s->terms[n]);
        x.factors = w->steps->at[k].factors[n];
        const bool adds = made.action == DO_PRODUCT && (n || !made.matrix);
        made.slots[adds ? SLOT_TERMS + made.nterms++ : n ? SLOT_WEIGHTS : SLOT_X] = x;
    }
    if (s->kind == STEP_EXCHANGE) made.slots[SLOT_OUT].reading = READ_OWN_ATOM;
    if (s->kind == STEP_SUM) {
        made.over = w->p->tensors[s->terms[1].tensor].domain;
        made.width /= s->count;
    }
    if (s->kind == STEP_DENSE && s->activation != ACTIVATION_LINEAR && w->p->tensors[k].varies &&
        (own->kept || goes_back(w))) {
        own->slopes = new_version(w, k);
        made.slots[SLOT_SLOPES] = writes(own->slopes.buffer);
    }
    emit(w, made);
}
/* NOLINTEND(misc-no-recursion) */

/* The product that made the centres' rows makes the ghosts' from what travels. */
static void lower_travel(lowering *w, int32_t k) {
    const step *s = &w->p->steps[k];
    const int32_t rows = new_buffer(w, DOMAIN_ATOMS, s->count);
    emit_for_host(
        w, OF_NODES,
        (instruction){DO_SEND, DOMAIN_NODES, s->count,
                      .slots = {read_with(writes(rows), READ_OWN_ATOM), value_of(w, s->terms[0])}},
        rows);
    instruction product = from_step(w, s->terms[0].tensor, DO_PRODUCT);
    product.slots[SLOT_OUT] = writes(w->tensors[k].value.buffer);
    product.slots[SLOT_X] = reads(rows);
    emit_for_host(w, OF_TILES, product, 0);
}

#endif
