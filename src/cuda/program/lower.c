/* From a program's steps to instructions, up and back.
 *
 * The way back keeps the tensors of nodes and atoms, the geometry and all sums. What a stage of
 * centres carries on is a state, of which a deep program holds only some. Each stage makes again
 * what else its adjoints read. */
#include "cuda/program/lower_back.h"

/* Up to so many stages of centres hold every state. More have slots for some, and one more
 * in the memory that scattering spares. */
enum { ALL_HELD = 6, LEAST_SLOTS = 3, STAGES_PER_SLOT = 5 };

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
