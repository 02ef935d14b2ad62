/* Each warp takes a tile through all passes, and keeps a layer's outputs in memory of its own. So
 * warps meet only as warpgroups, in the products, and share nothing but the stream of weights. The
 * inputs flow through the same memory, and so do the slopes, which wait in the cache. */
#include "base/real.h"
#include "cuda/dense/layer_kernel.cuh"
#include "cuda/dense/slab.cuh"
#include "cuda/dense/warpgroups.h"

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "this file is for sm_90a alone"
#endif

constexpr int WIDEST = MOST_SPANS * SPAN, SPAN_WORDS = SPAN * OPERAND_WORDS;
constexpr int BLOCK_WARPS = WARPGROUP_ROWS / PATCH, GROUP_WARPS = 4;

struct warpgroup_memory {
    ring_memory ring;
    word spans[BLOCK_WARPS][MOST_SPANS][SPAN_WORDS];
};

/* Brings a type's bias, or the like, into the first-level cache ahead of its use. */
KERNEL_INLINE void touch(const void *terms, int32_t type, int32_t patches) {
    constexpr int SECTOR = 32 / sizeof(number);
    const number *own = (const number *)terms + type * patches * PATCH + lane_index() * SECTOR;
    if (lane_index() * SECTOR < patches * PATCH)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(own));
}

struct tile_runner {
    const packed_network &net;
    const dense_rows &chunk;
    slab_stream stream;
    word (*spans)[SPAN_WORDS]; /* operands of the inputs, and later patches */
    int32_t type, tile;
    int32_t inputs; /* patches that are not zero; none if the tile is only padding */

    __device__ word *slopes_of(int depth) const {
        return (word *)chunk.slopes[depth] +
               (int64_t)tile * net.layers[depth].output_patches * WEIGHT_WORDS;
    }

    template <int PATCH_WORDS>
    __device__ __forceinline__ void request(const word *from, int span, int patches) const {
        from += span * SPAN * PATCH_WORDS + lane_index();
        const uint32_t to = shared_address(spans[span % MOST_SPANS] + lane_index());
        const int words = min(patches - span * SPAN, (int)SPAN) * PATCH_WORDS - lane_index();
        for (int k = 0; k < SPAN * PATCH_WORDS; k += WARP)
            if (k < words) copy_word(to + k * sizeof(word), from + k);
        __pipeline_commit();
    }

    __device__ __forceinline__ void add_slabs(patch (&sums)[WIDEST], const span_operand &a,
                                              int across) {
        UNROLLED
        for (int first = 0; first < WIDEST; first += SPAN)
            if (first < across) add_slab(sums + first, a, stream);
    }

    /* Patches past the layer's last are worked out in vain, which spares branches. */
    template <typename Activation>
    __device__ __forceinline__ void finish_up(int depth, patch (&sums)[WIDEST],
                                              Activation activate) const {
        const packed_layer &l = net.layers[depth];
        const bool last = depth == net.nlayers - 1;
        word *own = spans[0], *kept = slopes_of(depth);
        ROLLED
        for (int first = 0; first < l.output_patches;
             first += SPAN, own += SPAN_WORDS, kept += SPAN * WEIGHT_WORDS) {
            patch_place at[SPAN];
            patch slopes[SPAN];
            UNROLLED
            for (int n = 0; n < SPAN; ++n) {
                at[n] = {type, tile, min(first + n, l.output_patches - 1), lane_index()};
                const output_terms terms = {at[n].of_type(l.bias, l.output_patches),
                                            at[n].of_type(l.timestep, l.output_patches)};
                patch skipped = {};
                if (l.skip) skipped = load_patch(own + n * WEIGHT_WORDS, lane_index());
                slopes[n] = finish_layer(activate, terms, skipped, sums[n]);
            }
            for (int n = 0; n < SPAN && last; ++n)
                turn_back(net.shape, chunk, at[n], first + n == at[n].across, slopes[n], sums[n]);
            for (int n = 0; n < SPAN; ++n) {
                if (!last && first + n == at[n].across)
                    store_patch(kept + n * WEIGHT_WORDS, lane_index(), slopes[n]);
                store_patch(own + n * WEIGHT_WORDS, lane_index(), sums[n]);
            }
            for (int n = SPAN; n < WIDEST; ++n)
                sums[n - SPAN] = sums[n];
        }
    }

    /* `steps` is what `inputs` is for a tile that is there. */
    __device__ __forceinline__ void run_up(int steps) {
        const word *given =
            (const word *)chunk.inputs + (int64_t)tile * net.shape.input_patches * OPERAND_WORDS;
        for (int span = 0; span < MOST_SPANS; ++span)
            request<OPERAND_WORDS>(given, span, inputs);
        touch(net.shape.readout, type, net.shape.output_patches);
        ROLLED
        for (int depth = 0; depth < net.nlayers; steps = net.layers[depth++].output_patches) {
            const packed_layer &l = net.layers[depth];
            const float scale = l.scales[type];
            touch(l.bias, type, l.output_patches);
            touch(l.timestep, type, l.output_patches);
            patch sums[WIDEST] = {};
            ROLLED
            for (int span = 0; span * SPAN < steps; ++span) {
                span_operand a;
                if (depth) {
                    a = span_of_patches(spans[span], steps - span * SPAN, scale);
                } else {
                    __pipeline_wait_prior(MOST_SPANS - 1);
                    __syncwarp();
                    a = span_of_operands(spans[span % MOST_SPANS], inputs - span * SPAN, scale);
                    __syncwarp();
                    request<OPERAND_WORDS>(given, span + MOST_SPANS, inputs);
                }
                add_slabs(sums, a, l.output_patches);
            }
            if (l.activation == ACTIVATION_TANH)
                finish_up(depth, sums,
                          [](patch &p) { return activate_unrolled<ACTIVATION_TANH>(p); });
            else
                finish_up(depth, sums, [&](patch &p) { return activate_patch(l, p); });
        }
    }

    __device__ __forceinline__ void run_back_to_first() {
        const network_shape &f = net.shape;
        patch gradient[WIDEST];
        for (int n = 0; n < WIDEST; ++n) {
            const patch_place at = {type, tile, min(n, f.output_patches - 1), lane_index()};
            gradient[n].row[0] = gradient[n].row[1] = at.of_type(f.readout, f.output_patches);
        }
        ROLLED
        for (int depth = net.nlayers - 1; depth > 0; --depth) {
            const packed_layer &l = net.layers[depth];
            const float scale = l.scales[type];
            for (int n = 0; n < WIDEST && !l.skip; ++n)
                gradient[n] = {};
            ROLLED
            for (int span = 0; span < MOST_SPANS; ++span) {
                const int left = l.output_patches - span * SPAN;
                const span_operand a = span_of_patches(spans[span], left, scale);
                request<WEIGHT_WORDS>(slopes_of(depth - 1), span, l.gradient_patches);
                add_slabs(gradient, a, left > 0 ? l.gradient_patches : 0);
            }
            __pipeline_wait_prior(0);
            UNROLLED
            for (int n = 0; n < WIDEST; ++n) {
                word *own = spans[n / SPAN] + n % SPAN * WEIGHT_WORDS;
                patch p = load_patch(own, lane_index());
                for (int k = 0; k < 8; ++k)
                    p.row[k / 4][k % 4] *= gradient[n].row[k / 4][k % 4];
                store_patch(own, lane_index(), p);
            }
        }
    }

    /* All of its left factor stays in registers. */
    __device__ __forceinline__ void run_back_to_inputs(int across) {
        const packed_layer &l = net.layers[0];
        span_operand a[MOST_SPANS];
        for (int span = 0; span < MOST_SPANS; ++span)
            a[span] = span_of_patches(spans[span], l.output_patches - span * SPAN, l.scales[type]);
        const patch_place at = {type, tile, 0, lane_index()};
        number *rows[2];
        for (int r = 0; r < 2; ++r)
            rows[r] = input_gradient(chunk, net.shape, at.position(r)) + at.column();
        ROLLED
        for (; across > 0; across -= SPAN) {
            patch sums[SPAN] = {};
            UNROLLED
            for (int span = 0; span < MOST_SPANS; ++span)
                if (span * SPAN < l.output_patches) add_slab(sums, a[span], stream);
            for (int r = 0; r < 2; rows[r++] += SPAN * PATCH)
                for (int n = 0; n < SPAN; ++n)
                    if (n < across) *(quartet *)(rows[r] + n * PATCH) = sums[n].row[r];
        }
    }
};

/* With `inputs` and `gradients` live patches, as the first layer's tiers give them. */
KERNEL_INLINE slab_stream stream_for(const packed_network &net, ring_memory &ring, int32_t type,
                                     int inputs, int gradients, bool back, uint32_t warps) {
    const packed_layer &first = net.layers[0];
    const int across = spans_for(first.output_patches);
    int count = across * (spans_for(inputs) + back * spans_for(gradients));
    ROLLED
    for (const packed_layer *l = net.layers + 1; l < net.layers + net.nlayers; ++l)
        count += (1 + back) * spans_for(l->input_patches) * spans_for(l->output_patches);
    return {ring,
            net.slabs + (int64_t)type * net.nslabs * SLAB_BYTES,
            count,
            across * spans_for(inputs),
            across * (spans_for(first.input_patches) - spans_for(inputs)),
            warps};
}

/* The first tiles go to `halves` blocks of one warpgroup. */
static __global__ void __launch_bounds__(BLOCK_WARPS *WARP, 1)
    run_warpgroups(const __grid_constant__ packed_network net,
                   const __grid_constant__ dense_rows chunk,
                   const __grid_constant__ input_tiers tiers, bool back, int32_t halves) {
    extern __shared__ warpgroup_memory memory[];
    follow_previous_kernel();
    /* The kernel before has left its last tiles in the cache, and the next starts at the first. */
    const int32_t block = (int32_t)(gridDim.x - 1 - blockIdx.x);
    const int32_t first_tile = (block + max(block - halves, 0)) * GROUP_WARPS;
    const type_counter types = {chunk.counts, net.shape.ntypes};
    const int inputs = live_patches(tiers, chunk, net.shape.input_patches),
              gradients = tiers.onsets ? inputs : net.shape.gradient_patches;
    const type_span span = span_at(types, chunk.granule, first_tile * PATCH);
    if (span.count <= 0) return;
    const int warp = uniform((int32_t)threadIdx.x / WARP);
    const int warps =
        block < halves || span.count <= GROUP_WARPS * PATCH ? GROUP_WARPS : BLOCK_WARPS;
    tile_runner r = {net,
                     chunk,
                     stream_for(net, memory->ring, span.type, inputs, gradients, back, warps),
                     memory->spans[warp],
                     span.type,
                     first_tile + warp,
                     warp * PATCH < span.count ? inputs : 0};
    r.stream.open();
    if (warp >= warps) return;
    r.run_up(inputs);
    if (!back) return;
    r.run_back_to_first();
    r.run_back_to_inputs(gradients);
}

void evm_cuda_fit_warpgroups(occupancy *o) {
    o->has_warpgroups =
        allow_shared_memory(run_warpgroups, sizeof(warpgroup_memory)) == cudaSuccess;
    cudaGetLastError(); /* other GPUs find no code */
}

cudaError_t evm_cuda_start_warpgroups(const dense_call *call, bool back) {
    const int64_t blocks =
        positions_for(call->network->shape.ntypes, call->groups) / WARPGROUP_ROWS;
    /* One warpgroup is done sooner than two, so a last wave with room for it is spread out. */
    const int32_t last_wave = (int32_t)(blocks % call->device.processors);
    const int32_t split = 2 * last_wave <= call->device.processors ? last_wave : 0;
    return start(call->launcher, run_warpgroups,
                 {blocks + split, BLOCK_WARPS * WARP, FOLLOWING, sizeof(warpgroup_memory)},
                 *call->network, dense_rows{call->groups, call->buffers}, call->tiers, back,
                 2 * split);
}
