/* What lower.c knows while it writes a listing, and how it adds to that. */
#ifndef ENVMAT_CUDA_PROGRAM_LOWERING_H
#define ENVMAT_CUDA_PROGRAM_LOWERING_H

#include "cuda/program/listing.h"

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

static void emit_for_host(lowering *w, launch_rows rows, instruction made, int32_t exchanged) {
    begin_launch(w, OF_A_PASS, goes_back(w)); /* which no launch joins */
    emit(w, made);
    program_launch *own = &w->l->launches[w->l->nlaunches - 1];
    *own = (program_launch){rows, own->first, own->end, own->back, true, reads(exchanged)};
}

#endif
