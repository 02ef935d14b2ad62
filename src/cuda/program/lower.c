/* From a program's steps to instructions, up and back.
 *
 * The way back keeps the tensors of nodes and atoms, the geometry, all sums, and what some stages
 * carry on. Each stage of centres makes again what else its adjoints read. */
#include "cuda/program/listing.h"

/* Up to so many stages of centres keep what they carry. A deeper program has that many stretches.
 */
enum { ALL_KEPT = 6, STRETCHES = 4 };

/* A buffer, and the launch that makes it. */
typedef struct version {
    int32_t buffer, launch;
} version;

typedef struct tensor_state {
    int32_t alias; /* all stages share the first one's geometry */
    bool kept;
    version value, slopes;
    int32_t gradient;
    bool *filled; /* each patch of that */
} tensor_state;

typedef struct lowering {
    listing *l;
    const packed_steps *steps;
    const program *p;
    tensor_state *tensors;
    int32_t instruction_room, buffer_room;
    int32_t pulls; /* a buffer of no width, which stands for the edges' own gradients */
} lowering;

/* Returns `items`, with room for one more than `count`. */
static void *with_room(listing *l, void *items, int32_t count, int32_t *room, size_t size) {
    if (count < *room) return items;
    void *more = take_for(l, 2 * count + 64, size);
    if (!more) return items;
    *room = 2 * count + 64;
    return items ? memcpy(more, items, count * size) : more;
}

static int32_t new_buffer(lowering *w, domain over, int32_t width) {
    listing *l = w->l;
    l->buffers = with_room(l, l->buffers, l->nbuffers, &w->buffer_room, sizeof *l->buffers);
    if (l->failed) return 0;
    l->buffers[l->nbuffers] = (buffer){over, width};
    return l->nbuffers++;
}

static void emit(lowering *w, instruction made) {
    listing *l = w->l;
    l->instructions =
        with_room(l, l->instructions, l->ninstructions, &w->instruction_room, sizeof made);
    if (l->failed) return;
    l->instructions[l->ninstructions++] = made;
    l->launches[l->nlaunches - 1].end = l->ninstructions;
}

static void begin_launch(lowering *w, launch_rows rows, bool back) {
    listing *l = w->l;
    const program_launch *last = &l->launches[MAX(l->nlaunches - 1, 0)];
    if (!l->nlaunches || last->rows != rows || last->back != back || last->exchanged.rows.buffer)
        l->launches[l->nlaunches++] =
            (program_launch){rows, l->ninstructions, l->ninstructions, .back = back};
}

static int32_t stored_width(const lowering *w, int32_t k) {
    const step_kind kind = w->p->steps[k].kind;
    return kind == STEP_EDGES    ? EDGE_PITCH
           : kind == STEP_ANGLES ? ANGLE_PITCH
                                 : w->p->tensors[k].width;
}

static slot reads(int32_t buffer) {
    return (slot){.rows.buffer = buffer};
}

static slot writes(int32_t buffer) {
    return (slot){.rows.buffer = buffer, .written = true};
}

static slot read_with(slot s, int reading) {
    s.reading = (uint8_t)reading;
    return s;
}

static version new_version(lowering *w, int32_t k) {
    return (version){new_buffer(w, w->p->tensors[k].domain, stored_width(w, k)), w->l->nlaunches};
}

static bool is_at_hand(const lowering *w, int32_t k, version v) {
    return v.buffer && (w->tensors[k].kept || v.launch == w->l->nlaunches ||
                        !w->l->launches[w->l->nlaunches - 1].back);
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
                         .threshold = s->threshold,
                         .scale = s->scale};
}

/* The dense step that runs in a pass with step k, or -1. */
static int32_t layer_before(const lowering *w, int32_t k) {
    const step *s = &w->p->steps[k];
    for (const term *t = s->terms; t < s->terms + s->nterms; ++t)
        if (w->steps->fused[t->tensor]) return t->tensor;
    return -1;
}

static instruction pass_to(lowering *w, int32_t k, action doing) {
    const step *s = &w->p->steps[k], *layer = &w->p->steps[layer_before(w, k)];
    instruction pass = from_step(w, layer_before(w, k), doing);
    pass.slots[SLOT_X] = value_of(w, layer->terms[0]);
    pass.slots[SLOT_GROUP] = value_of(w, layer->terms[1]);
    pass.slots[SLOT_MEMBER] = value_of(w, layer->terms[2]);
    pass.scale = s->scale;
    if (s->kind == STEP_SUM) pass.slots[SLOT_WEIGHTS] = value_of(w, s->terms[1]);
    pass.slots[SLOT_X].factors = w->steps->at[k].factors[0];
    pass.numbers = w->steps->at[k].factors[1];
    return pass;
}

/* Emits a pass that leaves a row for each tile in slot `which`, and then their sum. */
static void emit_with_sum(lowering *w, instruction pass, int which, slot sums) {
    const int32_t tiles = new_buffer(w, pass.over, pass.width);
    pass.slots[which] = writes(tiles);
    emit(w, pass);
    emit(w, (instruction){DO_SPREAD, pass.over, pass.width,
                          .slots = {read_with(sums, READ_TILES), reads(tiles)}});
}

static void lower_pass(lowering *w, int32_t k, slot out) {
    const step *s = &w->p->steps[k];
    instruction pass = pass_to(w, k, DO_PASS);
    if (s->kind == STEP_SUM) {
        emit_with_sum(w, pass, SLOT_OUT, out);
        return;
    }
    if (s->nterms > 2) pass.slots[SLOT_THIRD] = value_of(w, s->terms[2]);
    pass.slots[SLOT_THIRD].factors = w->steps->at[k].factors[2];
    pass.slots[SLOT_OUT] = out;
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
    own->value = new_version(w, k);
    if (layer_before(w, k) >= 0) {
        lower_pass(w, k, writes(own->value.buffer));
        return;
    }
    instruction made = from_step(w, k, actions[s->kind]);
    made.slots[SLOT_OUT] = writes(own->value.buffer);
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
        (own->kept || w->l->launches[w->l->nlaunches - 1].back)) {
        own->slopes = new_version(w, k);
        made.slots[SLOT_SLOPES] = writes(own->slopes.buffer);
    }
    emit(w, made);
}
/* NOLINTEND(misc-no-recursion) */

/* A neighbour's gradient goes to the edge, so that no two blocks add to one row. */
static domain gradient_domain(const lowering *w, int32_t k) {
    return w->p->tensors[k].domain == DOMAIN_ATOMS ? DOMAIN_EDGES : w->p->tensors[k].domain;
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
    const reading way = t.reading == READ_NEIGHBOR ? READ_SAME : t.reading;
    return (slot){{own->gradient}, NULL, t.column, 0, (uint8_t)way, true, !fresh};
}

static void spread(lowering *w, int32_t k, int32_t n, slot gate) {
    const term t = w->p->steps[k].terms[n];
    if (!w->p->tensors[t.tensor].varies) return;
    instruction made = {DO_SPREAD, w->p->tensors[k].domain, w->p->tensors[k].width,
                        .count = gradient_domain(w, t.tensor)};
    made.slots[SLOT_X] = gradient_of(w, k);
    made.slots[SLOT_X].factors = w->steps->at[k].factors[n];
    made.slots[SLOT_GATE] = gate;
    made.slots[SLOT_OUT] = share_for(w, t, made.width, true);
    emit(w, made);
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
    const packed_step *packed = &w->steps->at[k];
    instruction made = {DO_PRODUCT,
                        w->p->tensors[k].domain,
                        MIN(padded_width(s->count), stored_width(w, x.tensor) - x.column),
                        .depth = w->p->tensors[k].width / PATCH,
                        .matrix_scale = packed->matrix_scale,
                        .matrix = packed->turned};
    made.slots[SLOT_X] = gradient_of(w, k);
    made.slots[SLOT_GATE] = gate;
    made.slots[SLOT_OUT] = share_for(w, x, made.width, made.over == gradient_domain(w, x.tensor));
    emit(w, made);
}

static void reverse_pass(lowering *w, int32_t k) {
    const step *s = &w->p->steps[k], *layer = &w->p->steps[layer_before(w, k)];
    if (s->kind == STEP_MIX && s->nterms > 2) spread(w, k, 2, reads(0));
    instruction pass = pass_to(w, k, DO_PASS_BACK);
    pass.slots[SLOT_BY_OUT] = gradient_of(w, k);
    pass.slots[SLOT_OUT] =
        share_for(w, layer->terms[0], w->p->tensors[layer->terms[0].tensor].width, true);
    if (s->kind == STEP_SUM) pass.slots[SLOT_BY_WEIGHTS] = share_for(w, s->terms[1], 1, false);
    pass.slots[SLOT_BY_MEMBER] = share_for(w, layer->terms[2], pass.width, true);
    const slot by_group = share_for(w, layer->terms[1], pass.width, true);
    if (by_group.rows.buffer)
        emit_with_sum(w, pass, SLOT_BY_GROUP, by_group);
    else
        emit(w, pass);
}

static void reverse_exchange(lowering *w, int32_t k) {
    const int32_t width = w->p->tensors[k].width, atoms = new_buffer(w, DOMAIN_ATOMS, width);
    const slot of_edges = gradient_of(w, k);
    begin_launch(w, OF_ATOMS, true);
    emit(w, (instruction){DO_GATHER, DOMAIN_ATOMS, width, .slots = {writes(atoms), of_edges}});
    w->l->launches[w->l->nlaunches - 1].exchanged = reads(atoms);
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
    if (layer_before(w, k) >= 0) {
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

static void choose_kept(lowering *w) {
    const program *p = w->p;
    int32_t depth = 0, geometry[2] = {-1, -1};
    for (int32_t n = 0; n < p->nstages; ++n)
        depth += p->stages[n].kind == STAGE_OF_CENTRES;
    const int32_t stride = depth <= ALL_KEPT ? 1 : (int32_t)divide_up(depth, STRETCHES);
    for (int32_t k = 0, reached = 0; k < p->nsteps; ++k) {
        const step_kind kind = p->steps[k].kind;
        const program_stage *stage = &p->stages[p->tensors[k].stage];
        const bool measures = kind == STEP_EDGES || kind == STEP_ANGLES;
        reached += stage->kind == STAGE_OF_CENTRES && k == stage->first;
        if (measures && geometry[kind == STEP_ANGLES] < 0) geometry[kind == STEP_ANGLES] = k;
        w->tensors[k] =
            (tensor_state){measures ? geometry[kind == STEP_ANGLES] : k,
                           measures || kind == STEP_SUM || p->tensors[k].domain <= DOMAIN_ATOMS ||
                               (p->tensors[k].carried && reached % stride == 0),
                           .filled = take_for(w->l, p->tensors[k].width / PATCH, sizeof(bool))};
    }
}

/* Also begins the launch that it belongs to. */
static bool takes_a_turn(lowering *w, int32_t k, bool back) {
    const stage_kind kind = w->p->stages[w->p->tensors[k].stage].kind;
    if (w->steps->fused[k] || w->tensors[k].alias != k || (back && !w->p->tensors[k].varies))
        return false;
    if (!back || kind != STAGE_OF_EXCHANGE)
        begin_launch(w, kind == STAGE_OF_CENTRES ? OF_CENTRES : OF_NODES, back);
    return true;
}

static void read_out(lowering *w) {
    const program *p = w->p;
    const term energy = {.tensor = p->energy};
    emit(w, (instruction){DO_ENERGY, DOMAIN_NODES, 1, .numbers = w->steps->energy_bias,
                          .slots[SLOT_X] = value_of(w, energy)});
    for (int k = 0; k < 2; ++k)
        emit(w,
             (instruction){DO_DESCRIBE, DOMAIN_NODES, p->described[k].count,
                           .depth = k * p->described[0].count,
                           .slots[SLOT_X] = value_of(w, (term){.tensor = p->described[k].tensor})});
    begin_launch(w, OF_NODES, true);
    const int32_t width = p->tensors[p->energy].width;
    emit(w, (instruction){DO_TABLE, DOMAIN_NODES, width, .numbers = w->steps->seeds,
                          .slots = {share_for(w, energy, width, true)}});
}

void evm_lower_program(const packed_steps *steps, listing *l) {
    const program *p = steps->program;
    lowering w = {l, steps, p, .tensors = take_for(l, p->nsteps, sizeof *w.tensors)};
    l->launches = take_for(l, 3 * p->nsteps + 1, sizeof *l->launches);
    new_buffer(&w, DOMAIN_NODES, 0);
    w.pulls = new_buffer(&w, DOMAIN_EDGES, 0);
    if (!l->failed) choose_kept(&w);
    for (int32_t k = 0; k < p->nsteps && !l->failed; ++k) {
        if (!takes_a_turn(&w, k, false)) continue;
        lower_step(&w, k);
        if (p->steps[k].kind == STEP_EXCHANGE)
            l->launches[l->nlaunches - 1].exchanged = reads(w.tensors[k].value.buffer);
    }
    if (!l->failed) read_out(&w);
    for (int32_t k = p->nsteps - 1; k >= 0 && !l->failed; --k)
        if (takes_a_turn(&w, k, true)) reverse_step(&w, k);
}
