/* What follows from the embedded parts, other than the matrices that moments/forward.cuh hands on
 * itself. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_OTHER_INPUTS_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_OTHER_INPUTS_CUH

#include "common/potential/inputs.h"
#include "cuda/deeppot_se/packed.h"
#include "cuda/moments/chunk.cuh"

/* The parts without an axis. Each has either A or constants. */
struct tail_parts {
    int32_t count;
    struct source {
        int32_t first_stored, channels, pitch;
        const quartet *embedded;
        const double *constants;
    } at[MOST_PARTS];
};

KERNEL_INLINE number tail_input(const job &job, const input_tail &f, const tail_parts &parts,
                                const chunk_centre &c, int32_t type, int64_t position, int stored) {
    ROLLED
    for (int k = 0; k < parts.count; ++k) {
        const tail_parts::source &part = parts.at[k];
        const int channel = stored - part.first_stored;
        if (channel < 0 || channel >= part.channels) continue;
        return part.constants ? (number)part.constants[type * part.channels + channel]
                              : part.embedded[position * part.pitch + channel][LINEAR_COLUMN];
    }
    const int parameter = stored - f.first_parameter;
    if (parameter >= f.fparam.count + f.aparam.count) return 0;
    return (number)normalized_parameter(&job, &f.fparam, &f.aparam, c.frame, c.row, parameter);
}

/* Writes the last of the first layer's operands. A warp takes one patch of a tile. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    write_tail(const __grid_constant__ job job, const __grid_constant__ network_shape f,
               const __grid_constant__ input_tail tail, const __grid_constant__ work_chunk chunk,
               const __grid_constant__ tail_parts parts) {
    follow_previous_kernel();
    const int patches = f.input_patches - tail.first_patch, lane = lane_index();
    const int32_t tile = warp_in_grid() / patches, k = tail.first_patch + warp_in_grid() % patches;
    const type_span span = span_at({chunk.counts, f.ntypes}, chunk.granule, tile * PATCH);
    if (span.count <= 0) return;
    patch p;
    for (int r = 0; r < 2; ++r) {
        const int centre = min(centre_in_row(chunk, lane / 4 + r * PATCH / 2), span.count - 1);
        const chunk_centre c = chunk.centres[number_at(chunk, span, centre)];
        for (int n = 0; n < 4; ++n)
            p.row[r][n] = tail_input(job, tail, parts, c, span.type, tile * PATCH + centre,
                                     k * PATCH + lane % 4 * 4 + n);
    }
    store_operand((word *)chunk.inputs + ((int64_t)tile * f.input_patches + k) * OPERAND_WORDS,
                  lane, to_operand(p));
}

/* A part of the descriptor as the model has it, with all its channels. A block takes a position. */
static __global__ void write_descriptors(const __grid_constant__ job job,
                                         const __grid_constant__ packed_tables t,
                                         const __grid_constant__ work_chunk chunk) {
    __shared__ double full[MOST_CHANNELS][4];
    follow_previous_kernel();
    const type_span span = span_at({chunk.counts, t.ntypes}, chunk.granule, (int32_t)blockIdx.x);
    if (span.count <= 0) return;
    const int32_t live = live_channels(t.onsets, t.channels, chunk);
    for (int k = (int)threadIdx.x; k < 4 * t.model_channels; k += blockDim.x) {
        double sum = t.constants ? t.constants[span.type * t.channels + k / 4] : 0;
        const int64_t first = (int64_t)span.type * t.channels * t.model_channels + k / 4;
        for (int c = 0; c < live && !t.constants; ++c)
            sum = fma(
                (double)chunk.embedded[(int64_t)blockIdx.x * t.channel_patches * PATCH + c][k % 4],
                t.basis[first + c * t.model_channels], sum);
        full[k / 4][k % 4] = sum;
    }
    __syncthreads();
    const int64_t row = chunk.first_row + number_at(chunk, span, 0);
    double *to = (double *)row_at(&job.arrays[OUT_DESCRIPTOR], row) + t.first_output;
    for (int k = (int)threadIdx.x; k < t.model_channels && !t.axis; k += blockDim.x)
        to[k] = full[k][LINEAR_COLUMN];
    for (int k = (int)threadIdx.x; k < t.model_channels * t.axis; k += blockDim.x) {
        const double *a = full[k / t.axis], *b = full[k % t.axis];
        to[k] = fma(a[0], b[0], fma(a[1], b[1], fma(a[2], b[2], a[3] * b[3])));
    }
}

#endif
