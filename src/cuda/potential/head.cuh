/* Between a centre's head and the call: its values, and the weights that make an energy of them. */
#ifndef ENVMAT_CUDA_POTENTIAL_HEAD_CUH
#define ENVMAT_CUDA_POTENTIAL_HEAD_CUH

#include "common/potential/values.h"
#include "cuda/dense/head.cuh"
#include "cuda/potential/engine.cuh"

/* The row's team makes each call. */
struct centre_head {
    const struct job &job;
    const value_sink &sink;
    const chunk_centre &c;
    int32_t type;
    head_row row;

    /* Scales and shifts in float64. Returns the energy, which is not finite unless all values are.
     */
    __device__ __forceinline__ double give_values(bool writes) const {
        const double *weights = weights_of(&job, c.frame);
        const int32_t first = type * row.width;
        double energy = 0;
        row.form_values(sink.head.scale + first, sink.head.shift + first,
                        [&](int32_t k, double value) {
                            if (writes) sink.put(job, c.row, k, value);
                            energy += (weights ? weights[k] : 0) * value;
                        });
        return row.t.sum(energy);
    }

    /* A call that wants forces has weights. */
    __device__ __forceinline__ void take_weights() const {
        const double *weights = weights_of(&job, c.frame),
                     *scale = sink.head.scale + type * row.width;
        row.unform_values([&](int32_t k) { return (number)(weights[k] * scale[k]); });
    }
};

constexpr int HEAD_THREADS = PATCH * WARP;

/* For an engine's kernel in which a block takes a tile, and a warp a row. */
struct head_tile {
    head_layer layer;
    head_form form;
    double *energies;
    value_sink sink;
    settle_args results;
    bool settles; /* no later kernel will settle the energies */

    /* A row that is not `own` stands for a centre that has another, or is seen to elsewhere. */
    __device__ __forceinline__ void run(const job &job, const chunk_centre &c, int32_t type,
                                        int64_t row, bool own, head_vectors v) const {
        const int lane = lane_index();
        const centre_head h = {
            job, sink, c, type, {team(WARP), form, sink.head.width, v, layer.row(row)}};
        const double energy = h.give_values(own);
        if (lane == 0) energies[row] = energy;
        __syncwarp();
        if (!settle_energy(job, results, c, energy, own && settles && lane < HALF_WARP) && own)
            sink.blank(job, c.row, NAN, lane, WARP);
        if (!wants_forces(&job)) return;
        h.take_weights();
        __syncthreads();
        layer.store_seeds((int32_t)blockIdx.x, count_head_outputs(form, sink.head.width, v.count));
    }
};

static inline head_tile tile_for(const member_turn &turn, const dense_call &call, bool settles) {
    return {head_layer(*call.network, call.buffers),
            call.head.form,
            call.buffers.energies,
            turn.values,
            turn.results,
            settles};
}

/* Runs the layers up, and back if the call wants forces. If they end in a head, `start_head` comes
 * between. */
template <typename Starter>
static cudaError_t start_fitting(const cuda_dense &dense, const dense_call &call,
                                 Starter start_head) {
    const int up = call.network->nlayers, end = wants_forces(call.launcher->job) ? 2 * up : up;
    if (!call.head.present) return dense.start_passes(&call, 0, end);
    TRY_CUDA(dense.start_passes(&call, 0, up));
    TRY_CUDA(start_head());
    return end > up ? dense.start_passes(&call, up, end) : cudaSuccess;
}

#endif
