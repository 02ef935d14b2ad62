/* The layers of a call too small to fill the GPU, whose time is all latency.
 *
 * A cluster of blocks takes a tile through several layers, which meet in global memory. A block
 * works out two patches of a result at a time: its summers each take a share of the sum, straight
 * from memory, and hand it to a finisher for each patch. Clusters exist from Hopper on. */
#ifndef ENVMAT_CUDA_DENSE_CLUSTER_KERNEL_CUH
#define ENVMAT_CUDA_DENSE_CLUSTER_KERNEL_CUH

#include "cuda/dense/layer_kernel.cuh"

constexpr int SUMMERS = 8, FINISHERS = 2, CHAIN_THREADS = (SUMMERS + FINISHERS) * WARP;

constexpr int LONGEST_CHAIN = 8;

struct pass_chain {
    int32_t count;
    layer_pass at[LONGEST_CHAIN];
};

/* What all warps of a block know. */
struct chain_block {
    const pass_chain &chain;
    int32_t type, tile;
    int32_t first_patch, stride; /* of its results */
    int32_t live_inputs;         /* patches, if the first layer has tiers */

    __device__ int32_t live(const layer_pass &p, int32_t all) const {
        return p.tiers.onsets ? live_inputs : all;
    }
    __device__ int32_t steps(const layer_pass &p) const {
        return p.backward ? p.steps : live(p, p.steps);
    }
    __device__ int32_t across(const layer_pass &p) const {
        return p.backward ? live(p, p.across) : p.across;
    }
};

constexpr int RING_SLOTS = MIXED ? 8 : 5;

struct chain_memory {
    word rings[SUMMERS][RING_SLOTS][FINISHERS][WEIGHT_WORDS];
    word sums[FINISHERS][SUMMERS][WEIGHT_WORDS];
    word requested[FINISHERS][OPERAND_WORDS];
};

/* Like __syncthreads, but summers and finishers may come from different places. They meet before
 * sums are stored, and after. */
KERNEL_INLINE void meet_block() {
    asm volatile("barrier.sync 1, %0;" ::"n"(CHAIN_THREADS) : "memory");
}

/* A warp that has written nothing need not wait for its loads. */
template <bool WROTE>
KERNEL_INLINE void meet_cluster() {
#if __CUDA_ARCH__ >= 900
    if (WROTE)
        asm volatile("barrier.cluster.arrive.release;" ::: "memory");
    else
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
#endif
}

/* A summer's weights, for one step and both finishers at a time. They wait for no layer, so they
 * flow into a ring, well ahead of their use. Each lane copies the words that it will read. */
struct weight_stream {
    const chain_block &b;
    int summer;
    word (*ring)[FINISHERS][WEIGHT_WORDS];
    int index = -1, first_patch = 0, step = 0, steps = 0, across = 0; /* of the next request */
    const word *matrix = nullptr;
    int pitch = 0, slot = 0;

    __device__ __forceinline__ void request() {
        if (step >= steps) {
            step = summer;
            first_patch += b.stride;
        }
        ROLLED
        while ((first_patch >= across || step >= steps) && index + 1 < b.chain.count) {
            const layer_pass &p = b.chain.at[++index];
            first_patch = b.first_patch;
            steps = b.steps(p);
            across = b.across(p);
            pitch = p.steps;
            matrix = p.weights + (int64_t)b.type * p.across * p.steps * WEIGHT_WORDS;
        }
        for (int n = 0; n < FINISHERS; ++n)
            if (first_patch + n < across && step < steps)
                request_weights(ring[slot][n],
                                matrix + ((int64_t)(first_patch + n) * pitch + step) * WEIGHT_WORDS,
                                lane_index());
        __pipeline_commit();
        step += SUMMERS;
        slot = slot + 1 < RING_SLOTS ? slot + 1 : 0;
    }

    /* A sum past the layer's last patch gets stale weights, and is dropped. */
    __device__ __forceinline__ void multiply(patch (&sums)[FINISHERS], const operand &a) {
        __pipeline_wait_prior(RING_SLOTS - 1);
        for (int n = 0; n < FINISHERS; ++n)
            add_product(sums[n], a, load_weights(ring[slot][n], lane_index()));
        request();
    }
};

KERNEL_INLINE void sum_shares(const chain_block &b, int summer, chain_memory &memory) {
    constexpr int DEPTH = 2; /* operands that are under way */
    const int lane = lane_index();
    weight_stream stream = {b, summer, memory.rings[summer]};
    ROLLED
    for (int k = 0; k < RING_SLOTS; ++k)
        stream.request();
    ROLLED
    for (int index = 0; index < b.chain.count; ++index) {
        const layer_pass &p = b.chain.at[index];
        const int steps = b.steps(p), across = b.across(p);
        const word *operands = operand_at(p, b.tile, 0);
        index ? meet_cluster<false>() : follow_previous_kernel();
        operand a[DEPTH] = {};
        ROLLED
        for (int first_patch = b.first_patch; first_patch < across; first_patch += b.stride) {
            const bool held = first_patch > b.first_patch && steps <= DEPTH * SUMMERS;
            patch sums[FINISHERS] = {};
            ROLLED
            for (int step = summer; step < steps; step += DEPTH * SUMMERS) {
                for (int k = 0; k < DEPTH && !held; ++k)
                    a[k] = load_operand(
                        operands + min(step + k * SUMMERS, steps - 1) * OPERAND_WORDS, lane);
                for (int k = 0; k < DEPTH; ++k)
                    if (step + k * SUMMERS < steps) stream.multiply(sums, a[k]);
            }
            meet_block();
            for (int n = 0; n < FINISHERS; ++n)
                store_patch(memory.sums[n][summer], lane, sums[n]);
            meet_block();
        }
    }
}

KERNEL_INLINE void finish_sums(const network_shape &f, const dense_rows &chunk,
                               const chain_block &b, int finisher, chain_memory &memory) {
    word *requested = memory.requested[finisher];
    ROLLED
    for (int index = 0; index < b.chain.count; ++index) {
        const layer_pass &p = b.chain.at[index];
        const float scale = p.layer.scales[b.type];
        index ? meet_cluster<true>() : follow_previous_kernel();
        ROLLED
        for (int first_patch = b.first_patch; first_patch < b.across(p); first_patch += b.stride) {
            const patch_place at = {b.type, b.tile, min(first_patch + finisher, b.across(p) - 1),
                                    lane_index()};
            patch sum[1] = {};
            output_terms terms = {};
            if (!p.backward) {
                if (has_plain_skip(p)) request_skipped(p, at, requested);
                terms = terms_at(p, at);
            } else {
                if (!p.first) request_slopes(p, at, requested);
                if (p.layer.skip)
                    start_from_skip(
                        f, p, [&](int) { return at; }, scale, sum);
            }
            __pipeline_commit();
            meet_block();
            meet_block();
            for (int k = 0; k < SUMMERS; ++k)
                add_patch(sum[0], load_patch(memory.sums[finisher][k], at.lane));
            rescale(sum[0], &scale);
            __pipeline_wait_prior(0);
            __syncwarp();
            if (at.across != first_patch + finisher) continue;
            if (p.backward)
                finish_backward(f, chunk, p, at, sum[0], requested);
            else
                finish_forward(f, chunk, p, at, terms, sum[0], requested);
            __syncwarp();
        }
    }
}

static __global__ void __launch_bounds__(CHAIN_THREADS, 1)
    run_chain(const __grid_constant__ network_shape f, const __grid_constant__ dense_rows chunk,
              const __grid_constant__ pass_chain chain, const __grid_constant__ input_tiers tiers,
              int cluster) {
#if __CUDA_ARCH__ >= 900
    extern __shared__ word buffers[];
    chain_memory &memory = *(chain_memory *)buffers;
    follow_earlier_kernels();
    const int tile = (int)blockIdx.x / cluster, rank = (int)blockIdx.x % cluster;
    const type_counter types = early_counts(chunk, f.ntypes);
    const int32_t live_inputs = live_patches(tiers, chunk, 0);
    const type_span span = span_at(types, chunk.granule, tile * PATCH);
    if (span.count <= 0) return follow_previous_kernel();
    const chain_block b = {chain,      span.type, tile, rank * FINISHERS, cluster * FINISHERS,
                           live_inputs};
    const int warp = uniform((int32_t)threadIdx.x / WARP);
    if (warp < SUMMERS)
        sum_shares(b, warp, memory);
    else
        finish_sums(f, chunk, b, warp - SUMMERS, memory);
#endif
}

#endif
