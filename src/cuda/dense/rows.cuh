/* Where kernels find the inputs and results of dense layers. */
#ifndef ENVMAT_CUDA_DENSE_ROWS_CUH
#define ENVMAT_CUDA_DENSE_ROWS_CUH

#include "cuda/dense/layers.h"
#include "cuda/dense/patch.cuh"
#include "cuda/groups.cuh"

struct dense_rows : type_groups, dense_buffers {};

/* The channels that are not zero, for the closest pair that the call has met so far. Skipping
 * the others changes no bit. The whole warp calls this. */
KERNEL_INLINE int32_t live_channels(const float *onsets, int32_t channels,
                                    const type_groups &chunk) {
    constexpr int AT_ONCE = 4;
    if (!onsets) return channels;
    const unsigned long long closest = *chunk.closest;
    int32_t live = 0;
    ROLLED
    for (int32_t first = lane_index(); first < channels; first += AT_ONCE * WARP) {
        float onset[AT_ONCE];
        for (int k = 0; k < AT_ONCE; ++k)
            onset[k] = onsets[min(first + k * WARP, channels - 1)];
        const float r2 = __uint_as_float((uint32_t)(~closest >> 32)); /* NaN without a pair */
        for (int k = 0; k < AT_ONCE; ++k)
            live += (first + k * WARP < channels) & !(r2 > onset[k]);
    }
    return uniform(warp_sum(live));
}

KERNEL_INLINE int32_t live_patches(const input_tiers &t, const type_groups &groups, int32_t all) {
    if (!t.onsets) return all;
    return t.first_patch +
           stored_patches(live_channels(t.onsets, t.channels, groups), t.padded_axis);
}

/* The patches of a head's outputs that have a use, since their vectors are not zero. */
KERNEL_INLINE int32_t live_outputs(const dense_head &h, const type_groups &groups, int32_t all) {
    if (!h.tiers.onsets) return all;
    const int32_t dead = h.tiers.channels - live_channels(h.tiers.onsets, h.tiers.channels, groups);
    return (count_head_outputs(h.form, all * PATCH, h.nvectors - dead) + PATCH - 1) / PATCH;
}

/* The gradient with respect to a row's inputs. It takes the place of its own tile's inputs, since
 * other tiles may not have been read yet. */
KERNEL_INLINE number *input_gradient(const dense_buffers &chunk, const network_shape &f,
                                     int64_t row) {
    const uint32_t tile = (uint32_t)row / PATCH, own = (uint32_t)row % PATCH;
    return (number *)((word *)chunk.inputs + (int64_t)tile * f.input_patches * OPERAND_WORDS) +
           own * f.gradient_patches * PATCH;
}

/* The readout of a row, or what its head gives; by half a warp. */
KERNEL_INLINE double read_out(const dense_buffers &buffers, const network_shape &f, int32_t type,
                              int64_t row) {
    if (buffers.energies) return buffers.energies[row];
    double sum = 0;
    for (int k = lane_index() % HALF_WARP; k < f.output_patches; k += HALF_WARP)
        sum += ((const number *)buffers.readouts)[row * f.output_patches + k];
    return lane_sum<HALF_WARP>(sum) + f.readout_bias[type];
}

#endif
