/* From a program's steps to instructions, up and back.
 *
 * The way back keeps the tensors of nodes and atoms, the geometry and all sums. What a stage of
 * centres carries on is a state, of which a deep program holds only some. Each stage makes again
 * what else its adjoints read. */
#include "cuda/program/listing.h"

/* Up to so many stages of centres hold every state. More have slots for some, and one more
 * in the memory that scattering spares. */
enum { ALL_HELD = 6, LEAST_SLOTS = 3, STAGES_PER_SLOT = 5 };

/* A buffer, and the turn of a stage that makes it. */
typedef struct version {
    int32_t buffer, turn;
} version;

typedef struct tensor_state {
    int32_t alias; /* all stages share the first one's geometry */
    bool kept;
    int32_t state; /* that it is part of, or 0 */
    version value, slopes;
    int32_t gradient;
    bool *filled; /* each patch of that */
} tensor_state;

typedef struct lowering {
    listing *l;
    const packed_steps *steps;
    const program *p;
    tensor_state *tensors;
    int32_t instruction_room, launch_room, buffer_room;
    int32_t turn, slots;
    bool *held;    /* each state */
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

static void begin_launch(lowering *w, launch_rows rows, bool back) {
    listing *l = w->l;
    l->launches = with_room(l, l->launches, l->nlaunches, &w->launch_room, sizeof *l->launches);
    if (l->failed) return;
    const program_launch *last = &l->launches[MAX(l->nlaunches - 1, 0)];
    if (l->nlaunches && last->first == last->end)
        --l->nlaunches;
    else if (l->nlaunches && last->rows == rows && last->back == back && !last->for_host)
        return;
    l->launches[l->nlaunches++] =
        (program_launch){rows, l->ninstructions, l->ninstructions, .back = back};
}

static bool goes_back(const lowering *w) {
    return w->l->launches[w->l->nlaunches - 1].back;
}

static void emit(lowering *w, instruction made) {
    listing *l = w->l;
    if (is_pass(&made)) begin_launch(w, OF_A_PASS, goes_back(w));
    l->instructions =
        with_room(l, l->instructions, l->ninstructions, &w->instruction_room, sizeof made);
    if (l->failed) return;
    l->instructions[l->ninstructions++] = made;
    l->launches[l->nlaunches - 1].end = l->ninstructions;
    if (is_pass(&made)) begin_launch(w, OF_CENTRES, goes_back(w));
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
    instruction made = {DO_SPREAD, w->p->tensors[k].domain, w->p->tensors[k].width,
                        .count = t.reading == READ_NEIGHBOR ? DOMAIN_EDGES
                                                            : w->p->tensors[t.tensor].domain};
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
    instruction made = turned_product(w, k);
    made.slots[SLOT_X] = gradient_of(w, k);
    made.slots[SLOT_GATE] = gate;
    if (is_outer(w->p, k)) {
        made = (instruction){DO_OUTER_BACK, made.over, w->p->tensors[k].width,
                             .slots[SLOT_X] = made.slots[SLOT_X]};
        made.slots[SLOT_X].factors = w->steps->at[k].factors[0];
    }
    made.slots[SLOT_OUT] =
        made.action == DO_OUTER_BACK
            ? share_for(w, x, 1, false)
            : share_for(w, x, made.width, made.over == gradient_domain(w, x.tensor));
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

static void emit_for_host(lowering *w, launch_rows rows, instruction made, int32_t exchanged) {
    begin_launch(w, OF_A_PASS, goes_back(w)); /* which no launch joins */
    emit(w, made);
    program_launch *own = &w->l->launches[w->l->nlaunches - 1];
    *own = (program_launch){rows, own->first, own->end, own->back, true, reads(exchanged)};
}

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

/* Returns the number of states. */
static int32_t describe_tensors(lowering *w) {
    const program *p = w->p;
    int32_t states = 0, geometry[2] = {-1, -1};
    for (int32_t k = 0, stage = -1; k < p->nsteps; ++k) {
        const step_kind kind = p->steps[k].kind;
        const tensor *t = &p->tensors[k];
        const bool measures = kind == STEP_EDGES || kind == STEP_ANGLES;
        if (measures && geometry[kind == STEP_ANGLES] < 0) geometry[kind == STEP_ANGLES] = k;
        states += t->carried && t->stage != stage;
        if (t->carried) stage = t->stage;
        w->tensors[k] = (tensor_state){measures ? geometry[kind == STEP_ANGLES] : k,
                                       measures || kind == STEP_SUM || t->domain <= DOMAIN_ATOMS,
                                       t->carried ? states : 0,
                                       .filled = take_for(w->l, t->width / PATCH, sizeof(bool))};
    }
    return states;
}

/* Chooses the states to hold on the way to this one. On the way back, it also makes them. */
static void reach_state(lowering *w, int32_t wanted, bool back) {
    const int32_t start = evm_hold_states(w->held, wanted, w->slots);
    for (int32_t k = 0; k < w->p->nsteps; ++k) {
        tensor_state *own = &w->tensors[k];
        if (own->state <= start || own->state > wanted) continue;
        if (back) value_of(w, (term){.tensor = k});
        own->kept = w->held[own->state];
    }
}

/* A stage of centres starts its way back from the state that it was given. If it scatters, that is
 * to the gradient of the exchange before it. */
static void begin_turn(lowering *w, int32_t stage) {
    const program *p = w->p;
    ++w->turn;
    if (p->stages[stage].kind != STAGE_OF_CENTRES) return;
    int32_t given = 0;
    for (int32_t k = 0; k < p->stages[stage].first; ++k)
        given = MAX(w->tensors[k].state, given);
    for (int32_t k = p->stages[stage].first; k-- && w->l->scatters;) {
        if (p->stages[p->tensors[k].stage].kind == STAGE_OF_CENTRES) break;
        if (p->tensors[k].domain != DOMAIN_ATOMS || !p->tensors[k].varies) continue;
        begin_launch(w, OF_TILES, true);
        gradient_of(w, k);
        begin_launch(w, OF_CENTRES, true);
    }
    reach_state(w, given, true);
}

/* A shared pass runs when the first of its ends is reached. This also begins the step's launch. */
static bool takes_a_turn(lowering *w, int32_t k, bool back) {
    const stage_kind kind = w->p->stages[w->p->tensors[k].stage].kind;
    const pass_role role = w->steps->roles[k];
    if (role.fused || (role.partner && back == (role.partner > k)) || w->tensors[k].alias != k ||
        (back && !w->p->tensors[k].varies))
        return false;
    if (!back || kind != STAGE_OF_EXCHANGE)
        begin_launch(w, kind == STAGE_OF_CENTRES ? OF_CENTRES : OF_NODES, back);
    return true;
}

static instruction head_on(lowering *w, action doing) {
    const program *p = w->p;
    instruction made = {doing, DOMAIN_NODES, p->tensors[p->outputs].width, .count = p->nvectors};
    made.slots[SLOT_X] = value_of(w, (term){.tensor = p->outputs});
    if (!p->nvectors) return made;
    made.slots[SLOT_VECTORS] = value_of(w, (term){.tensor = p->vectors});
    made.slots[SLOT_SCRATCH] = writes(new_buffer(w, DOMAIN_NODES, 8 * padded_width(p->nvectors)));
    return made;
}

/* Ends the way up, and seeds the way back. */
static void read_out(lowering *w) {
    const program *p = w->p;
    const term outputs = {.tensor = p->outputs}, vectors = {.tensor = p->vectors};
    emit(w, p->head->width
                ? head_on(w, DO_VALUES)
                : (instruction){DO_ENERGY, DOMAIN_NODES, 1, .numbers = w->steps->energy_bias,
                                .slots[SLOT_X] = value_of(w, outputs)});
    for (int k = 0; k < 2; ++k)
        emit(w,
             (instruction){DO_DESCRIBE, DOMAIN_NODES, p->described[k].count,
                           .depth = k * p->described[0].count,
                           .slots[SLOT_X] = value_of(w, (term){.tensor = p->described[k].tensor})});
    begin_launch(w, OF_NODES, true);
    const int32_t width = p->tensors[p->outputs].width;
    instruction seed =
        p->head->width ? head_on(w, DO_VALUES_BACK)
                       : (instruction){DO_TABLE, DOMAIN_NODES, width, .numbers = w->steps->seeds};
    seed.slots[SLOT_OUT] = share_for(w, outputs, width, true);
    if (p->nvectors)
        seed.slots[SLOT_BY_VECTORS] = share_for(w, vectors, p->tensors[p->vectors].width, true);
    emit(w, seed);
}

void evm_lower_program(const packed_steps *steps, listing *l) {
    const program *p = steps->program;
    lowering w = {l, steps, p, .tensors = take_for(l, p->nsteps, sizeof *w.tensors),
                  .held = take_for(l, p->nstages + 1, sizeof *w.held)};
    new_buffer(&w, DOMAIN_NODES, 0);
    w.pulls = new_buffer(&w, DOMAIN_EDGES, 0);
    begin_launch(&w, OF_NODES, false);
    if (l->failed) return;
    const int32_t states = describe_tensors(&w);
    w.slots = states < ALL_HELD ? states : MAX(states / STAGES_PER_SLOT, LEAST_SLOTS) + l->scatters;
    reach_state(&w, states, false);
    for (int32_t k = 0; k < p->nsteps && !l->failed; ++k) {
        if (!takes_a_turn(&w, k, false)) continue;
        lower_step(&w, k);
        if (p->steps[k].kind == STEP_EXCHANGE) lower_travel(&w, k);
    }
    if (!l->failed) read_out(&w);
    for (int32_t k = p->nsteps - 1, stage = -1; k >= 0 && !l->failed; --k) {
        if (!takes_a_turn(&w, k, true)) continue;
        if (p->tensors[k].stage != stage) begin_turn(&w, stage = p->tensors[k].stage);
        reverse_step(&w, k);
    }
    if (!l->failed) l->nlaunches -= l->launches[l->nlaunches - 1].first == l->ninstructions;
}
