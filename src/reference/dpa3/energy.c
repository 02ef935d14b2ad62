/* A frame goes through the layers, and back. Only the features between layers are kept: on the way
 * back, each centre goes through a layer again, on a tape of its own. */
#include "reference/dpa3/formulas.h"
#include "reference/head.h"
#include "reference/network.h"

/* The features before the first layer, or after one. */
typedef struct level {
    matrix atoms;      /* n, also of the ghosts */
    features *centres; /* each one's n is its row of the above */
} level;

typedef struct frame_run {
    const dpa3_model *m;
    const plain_frame *frame;
    tape kept; /* has the memory of what follows */
    star *stars;
    level *levels; /* [nlayers + 1] */
} frame_run;

static int lay_out(frame_run *run, envmat_error *error) {
    const dpa3_model *m = run->m;
    const plain_frame *frame = run->frame;
    TAKE(run->stars, &run->kept.memory, frame->ncentres);
    for (int32_t i = 0; i < frame->ncentres; ++i)
        TRY(evm_make_star(m, &frame->centres[i], &run->kept, &run->stars[i], error));
    TAKE(run->levels, &run->kept.memory, m->nlayers + 1);
    for (int32_t depth = 0; depth <= m->nlayers; ++depth) {
        level *l = &run->levels[depth];
        l->atoms = evm_tape_zeros(&run->kept, frame->natoms, m->node_width);
        TAKE(l->centres, &run->kept.memory, frame->ncentres);
        for (int32_t i = 0; i < frame->ncentres; ++i) {
            const star *s = &run->stars[i];
            const bool read = depth < m->nlayers;
            l->centres[i] = (features){
                some_rows(l->atoms, i, 1), evm_tape_zeros(&run->kept, s->edges, m->edge_width),
                evm_tape_zeros(&run->kept, read * s->arms * s->arms, m->angle_width)};
        }
    }
    return evm_tape_check(&run->kept, error);
}

/* Keeps the values that a tape has made, or on the way back gives it their gradients. */
static void hand_over(matrix made, matrix kept, bool back) {
    const size_t bytes = kept.rows * kept.columns * sizeof(double);
    if (back)
        memcpy(gradients_in(made, 0), gradients_in(kept, 0), bytes);
    else
        memcpy(values_in(kept, 0), values_in(made, 0), bytes);
}

static int make_features(const scene *s, const frame_run *run, int32_t depth, int32_t i, bool back,
                         envmat_error *error) {
    const level *l = &run->levels[depth];
    const features made = depth
                              ? evm_plain_next_features(s, depth - 1, l[-1].centres[i], l[-1].atoms)
                              : evm_plain_first_features(s);
    TRY(evm_tape_check(s->tape, error));
    hand_over(made.n, l->centres[i].n, back);
    hand_over(made.e, l->centres[i].e, back);
    hand_over(made.a, l->centres[i].a, back);
    if (back) evm_tape_go_back(s->tape);
    return ENVMAT_OK;
}

/* Adds to the energy, and to the gradients of the inputs and of the edges' features. */
static int run_fitting(const scene *s, matrix inputs, matrix e, double *energy,
                       envmat_error *error) {
    const network *net = s->m->fitting;
    const int32_t nvectors = count_vectors(s->m);
    const matrix h = evm_plain_vectors(s, e);
    TRY(evm_tape_check(s->tape, error));
    double *trace, *by_outputs;
    plain_vector *vectors;
    TAKE(trace, &s->tape->memory, evm_plain_tape_size(net));
    TAKE(by_outputs, &s->tape->memory, net->layers[net->nlayers - 1].outputs);
    TAKE(vectors, &s->tape->memory, nvectors);
    for (int32_t k = 0; k < 3 * nvectors; ++k) {
        vectors[k / 3].at[k % 3] = values_in(h, k % 3) + k / 3;
        vectors[k / 3].by[k % 3] = gradients_in(h, k % 3) + k / 3;
    }
    *energy += evm_plain_head(&s->m->base.head, s->star->centre, vectors, nvectors,
                              evm_plain_forward(net, values_in(inputs, 0), trace), by_outputs);
    evm_plain_backward(net, trace, by_outputs, inputs.gradients);
    evm_tape_go_back(s->tape);
    return ENVMAT_OK;
}

/* Sets a centre's descriptor and energy, and the gradients with respect to its last features. */
static int fit(const scene *s, features last, double *energy, envmat_error *error) {
    const dpa3_model *m = s->m;
    const plain_centre *c = s->star->centre;
    const size_t bytes = m->node_width * sizeof(double);
    const matrix type = evm_plain_type_features(s);
    const matrix inputs = evm_tape_zeros(s->tape, 1, m->fitting->layers->inputs);
    TRY(evm_tape_check(s->tape, error));
    double *x = values_in(inputs, 0);
    memcpy(x, values_in(last.n, 0), bytes);
    if (m->shows_type) memcpy(x + m->node_width, values_in(type, 0), bytes);
    if (c->descriptor) memcpy(c->descriptor, x, m->base.ndescriptor * sizeof *x);
    *energy = m->energy_bias[c->type];
    if (m->fitting_of[c->type] < 0) return ENVMAT_OK;
    evm_plain_parameters(&m->base, c, x + m->base.ndescriptor);
    TRY(run_fitting(s, inputs, last.e, energy, error));
    memcpy(gradients_in(last.n, 0), inputs.gradients, bytes);
    return ENVMAT_OK;
}

/* Makes a level from the one before it, or takes its gradients back to that. */
static int run_level(const frame_run *run, int32_t depth, bool back, envmat_error *error) {
    for (int32_t i = 0; i < run->frame->ncentres; ++i) {
        if (run->stars[i].centre->type < 0) continue;
        const scene s = {&(tape){0}, run->m, &run->stars[i]};
        int status = make_features(&s, run, depth, i, back, error);
        evm_arena_free(s.tape->memory);
        *s.tape = (tape){0};
        if (!status && !back && depth == run->m->nlayers)
            status = fit(&s, run->levels[depth].centres[i], &run->frame->energies[i], error);
        evm_arena_free(s.tape->memory);
        TRY(status);
    }
    return ENVMAT_OK;
}

static void exchange(const plain_frame *frame, matrix atoms, bool back) {
    const envmat_exchange what = {sizeof what,
                                  {back ? atoms.gradients : values_in(atoms, 0),
                                   atoms.rows * atoms.columns * sizeof(double), 0, ENVMAT_FLOAT64,
                                   ENVMAT_MEMORY_PAGEABLE},
                                  (int32_t)atoms.columns,
                                  back};
    if (frame->exchange) frame->exchange(frame->exchange_context, &what);
}

static int run_frame(frame_run *run, envmat_error *error) {
    const int32_t last = run->m->nlayers;
    TRY(lay_out(run, error));
    for (int32_t depth = 0; depth <= last; ++depth) {
        TRY(run_level(run, depth, false, error));
        if (depth < last) exchange(run->frame, run->levels[depth].atoms, false);
    }
    for (int32_t depth = last; depth >= 0; --depth) {
        /* The first n does not depend on the positions. */
        if (depth && depth < last) exchange(run->frame, run->levels[depth].atoms, true);
        TRY(run_level(run, depth, true, error));
    }
    for (int32_t i = 0; i < run->frame->ncentres; ++i)
        evm_star_go_back(run->m, &run->stars[i]);
    return ENVMAT_OK;
}

static int frame_energies(const envmat_model *model, const plain_frame *frame,
                          envmat_error *error) {
    frame_run run = {.m = (const dpa3_model *)model, .frame = frame};
    const int status = run_frame(&run, error);
    evm_arena_free(run.kept.memory);
    return status;
}

const reference_engine evm_reference_dpa3 = {.frame_energies = frame_energies};
