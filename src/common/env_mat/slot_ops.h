/* Each operation on one group of consecutive slots of a row, for the fast back ends.
 *
 * Each of them defines `slot_group`, with a member `used`, and these:
 *   read_slots(group, view, width, values)   `width` reals of each used slot, and 0 elsewhere
 *   write_slots(group, view, width, values)
 *   read_lanes(group, reals, first)          consecutive reals, one for each slot of the group
 * Widths are constants, so that values stay in registers. */
#ifndef ENVMAT_COMMON_ENV_MAT_SLOT_OPS_H
#define ENVMAT_COMMON_ENV_MAT_SLOT_OPS_H

#include "common/env_mat/norm.h"
#include "common/env_mat/slot_math.h"
#include "common/forces/share.h"

#ifdef __CUDACC__
#include "cuda/env_mat/group.cuh"
#else
#include "cpu/env_mat/group.h"
#endif

KERNEL_INLINE void read_optional(const slot_group *group, const view *rows, int width,
                                 wide *values) {
    for (int k = 0; k < width; ++k)
        values[k] = wide_splat(0);
    if (rows->data) read_slots(group, rows, width, values);
}

KERNEL_INLINE void write_optional(const slot_group *group, const view *rows, int width,
                                  const wide *values) {
    if (rows->data) write_slots(group, rows, width, values);
}

/* Of each column: davg, and 1 / dstd. */
typedef struct slot_norm {
    wide mean[4], scale[4];
} slot_norm;

/* `norm` is that of the centre's type. */
KERNEL_INLINE slot_norm read_norm(const slot_group *group, const real *norm, int ncol) {
    slot_norm n;
    const real *block = norm + norm_offset(group->first, ncol);
    for (int c = 0; c < ncol; ++c) {
        n.mean[c] = read_lanes(group, block, 2 * c * BLOCK_SLOTS);
        n.scale[c] = read_lanes(group, block, (2 * c + 1) * BLOCK_SLOTS);
    }
    return n;
}

/* Writes em, em_deriv and sw. */
KERNEL_INLINE void write_descriptor(const job *job, const slot_group *group, const slot_norm *n,
                                    const slot_terms *t, int ncol) {
    wide values[12];
    if (has(job, OUT_EM)) {
        for (int c = 0; c < ncol; ++c)
            values[c] = (slot_value(t, c) - n->mean[c]) * n->scale[c];
        write_slots(group, &job->arrays[OUT_EM], ncol, values);
    }
    if (has(job, OUT_EM_DERIV)) {
        for (int c = 0; c < ncol; ++c)
            slot_derivative(t, c, n->scale[c], values + 3 * c);
        write_slots(group, &job->arrays[OUT_EM_DERIV], 3 * ncol, values);
    }
    write_optional(group, &job->arrays[OUT_SW], 1, &t->sw);
}

/* The incoming gradient of em, as one of R. */
KERNEL_INLINE void read_weights(const job *job, const slot_group *group, const real *norm, int ncol,
                                wide weight[4]) {
    slot_norm n = read_norm(group, norm, ncol);
    weight[1] = weight[2] = weight[3] = wide_splat(0);
    read_optional(group, &job->arrays[IN_GRAD_EM], ncol, weight);
    for (int c = 0; c < ncol; ++c)
        weight[c] *= n.scale[c];
}

/* The force on each slot's neighbour. `d` is rij, or 0 if that is absent. */
KERNEL_INLINE void slot_force(const job *job, const cutoff *cut, const slot_group *group,
                              const real *norm, const wide d[3], int ncol, wide force[3]) {
    wide weight[4];
    if (has(job, IN_EM_DERIV)) {
        wide derivative[12];
        read_optional(group, &job->arrays[IN_GRAD_EM], ncol, weight);
        read_slots(group, &job->arrays[IN_EM_DERIV], 3 * ncol, derivative);
        for (int k = 0; k < 3; ++k) {
            force[k] = weight[0] * derivative[k];
            for (int c = 1; c < ncol; ++c)
                force[k] = wide_fma(weight[c], derivative[3 * c + k], force[k]);
        }
    } else {
        read_weights(job, group, norm, ncol, weight);
        slot_terms t = evaluate_slot(cut, d, group->used);
        pull_back(&t, weight, wide_splat(0), force);
        for (int k = 0; k < 3; ++k)
            force[k] = -force[k];
    }
}

/* `pull` comes in as grad_force[j] - grad_force[i]. */
KERNEL_INLINE void slot_force_grad(const job *job, const cutoff *cut, const slot_group *group,
                                   const real *norm, int64_t frame, const wide d[3], wide pull[3],
                                   int ncol) {
    if (has(job, IN_GRAD_VIRIAL)) {
        const real *strain = (const real *)row_at(&job->arrays[IN_GRAD_VIRIAL], frame);
        for (int a = 0; a < 3; ++a)
            pull[a] += strain[3 * a] * d[0] + strain[3 * a + 1] * d[1] + strain[3 * a + 2] * d[2];
    }
    wide grad[4];
    if (has(job, IN_EM_DERIV)) {
        wide derivative[12];
        read_slots(group, &job->arrays[IN_EM_DERIV], 3 * ncol, derivative);
        for (int c = 0; c < ncol; ++c)
            grad[c] = wide_dot(derivative + 3 * c, pull);
    } else {
        slot_norm n = read_norm(group, norm, ncol);
        slot_terms t = evaluate_slot(cut, d, group->used);
        push_forward(&t, pull, grad);
        for (int c = 0; c < ncol; ++c)
            grad[c] *= -n.scale[c];
    }
    for (int c = 0; c < ncol; ++c)
        grad[c] = wide_select(group->used, grad[c], wide_splat(0));
    write_optional(group, &job->arrays[OUT_GRAD_EM], ncol, grad);
}

/* The backward pass, or that pass's own. */
KERNEL_INLINE void slot_backward(const job *job, const cutoff *cut, const slot_group *group,
                                 const real *norm, const wide d[3], int ncol) {
    wide weight[4], weight_sw, incoming[3], grad[3];
    read_weights(job, group, norm, ncol, weight);
    read_optional(group, &job->arrays[IN_GRAD_SW], 1, &weight_sw);
    slot_terms t = evaluate_slot(cut, d, group->used);
    if (job->op == OP_BACKWARD) {
        read_optional(group, &job->arrays[IN_GRAD_RIJ], 3, incoming);
        pull_back(&t, weight, weight_sw, grad);
        for (int k = 0; k < 3; ++k)
            grad[k] += incoming[k];
    } else {
        read_optional(group, &job->arrays[IN_DIRECTION], 3, incoming);
        slot_norm n = read_norm(group, norm, ncol);
        wide change[4];
        wide change_sw = push_forward(&t, incoming, change);
        for (int c = 0; c < ncol; ++c)
            change[c] *= n.scale[c];
        write_optional(group, &job->arrays[OUT_GRAD_EM], ncol, change);
        write_optional(group, &job->arrays[OUT_GRAD_RIJ], 3, incoming);
        write_optional(group, &job->arrays[OUT_GRAD_SW], 1, &change_sw);
        hessian_product(&t, weight, weight_sw, incoming, grad);
    }
    write_optional(group, &job->arrays[OUT_GRAD_D], 3, grad);
}

#endif
