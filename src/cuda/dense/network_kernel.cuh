/* A network, up and back, in one kernel. A block keeps its rows' operands on the chip. A warp has
 * a few patches of each layer's outputs, and reads those weights itself.
 *
 * In mixed mode the inputs and the slopes are on the chip too, so the network must be narrow. In
 * float64 the inputs flow through the operands' memory, and the slopes wait in the cache. */
#ifndef ENVMAT_CUDA_DENSE_NETWORK_KERNEL_CUH
#define ENVMAT_CUDA_DENSE_NETWORK_KERNEL_CUH

#include "cuda/dense/columns.cuh"

constexpr int NETWORK_TILES = 4, MOST_NETWORK_WARPS = MIXED ? 18 : 8;
constexpr int WARP_SUMS = WARP_PATCHES * NETWORK_TILES;
constexpr int INPUT_PARTS = 4; /* of the operands' memory, of 2 or 4 patches each */

INLINE int operand_pitch(const network_shape &f) {
    return STREAMS ? (f.hidden_patches + 2 * INPUT_PARTS - 1) & -2 * INPUT_PARTS
                   : MAX(f.input_patches, f.hidden_patches);
}

INLINE int network_warps(const network_shape &f) {
    return STREAMS ? operand_pitch(f) / WARP_PATCHES : f.hidden_patches;
}

/* The operands, and then the slopes or the rings. */
INLINE size_t network_bytes(const packed_network &net) {
    const network_shape &f = net.shape;
    const int slopes = STREAMS ? 0 : (net.nlayers - 1) * f.hidden_patches * WEIGHT_WORDS;
    return sizeof(word) * (NETWORK_TILES * (operand_pitch(f) * OPERAND_WORDS + slopes) +
                           network_warps(f) * warp_columns::RING_WORDS);
}

struct network_block {
    const packed_network &net;
    const dense_rows &chunk;
    word *operands, *rest; /* [patch][tile]; and slopes, [layer][patch][tile], or the rings */
    int32_t type, first_tile, tiles;
    int32_t inputs, gradients; /* patches that are not zero */
    int lane, warp;

    __device__ word *operand_of(int across, int tile) const {
        return operands + (across * NETWORK_TILES + tile) * OPERAND_WORDS;
    }
    __device__ word *slopes_of(int depth, int across, int tile) const {
        if (STREAMS)
            return (word *)chunk.slopes[depth] +
                   ((int64_t)(first_tile + tile) * net.layers[depth].output_patches + across) *
                       WEIGHT_WORDS;
        return rest +
               ((depth * net.shape.hidden_patches + across) * NETWORK_TILES + tile) * WEIGHT_WORDS;
    }

    /* The last tile that is there stands in for the others. */
    __device__ __forceinline__ void request_inputs(int turn, int count) const {
        const int first = turn * count;
        word *to = operand_of(turn % INPUT_PARTS * count, 0);
        ROLLED
        for (int k = warp; k < min(count, inputs - first) * NETWORK_TILES;
             k += (int)blockDim.x / WARP) {
            const int64_t tile = first_tile + min(k % NETWORK_TILES, tiles - 1);
            const word *from =
                (const word *)chunk.inputs +
                (tile * net.shape.input_patches + first + k / NETWORK_TILES) * OPERAND_WORDS;
            for (int n = lane; n < OPERAND_WORDS + lane; n += WARP)
                if (n < OPERAND_WORDS)
                    copy_word(shared_address(to + k * OPERAND_WORDS + n), from + n);
        }
        if (!STREAMS) __pipeline_commit(); /* otherwise they go with the next weights */
    }

    /* Of a matrix that is [type][patches][pitch]. */
    __device__ __forceinline__ warp_columns open_columns(const char *matrix, int patches, int first,
                                                         int pitch, int steps) const {
        warp_columns c = {{}, rest + warp * warp_columns::RING_WORDS, steps};
        for (int n = 0; n < WARP_PATCHES; ++n)
            c.from[n] =
                (const word *)matrix +
                ((int64_t)type * patches + min(first + n, patches - 1)) * pitch * WEIGHT_WORDS;
        if (STREAMS) __pipeline_wait_prior(0); /* columns may have been opened in vain */
        for (int k = 0; k < warp_columns::AHEAD; ++k)
            c.request(k % warp_columns::TURNS, k);
        return c;
    }

    __device__ __forceinline__ warp_columns columns_back(int depth, int first) const {
        const packed_layer &l = net.layers[depth];
        return open_columns(l.backward, l.gradient_patches, first, l.output_patches,
                            l.output_patches);
    }

    /* Adds the steps up to `end`, of which `first` has its operands at `slot`. */
    __device__ __forceinline__ void multiply(patch (&sums)[WARP_SUMS], warp_columns &c, int first,
                                             int end, int slot = 0) const {
        ROLLED
        for (const word *from = operand_of(slot, 0); first < end; first += warp_columns::TURNS) {
            UNROLLED
            for (int k = 0; k < warp_columns::TURNS; ++k) {
                if (k && first + k == end) break;
                c.await();
                UNROLLED
                for (int tile = 0; tile < NETWORK_TILES; ++tile, from += OPERAND_WORDS) {
                    const operand a = load_operand(from, lane);
                    for (int n = 0; n < WARP_PATCHES; ++n)
                        add_product(sums[n * NETWORK_TILES + tile], a, c.next[k][n]);
                }
                c.request(k, first + k + warp_columns::AHEAD);
            }
        }
    }

    /* The whole block calls this. */
    __device__ __forceinline__ void multiply_inputs(patch (&sums)[WARP_SUMS],
                                                    warp_columns &c) const {
        const int pitch = operand_pitch(net.shape), part = pitch / INPUT_PARTS;
        ROLLED
        for (int turn = 0; turn * part < inputs; ++turn) {
            __pipeline_wait_prior(warp_columns::AHEAD - 1);
            __syncthreads();
            request_inputs(turn + INPUT_PARTS - 1, part);
            multiply(sums, c, turn * part, min((turn + 1) * part, inputs),
                     turn % INPUT_PARTS * part);
        }
    }

    __device__ __forceinline__ void run_up(int depth) const {
        const packed_layer &l = net.layers[depth];
        const int own = min(l.output_patches - warp * WARP_PATCHES, WARP_PATCHES);
        patch sums[WARP_SUMS] = {};
        warp_columns c = open_columns(l.forward, l.output_patches, warp * WARP_PATCHES,
                                      l.input_patches, depth ? l.input_patches : inputs);
        if (!STREAMS) __pipeline_wait_prior(0);
        __syncthreads();
        if (STREAMS && !depth)
            multiply_inputs(sums, c);
        else if (own > 0)
            multiply(sums, c, 0, c.steps);
        patch_place at = {type, first_tile, min(warp * WARP_PATCHES, l.output_patches - 1), lane};
        auto terms_here = [&]() -> output_terms {
            return {at.of_type(l.bias, l.output_patches), at.of_type(l.timestep, l.output_patches)};
        };
        output_terms terms = terms_here();
        const float scale = l.scales[type];
        __syncthreads();
        if (own <= 0) return;
        auto finish = [&](auto activate, int tile, patch values) {
            rescale(values, &scale);
            at.tile = first_tile + tile;
            const patch skipped =
                l.skip ? to_patch(load_operand(operand_of(at.across, tile), lane)) : patch{};
            const patch slope = finish_layer(activate, terms, skipped, values);
            if (depth < net.nlayers - 1)
                store_patch(slopes_of(depth, at.across, tile), lane, slope);
            else
                turn_back(net.shape, chunk, at, tile < tiles, slope, values);
            const operand a = to_operand(values);
            __syncwarp();
            store_operand(operand_of(at.across, tile), lane, a);
        };
        if (WARP_PATCHES == 1 && l.activation == ACTIVATION_SILU) {
            UNROLLED
            for (int tile = 0; tile < NETWORK_TILES; ++tile)
                finish([](patch &p) { return activate_unrolled<ACTIVATION_SILU>(p); }, tile,
                       sums[tile]);
            return;
        }
        ROLLED
        for (int k = 0; k < own * NETWORK_TILES; ++k, shift_down(sums)) {
            if (WARP_PATCHES > 1 && k == NETWORK_TILES) {
                ++at.across;
                terms = terms_here();
            }
            finish([&](patch &p) { return activate_patch(l, p); }, k % NETWORK_TILES, sums[0]);
        }
    }

    /* `gradient` is with respect to the layer's outputs, and becomes that for its inputs. */
    __device__ __forceinline__ void run_back(int depth, warp_columns &c,
                                             patch (&gradient)[WARP_SUMS]) const {
        const packed_layer &l = net.layers[depth];
        const float scale = l.scales[type], inverse = 1 / scale;
        for (patch &p : gradient) {
            rescale(p, &inverse);
            if (!depth || !l.skip) p = {};
        }
        multiply(gradient, c, 0, c.steps);
        for (patch &p : gradient)
            rescale(p, &scale);
    }

    __device__ __forceinline__ void run_all_back() const {
        const network_shape &f = net.shape;
        const int own = warp * WARP_PATCHES;
        patch gradient[WARP_SUMS];
        for (int k = 0; k < WARP_SUMS; ++k) {
            const patch_place at = {type, 0, min(own + k / NETWORK_TILES, f.output_patches - 1),
                                    lane};
            gradient[k].row[0] = gradient[k].row[1] = at.of_type(f.readout, f.output_patches);
        }
        ROLLED
        for (int depth = net.nlayers - 1; depth > 0; --depth) {
            const int patches = net.layers[depth].gradient_patches;
            warp_columns c = columns_back(depth, own);
            __syncthreads();
            if (own < patches) run_back(depth, c, gradient);
            __syncthreads();
            UNROLLED
            for (int n = 0; n < WARP_PATCHES; ++n) {
                if (own + n >= patches) break;
                patch p[NETWORK_TILES];
                for (int tile = 0; tile < NETWORK_TILES; ++tile)
                    p[tile] = load_patch(slopes_of(depth - 1, own + n, tile), lane);
                UNROLLED
                for (int tile = 0; tile < NETWORK_TILES; ++tile) {
                    for (int k = 0; k < 8; ++k)
                        p[tile].row[k / 4][k % 4] *=
                            gradient[n * NETWORK_TILES + tile].row[k / 4][k % 4];
                    store_operand(operand_of(own + n, tile), lane, to_operand(p[tile]));
                }
            }
        }
        const int stride = (int)blockDim.x / WARP * WARP_PATCHES;
        warp_columns c = columns_back(0, own);
        __syncthreads();
        ROLLED
        for (int first = own; first < gradients; first += stride) {
            run_back(0, c, gradient);
            if (first + stride < gradients) c = columns_back(0, first + stride);
            const patch_place at = {type, first_tile, first, lane};
            number *rows = input_gradient(chunk, f, at.position(0)) + at.column();
            const int lower = PATCH / 2 * f.gradient_patches * PATCH;
            UNROLLED
            for (int tile = 0; tile < NETWORK_TILES; ++tile) {
                for (int k = 0; k < 2 * WARP_PATCHES && tile < tiles; ++k)
                    if (first + k / 2 < gradients)
                        *(quartet *)(rows + k % 2 * lower + k / 2 * PATCH) =
                            gradient[k / 2 * NETWORK_TILES + tile].row[k % 2];
                rows = (number *)((word *)rows + f.input_patches * OPERAND_WORDS);
            }
        }
    }
};

static __global__ void __launch_bounds__(MOST_NETWORK_WARPS *WARP, 1)
    run_network(const __grid_constant__ packed_network net,
                const __grid_constant__ dense_rows chunk, const __grid_constant__ input_tiers tiers,
                bool back) {
    extern __shared__ word buffers[];
    follow_previous_kernel();
    const int32_t first_tile = (int32_t)blockIdx.x * NETWORK_TILES;
    const type_counter types = {chunk.counts, net.shape.ntypes};
    const int32_t inputs = live_patches(tiers, chunk, net.shape.input_patches);
    const type_span span = span_at(types, chunk.granule, first_tile * PATCH);
    if (span.count <= 0) return;
    const int pitch = operand_pitch(net.shape), part = STREAMS ? pitch / INPUT_PARTS : pitch;
    const network_block b = {net,
                             chunk,
                             buffers,
                             buffers + pitch * NETWORK_TILES * OPERAND_WORDS,
                             span.type,
                             first_tile,
                             min((span.count + PATCH - 1) / PATCH, NETWORK_TILES),
                             inputs,
                             tiers.onsets ? inputs : net.shape.gradient_patches,
                             lane_index(),
                             uniform((int32_t)threadIdx.x / WARP)};
    for (int k = 0; k < (STREAMS ? INPUT_PARTS - 1 : 1); ++k)
        b.request_inputs(k, part);
    ROLLED
    for (int depth = 0; depth < net.nlayers; ++depth)
        b.run_up(depth);
    if (back) b.run_all_back();
    __pipeline_wait_prior(0);
}

#endif
