/* Between a block's fitting network, its A, and the values of its centres. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_HEAD_H
#define ENVMAT_CPU_DEEPPOT_SE_HEAD_H

#include "cpu/deeppot_se/block.h"
#include "cpu/potential/head_lanes.h"

/* Copies one vector's A to the head or, with `back`, the head's gradient to by_A. Returns how many
 * of the head's vectors may be other than zero. */
static int32_t move_vectors(const centre_block *b, int vector, bool back) {
    int32_t first = 0, end = 0;
    for (int k = 0; k < b->model->nparts; ++k) {
        const part_block *p = &b->parts[k];
        if (!gives_vectors(b->model->trained, k)) continue;
        const operand A = columns_of(back ? p->by_A : p->A, vector);
        for (int32_t c = 0; c < (back ? p->live : p->part->channels); ++c)
            for (int a = 0; a < 3; ++a)
                if (back)
                    *vector_at(A, c, a + 1) = b->head.by_vectors[first + c][a];
                else
                    b->head.vectors[first + c][a] =
                        c < p->live ? *vector_at(A, c, a + 1) : wide_splat(0);
        end = first + p->live;
        first += p->part->channels;
    }
    return end;
}

static void give_values(centre_block *b, const job *job) {
    b->head.nvectors = move_vectors(b, 0, false);
    run_head(&b->fitting->head, &b->rows, &b->head);
    for (int v = 0; v < vectors_of(b); ++v) {
        if (v) move_vectors(b, v, false);
        put_values(job, b->block, &b->fitting->head, &b->head, v);
    }
}

/* Starts by_A, and seeds the fitting network. */
static void take_weights(const centre_block *b, const job *job) {
    for (int v = 0; v < vectors_of(b); ++v) {
        move_vectors(b, v, false);
        seed_values(job, b->block, &b->fitting->head, &b->head, v);
        move_vectors(b, v, true);
    }
    unrun_head(&b->fitting->head, &b->rows, &b->head);
}

#endif
