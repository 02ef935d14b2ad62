/* A narrow network, up and back, in one kernel. A block keeps its rows' operands and slopes on the
 * chip. A warp has one patch of each layer's outputs, and reads those weights itself. */
#ifndef ENVMAT_CUDA_DENSE_NETWORK_KERNEL_CUH
#define ENVMAT_CUDA_DENSE_NETWORK_KERNEL_CUH

#include "cuda/dense/layer_kernel.cuh"

constexpr int NETWORK_TILES = 4, MOST_NETWORK_WARPS = 18;

INLINE int operand_pitch(const network_shape &f) {
    return MAX(f.input_patches, f.hidden_patches);
}

INLINE size_t network_bytes(const packed_network &net) {
    return NETWORK_TILES * sizeof(word) *
           (operand_pitch(net.shape) * OPERAND_WORDS +
            (net.nlayers - 1) * net.shape.hidden_patches * WEIGHT_WORDS);
}

struct network_block {
    const packed_network &net;
    const dense_rows &chunk;
    word *operands, *slopes; /* [patch][tile], [layer][patch][tile] */
    int32_t type, first_tile, tiles;
    int lane, warp;

    __device__ word *operand_of(int across, int tile) const {
        return operands + (across * NETWORK_TILES + tile) * OPERAND_WORDS;
    }
    __device__ word *slopes_of(int depth, int tile) const {
        return slopes +
               ((depth * net.shape.hidden_patches + warp) * NETWORK_TILES + tile) * WEIGHT_WORDS;
    }

    /* The last tile that is there stands in for the others. */
    __device__ __forceinline__ void load_inputs() const {
        const int patches = net.shape.input_patches;
        ROLLED
        for (int k = warp; k < patches * NETWORK_TILES; k += (int)blockDim.x / WARP) {
            const int64_t tile = first_tile + min(k % NETWORK_TILES, tiles - 1);
            const word *from =
                (const word *)chunk.inputs + (tile * patches + k / NETWORK_TILES) * OPERAND_WORDS;
            for (int n = lane; n < OPERAND_WORDS; n += WARP)
                __pipeline_memcpy_async(operands + k * OPERAND_WORDS + n, from + n, sizeof(word));
        }
        __pipeline_commit();
    }

    /* A column of a matrix that is [type][patches][steps], with its next weights under way. */
    struct column {
        const word *from;
        int steps;
        weights next[2];

        __device__ weights load(int step) const {
            return load_weights(from + min(step, steps - 1) * WEIGHT_WORDS, lane_index());
        }
    };

    __device__ __forceinline__ column open_column(const char *matrix, int patches, int across,
                                                  int steps) const {
        column c = {(const word *)matrix +
                        ((int64_t)type * patches + min(across, patches - 1)) * steps * WEIGHT_WORDS,
                    steps};
        for (int k = 0; k < 2; ++k)
            c.next[k] = c.load(k);
        return c;
    }

    __device__ __forceinline__ column column_up(int depth) const {
        const packed_layer &l = net.layers[depth];
        return open_column(l.forward, l.output_patches, warp, l.input_patches);
    }

    __device__ __forceinline__ column column_back(int depth, int across) const {
        const packed_layer &l = net.layers[depth];
        return open_column(l.backward, l.gradient_patches, across, l.output_patches);
    }

    __device__ __forceinline__ void multiply(patch (&sums)[NETWORK_TILES], column &c) const {
        ROLLED
        for (int first = 0; first < c.steps; first += 2) {
            UNROLLED
            for (int k = 0; k < 2; ++k) {
                if (first + k == c.steps) break;
                UNROLLED
                for (int tile = 0; tile < NETWORK_TILES; ++tile)
                    add_product(sums[tile], load_operand(operand_of(first + k, tile), lane),
                                c.next[k]);
                if (first + k + 2 < c.steps) c.next[k] = c.load(first + k + 2);
            }
        }
    }

    __device__ __forceinline__ void run_up(int depth) const {
        const packed_layer &l = net.layers[depth];
        const bool busy = warp < l.output_patches;
        patch sums[NETWORK_TILES] = {};
        column c = column_up(depth);
        __pipeline_wait_prior(0);
        __syncthreads();
        if (busy) multiply(sums, c);
        patch_place at = {type, first_tile, min(warp, l.output_patches - 1), lane};
        const output_terms terms = {at.of_type(l.bias, l.output_patches),
                                    at.of_type(l.timestep, l.output_patches)};
        const float scale = l.scales[type];
        __syncthreads();
        if (!busy) return;
        auto finish = [&](auto activate, int tile, patch values) {
            rescale(values, &scale);
            at.tile = first_tile + tile;
            const patch skipped =
                l.skip ? to_patch(load_operand(operand_of(warp, tile), lane)) : patch{};
            const patch own = finish_layer(activate, terms, skipped, values);
            if (depth < net.nlayers - 1)
                store_patch(slopes_of(depth, tile), lane, own);
            else
                turn_back(net.shape, chunk, at, tile < tiles, own, values);
            const operand a = to_operand(values);
            __syncwarp();
            store_operand(operand_of(warp, tile), lane, a);
        };
        if (l.activation == ACTIVATION_SILU) {
            UNROLLED
            for (int tile = 0; tile < NETWORK_TILES; ++tile)
                finish([](patch &p) { return activate_unrolled<ACTIVATION_SILU>(p); }, tile,
                       sums[tile]);
            return;
        }
        ROLLED
        for (int tile = 0; tile < NETWORK_TILES; ++tile, shift_down(sums))
            finish([&](patch &p) { return activate_patch(l, p); }, tile, sums[0]);
    }

    /* `gradient` is with respect to the layer's outputs, and becomes that for its inputs. */
    __device__ __forceinline__ void run_back(int depth, column &c,
                                             patch (&gradient)[NETWORK_TILES]) const {
        const packed_layer &l = net.layers[depth];
        const float scale = l.scales[type], inverse = 1 / scale;
        for (patch &p : gradient) {
            rescale(p, &inverse);
            if (!l.skip) p = {};
        }
        multiply(gradient, c);
        for (patch &p : gradient)
            rescale(p, &scale);
    }

    __device__ __forceinline__ void run_all_back() const {
        const network_shape &f = net.shape;
        const quartet readout = patch_place{type, 0, min(warp, f.output_patches - 1), lane}.of_type(
            f.readout, f.output_patches);
        patch gradient[NETWORK_TILES];
        for (patch &p : gradient)
            p = {{readout, readout}};
        ROLLED
        for (int depth = net.nlayers - 1; depth > 0; --depth) {
            const bool busy = warp < net.layers[depth].gradient_patches;
            column c = column_back(depth, warp);
            __syncthreads();
            if (busy) run_back(depth, c, gradient);
            __syncthreads();
            UNROLLED
            for (int tile = 0; tile < NETWORK_TILES; ++tile) {
                if (!busy) break;
                patch p = load_patch(slopes_of(depth - 1, tile), lane);
                for (int k = 0; k < 8; ++k)
                    p.row[k / 4][k % 4] *= gradient[tile].row[k / 4][k % 4];
                store_operand(operand_of(warp, tile), lane, to_operand(p));
            }
        }
        __syncthreads();
        ROLLED
        for (int across = warp; across < f.gradient_patches; across += (int)blockDim.x / WARP) {
            column c = column_back(0, across);
            run_back(0, c, gradient);
            UNROLLED
            for (int k = 0; k < 2 * NETWORK_TILES; ++k) {
                const patch_place at = {type, first_tile + k / 2, across, lane};
                if (k / 2 < tiles)
                    *(quartet *)(input_gradient(chunk, f, at.position(k % 2)) + at.column()) =
                        gradient[k / 2].row[k % 2];
            }
        }
    }
};

static __global__ void __launch_bounds__(MOST_NETWORK_WARPS *WARP, 1)
    run_network(const __grid_constant__ packed_network net,
                const __grid_constant__ dense_rows chunk, bool back) {
    extern __shared__ word buffers[];
    follow_previous_kernel();
    const int32_t first_tile = (int32_t)blockIdx.x * NETWORK_TILES;
    const type_span span =
        span_at({chunk.counts, net.shape.ntypes}, chunk.granule, first_tile * PATCH);
    if (span.count <= 0) return;
    const network_block b = {net,
                             chunk,
                             buffers,
                             buffers + operand_pitch(net.shape) * NETWORK_TILES * OPERAND_WORDS,
                             span.type,
                             first_tile,
                             min((span.count + PATCH - 1) / PATCH, NETWORK_TILES),
                             lane_index(),
                             uniform((int32_t)threadIdx.x / WARP)};
    b.load_inputs();
    ROLLED
    for (int depth = 0; depth < net.nlayers; ++depth)
        b.run_up(depth);
    if (back) b.run_all_back();
}

#endif
