/* A network as it was trained, on one input, in float64 and without the tensor cores. */
#ifndef ENVMAT_CUDA_DENSE_PLAIN_CUH
#define ENVMAT_CUDA_DENSE_PLAIN_CUH

#include "base/sloped.h"
#include "common/dense/activation.h"

/* A power of two of lanes that work together. The teams of a warp need not keep in step. */
struct team {
    int size, lane, number, count; /* the last two are in the block */
    unsigned lanes;

    __device__ explicit team(int size)
        : size(size), lane((int)threadIdx.x % size), number((int)threadIdx.x / size),
          count((int)blockDim.x / size),
          lanes(ALL_LANES >> (WARP - size) << (lane_index() - lane)) {}
    __device__ void meet() const { __syncwarp(lanes); }
    __device__ double sum(double value) const {
        for (int step = size / 2; step; step /= 2)
            value += __shfl_xor_sync(lanes, value, step);
        return value;
    }
};

/* Carries values with their slopes from `x` through the layers. `spare` is as long, and the result
 * is one of the two. */
static __device__ __noinline__ sloped *run_with_slopes(const team &t, const network *net, sloped *x,
                                                       sloped *spare) {
    for (int32_t depth = 0; depth < net->nlayers; ++depth) {
        const layer l = net->layers[depth];
        t.meet();
        for (int32_t k = t.lane; k < l.outputs; k += t.size) {
            sloped sum = {l.bias[k], 0};
            for (int32_t i = 0; i < l.inputs; ++i) {
                const double weight = l.weight[i * l.outputs + k];
                sum = {fma(x[i].value, weight, sum.value), fma(x[i].slope, weight, sum.slope)};
            }
            const activated y = activate(l.activation, l.threshold, sum.value);
            const sloped skipped = l.skip ? x[k % l.inputs] : sloped{};
            spare[k] = {fma(l.timestep[k], (double)y.value, skipped.value),
                        fma(l.timestep[k] * y.slope, sum.slope, skipped.slope)};
        }
        sloped *used = x;
        x = spare;
        spare = used;
    }
    t.meet();
    return x;
}

/* By a block. Returns the outputs, which end what it uses of `scratch`: two doubles for each output
 * of each layer. */
static __device__ __noinline__ double *run_up_plainly(const network *net, double *inputs,
                                                      double *scratch) {
    for (int32_t depth = 0; depth < net->nlayers; ++depth) {
        const layer l = net->layers[depth];
        double *gains = scratch, *outputs = scratch + l.outputs;
        __syncthreads();
        for (int32_t k = (int32_t)threadIdx.x; k < l.outputs; k += blockDim.x) {
            double sum = l.bias[k];
#pragma unroll 8
            for (int64_t i = 0; i < l.inputs; ++i)
                sum = fma(inputs[i], l.weight[i * l.outputs + k], sum);
            const activated y = activate(l.activation, l.threshold, sum);
            gains[k] = l.timestep[k] * y.slope;
            outputs[k] = fma(l.timestep[k], (double)y.value, l.skip ? inputs[k % l.inputs] : 0);
        }
        inputs = outputs;
        scratch += 2 * l.outputs;
    }
    __syncthreads();
    return inputs;
}

/* By the block, once the outputs at `seeds` have become the gradient with respect to them. Each
 * layer's takes the place of its outputs likewise, and the inputs' that of `x`. */
static __device__ __noinline__ void run_back_plainly(const network *net, double *x, double *seeds) {
    double *scratch = seeds + net->layers[net->nlayers - 1].outputs;
    for (int32_t depth = net->nlayers - 1; depth >= 0; --depth) {
        const layer l = net->layers[depth];
        scratch -= 2 * l.outputs;
        const double *gains = scratch, *by_output = scratch + l.outputs;
        double *by_input = depth ? scratch - l.inputs : x;
        __syncthreads();
        for (int64_t i = threadIdx.x / WARP; i < l.inputs; i += blockDim.x / WARP) {
            double sum = 0;
            for (int32_t k = lane_index(); k < l.outputs; k += WARP)
                sum = fma(by_output[k],
                          fma(gains[k], l.weight[i * l.outputs + k],
                              l.skip && k % l.inputs == i ? 1.0 : 0.0),
                          sum);
            sum = warp_sum(sum);
            if (lane_index() == 0) by_input[i] = sum;
        }
    }
    __syncthreads();
}

#endif
