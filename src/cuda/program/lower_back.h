/* The instructions of a step's adjoint. */
#ifndef ENVMAT_CUDA_PROGRAM_LOWER_BACK_H
#define ENVMAT_CUDA_PROGRAM_LOWER_BACK_H

#include "cuda/program/lower_up.h"

static domain gradient_domain(const lowering *w, int32_t k) {
    const domain own = w->p->tensors[k].domain;
    return own == DOMAIN_ATOMS && !w->l->scatters ? DOMAIN_EDGES : own;
}

/* Clears those patches of the gradient, within these columns, that nothing has written yet. */
static void fill_gradient(lowering *w, int32_t k, int32_t column, int32_t width) {
    tensor_state *own = &w->tensors[k];
    const int32_t end = (int32_t)divide_up(column + width, PATCH);
    if (!own->gradient) own->gradient = new_buffer(w, gradient_domain(w, k), stored_width(w, k));
    for (int32_t first = column / PATCH, last = first; first < end; first = ++last) {
        while (last < end && !own->filled[last])
            own->filled[last++] = true;
        slot out = writes(own->gradient);
        out.column = first * PATCH;
        const int32_t cleared = MIN(last * PATCH, stored_width(w, k)) - out.column;
        if (last > first)
            emit(w, (instruction){DO_PRODUCT, gradient_domain(w, k), cleared, .slots = {out}});
    }
}

static slot gradient_of(lowering *w, int32_t k) {
    fill_gradient(w, k, 0, stored_width(w, k));
    return reads(w->tensors[k].gradient);
}

/* Where an instruction puts its share of a term's gradient. The first that covers all rows of its
 * columns need not add. */
static slot share_for(lowering *w, term t, int32_t width, bool all_rows) {
    const int32_t k = w->tensors[t.tensor].alias, first = t.column / PATCH;
    tensor_state *own = &w->tensors[k];
    if (!w->p->tensors[k].varies) return reads(0);
    bool fresh = all_rows && t.column % PATCH == 0 && width % PATCH == 0;
    for (int32_t n = 0; n < width / PATCH; ++n)
        fresh &= !own->filled[first + n];
    if (fresh) memset(own->filled + first, true, width / PATCH);
    fill_gradient(w, k, t.column, width);
    const reading way = t.reading == READ_NEIGHBOR && !w->l->scatters ? READ_SAME : t.reading;
    return (slot){{own->gradient}, NULL, t.column, 0, (uint8_t)way, true, !fresh};
}

static void spread(lowering *w, int32_t k, int32_t n, slot gate) {
    const term t = w->p->steps[k].terms[n];
    if (!w->p->tensors[t.tensor].varies) return;
    const domain to = t.reading == READ_NEIGHBOR ? DOMAIN_EDGES : w->p->tensors[t.tensor].domain;
    instruction made = {DO_SPREAD, w->p->tensors[k].domain, w->p->tensors[k].width,
                        .count = (int32_t)to};
    made.slots[SLOT_X] = gradient_of(w, k);
    made.slots[SLOT_X].factors = w->steps->at[k].factors[n];
    made.slots[SLOT_GATE] = gate;
    made.slots[SLOT_OUT] = share_for(w, t, made.width, true);
    emit(w, made);
}

static instruction turned_product(const lowering *w, int32_t k) {
    const step *s = &w->p->steps[k];
    const packed_step *packed = &w->steps->at[k];
    const term x = s->terms[0];
    return (instruction){DO_PRODUCT,
                         w->p->tensors[k].domain,
                         MIN(padded_width(s->count), stored_width(w, x.tensor) - x.column),
                         .depth = w->p->tensors[k].width / PATCH,
                         .matrix_scale = packed->matrix_scale,
                         .matrix = packed->turned};
}

static void reverse_dense(lowering *w, int32_t k) {
    const step *s = &w->p->steps[k];
    const bool gated = s->kind == STEP_DENSE && s->activation != ACTIVATION_LINEAR;
    if (gated && !is_at_hand(w, k, w->tensors[k].slopes)) lower_step(w, k);
    const slot gate = reads(gated ? w->tensors[k].slopes.buffer : 0);
    for (int32_t n = s->weight != NULL; n < s->nterms; ++n)
        spread(w, k, n, gate);
    const term x = s->terms[0];
    if (!s->weight || !w->p->tensors[x.tensor].varies) return;
    const bool outer = is_outer(w->p, k);
    instruction made = outer ? from_step(w, k, DO_OUTER_BACK) : turned_product(w, k);
    made.slots[SLOT_X] = gradient_of(w, k);
    made.slots[SLOT_X].factors = w->steps->at[k].factors[0];
    made.slots[SLOT_GATE] = gate;
    made.slots[SLOT_OUT] =
        share_for(w, x, outer ? 1 : made.width, made.over == gradient_domain(w, x.tensor));
    emit(w, made);
}

static void reverse_pass(lowering *w, int32_t k) {
    const pass_ends ends = ends_of(w, k, true);
    const step *layer = &w->p->steps[first_layer(w, ends)];
    instruction pass = pass_to(w, ends, DO_PASS_BACK);
    if (ends.mix) pass.slots[SLOT_BY_OUT] = gradient_of(w, ends.mix);
    if (ends.sum) {
        pass.slots[SLOT_SUMS] = gradient_of(w, ends.sum);
        pass.slots[SLOT_BY_WEIGHTS] = share_for(w, w->p->steps[ends.sum].terms[1], 1, false);
    }
    pass.slots[SLOT_OUT] =
        share_for(w, layer->terms[0], w->p->tensors[layer->terms[0].tensor].width, true);
    const bool whole = pass.over == DOMAIN_EDGES; /* on angles, several warps add to a row */
    pass.slots[SLOT_BY_MEMBER] = share_for(w, layer->terms[2], pass.width, whole);
    pass.slots[SLOT_BY_GROUP] = share_for(w, layer->terms[1], pass.width, whole);
    emit(w, pass);
    if (ends.mix && w->p->steps[ends.mix].nterms > 2) spread(w, ends.mix, 2, reads(0));
}

/* What comes back stands for the whole gradient, in the columns that are the product's input. */
static void reverse_travel(lowering *w, int32_t k, int32_t atoms) {
    const step *s = &w->p->steps[k];
    const int32_t rows = new_buffer(w, DOMAIN_ATOMS, s->count), width = w->p->tensors[k].width;
    instruction product = turned_product(w, s->terms[0].tensor);
    product.slots[SLOT_OUT] = writes(rows);
    product.slots[SLOT_X] = reads(atoms);
    emit_for_host(w, OF_TILES, product, rows);
    instruction copy = {DO_PRODUCT, DOMAIN_NODES, s->count, .nterms = 1, .slots = {writes(atoms)}};
    copy.slots[SLOT_TERMS] = reads(rows);
    emit_for_host(w, OF_TILES, copy, 0);
    slot rest = writes(atoms);
    rest.column = s->count;
    emit(w, (instruction){DO_PRODUCT, DOMAIN_NODES, width - s->count, .slots = {rest}});
}

static void reverse_exchange(lowering *w, int32_t k) {
    const int32_t width = w->p->tensors[k].width;
    const slot given = gradient_of(w, k);
    const int32_t atoms = w->l->scatters ? given.rows.buffer : new_buffer(w, DOMAIN_ATOMS, width);
    if (!w->l->scatters) {
        begin_launch(w, OF_ATOMS, true);
        emit(w, (instruction){DO_GATHER, DOMAIN_ATOMS, width, .slots = {writes(atoms), given}});
    }
    reverse_travel(w, k, atoms);
    begin_launch(w, OF_NODES, true);
    instruction made = {DO_PRODUCT, DOMAIN_NODES, width, .nterms = 1};
    made.slots[SLOT_TERMS] = read_with(reads(atoms), READ_OWN_ATOM);
    made.slots[SLOT_OUT] = share_for(w, w->p->steps[k].terms[0], width, true);
    emit(w, made);
}

static void reverse_reduction(lowering *w, int32_t k) {
    const step *s = &w->p->steps[k];
    const bool sums = s->kind == STEP_SUM;
    instruction made = from_step(w, k, sums ? DO_SUM_BACK : DO_GRAM_BACK);
    made.slots[SLOT_X] = value_of(w, s->terms[0]);
    made.slots[SLOT_BY_OUT] = gradient_of(w, k);
    if (sums) {
        made.over = w->p->tensors[s->terms[1].tensor].domain;
        made.width /= s->count;
        made.slots[SLOT_WEIGHTS] = value_of(w, s->terms[1]);
        made.slots[SLOT_BY_WEIGHTS] = share_for(w, s->terms[1], s->count, false);
    }
    made.slots[SLOT_OUT] =
        share_for(w, s->terms[0], sums ? made.width : 3 * made.width / s->count, true);
    emit(w, made);
}

static void reverse_step(lowering *w, int32_t k) {
    const step_kind kind = w->p->steps[k].kind;
    if (w->steps->roles[k].layer) {
        reverse_pass(w, k);
    } else if (kind == STEP_EXCHANGE) {
        reverse_exchange(w, k);
    } else if (kind == STEP_SUM || kind == STEP_GRAM) {
        reverse_reduction(w, k);
    } else if (kind == STEP_EDGES || kind == STEP_ANGLES) {
        instruction made = from_step(w, k, kind == STEP_EDGES ? DO_EDGES_BACK : DO_ANGLES_BACK);
        made.slots[SLOT_X] = gradient_of(w, k);
        made.slots[SLOT_OUT] = writes(w->pulls);
        emit(w, made);
    } else {
        reverse_dense(w, k);
    }
}

#endif
