/* DO_VALUES and its adjoint. */
#ifndef ENVMAT_CUDA_PROGRAM_VALUES_CUH
#define ENVMAT_CUDA_PROGRAM_VALUES_CUH

#include "common/potential/values.h"
#include "cuda/dense/head.cuh"
#include "cuda/program/ends.cuh"

KERNEL_INLINE void give_values(const head_row &h, const job &job, const program_args &args,
                               graph_node *node, bool selected) {
    const head &own = args.constants.head;
    const double *weights = weights_of(&job, node->frame);
    double *values = args.room.graph.values + (node - args.room.graph.nodes) * own.width,
           energy = 0;
    const int32_t first = node->type * own.width;
    h.form_values(own.scale + first, own.shift + first, [&](int32_t k, double value) {
        values[k] = selected ? value : 0;
        energy += (weights ? weights[k] : 0) * values[k];
    });
    energy = h.t.sum(energy);
    if (!h.t.lane) node->energy = energy;
}

/* A head turns outputs into their gradients where they lie, so it gets a copy. */
KERNEL_INLINE void seed_values(const instruction &own, head_row h, const job &job,
                               const program_args &args, int32_t row, bool selected) {
    const slot &out = own.slots[SLOT_OUT], &by_vectors = own.slots[SLOT_BY_VECTORS];
    if (!out.pitch) return;
    const graph_node &node = span_in_hand().nodes[row];
    const int32_t live = selected ? count_head_outputs(h.form, h.width, h.v.count) : 0;
    for (int32_t k = h.t.lane; k < own.width; k += h.t.size)
        row_of(out, row)[k] = k < live ? h.f[k] : 0;
    h.f = row_of(out, row);
    const double *weights = weights_of(&job, node.frame),
                 *scale = args.constants.head.scale + node.type * h.width;
    if (selected) h.unform_values([&](int32_t k) { return (number)(weights[k] * scale[k]); });
    h.t.meet();
    const int32_t pitch = by_vectors.pitch / 3;
    for (int32_t k = h.t.lane; k < by_vectors.pitch; k += h.t.size)
        row_of(by_vectors, row)[k] =
            selected && k % pitch < h.v.count ? h.v.gradients[k % pitch][1 + k / pitch] : 0;
}

/* A warp takes a node. */
static __device__ __noinline__ void run_values(const instruction &own, const job &job,
                                               const program_args &args, int32_t row) {
    graph_node *node = &span_in_hand().nodes[row];
    const slot &vectors = own.slots[SLOT_VECTORS];
    quartet *copies = (quartet *)row_of(own.slots[SLOT_SCRATCH], row);
    const head_row h = {team(WARP),
                        args.constants.head.form,
                        args.constants.head.width,
                        {own.count, copies, copies + own.count},
                        row_of(own.slots[SLOT_X], row)};
    for (int32_t k = lane_index(), pitch = vectors.pitch / 3; k < own.count; k += WARP) {
        const number *v = row_of(vectors, row) + k;
        copies[k] = {{0, v[0], v[pitch], v[2 * pitch]}};
    }
    h.t.meet();
    const bool selected = node->type >= 0 && args.constants.fitting_of[node->type] >= 0;
    if (own.action == DO_VALUES_BACK)
        seed_values(own, h, job, args, row, selected);
    else if (node->type >= 0)
        give_values(h, job, args, node, selected);
}

#endif
