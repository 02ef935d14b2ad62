/* One layer's product, for a block of rows of one type. */
#ifndef ENVMAT_CUDA_DENSE_LAYER_KERNEL_CUH
#define ENVMAT_CUDA_DENSE_LAYER_KERNEL_CUH

#include "cuda/dense/epilogue.cuh"

#include <type_traits>

/* A block has WARPS_DOWN x WARPS_ACROSS warps, each with DOWN x ACROSS patches of the result. It
 * loads STEPS patches of the sum at a time, into one of BUFFERS. The order of the sum is the same
 * for every shape, and so are the bits. */
template <int WARPS_DOWN_, int WARPS_ACROSS, int DOWN_, int ACROSS_, int STEPS_, int RESIDENT_,
          int BUFFERS_ = 3>
struct block_shape {
    static constexpr int WARPS_DOWN = WARPS_DOWN_, DOWN = DOWN_, ACROSS = ACROSS_, STEPS = STEPS_;
    static constexpr int RESIDENT = RESIDENT_, BUFFERS = BUFFERS_,
                         WARPS = WARPS_DOWN * WARPS_ACROSS;
    static constexpr int TILES = WARPS_DOWN * DOWN, PATCHES = WARPS_ACROSS * ACROSS;
    static constexpr int BUFFER_WORDS = STEPS * (TILES * OPERAND_WORDS + PATCHES * WEIGHT_WORDS);
    static constexpr size_t BYTES = BUFFERS * BUFFER_WORDS * sizeof(word);
    static_assert(TILES * PATCHES * OPERAND_WORDS <= BUFFERS * BUFFER_WORDS,
                  "at the end, the buffers take a patch for each of the result");
};

using large_block =
    std::conditional_t<MIXED, block_shape<2, 4, 4, 2, 2, 2>, block_shape<4, 2, 2, 2, 1, 2, 4>>;
using medium_block = block_shape<2, 2, 2, 2, MIXED ? 2 : 1, 3>;
using small_block = block_shape<2, 2, 1, 1, MIXED ? 4 : 2, 3>;

/* For a multiprocessor of its own. Its memory keeps others away, which would start early and crowd
 * together. */
using lone_block = block_shape<2, 8, 2, 1, MIXED ? 4 : 2, 1>;

static_assert(large_block::TILES * PATCH == LARGEST_GRANULE &&
              small_block::TILES * PATCH == SMALLEST_GRANULE);

/* `to` is an address in shared memory. From Ampere on, the copy is done after
 * __pipeline_wait_prior. */
KERNEL_INLINE void copy_word(uint32_t to, const word *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
#else
    *(word *)__cvta_shared_to_generic(to) = *from;
#endif
}

/* A tile's operands, or the weights for a patch of the result, which one warp brings in. */
struct line_copy {
    const word *from; /* this lane's next word */
    uint32_t to;      /* its place in the first buffer */
    int words;        /* of a patch; 0 if there is no such line */

    template <int STEPS>
    __device__ __forceinline__ void request(uint32_t buffer_offset, int steps_left) {
#pragma unroll
        for (int k = 0; k < STEPS; ++k) {
            if (!words || k >= steps_left) break;
            const uint32_t target = to + buffer_offset + k * words * sizeof(word);
            for (int n = 0; n < OPERAND_WORDS; n += WARP)
                if (n < WEIGHT_WORDS || n + lane_index() < words)
                    copy_word(target + n * sizeof(word), from + n);
            from += words;
        }
    }
};

/* Moves all down by one. A rolled loop thus takes them in turn, though registers cannot be indexed.
 */
template <int COUNT>
KERNEL_INLINE void shift_down(patch (&patches)[COUNT]) {
    for (int n = 0; n + 1 < COUNT; ++n)
        patches[n] = patches[n + 1];
}

/* On the way back, sums start from what a skip hands down, so that those loads are over early. */
template <int COUNT, typename Place>
KERNEL_INLINE void start_from_skip(const network_shape &f, const layer_pass &pass, Place place,
                                   float scale, patch (&sums)[COUNT]) {
    if (has_plain_skip(pass)) {
#pragma unroll
        for (int k = 0; k < 2 * COUNT; ++k)
            sums[k / 2].row[k % 2] =
                *(const quartet *)(output_gradient(f, pass, place(k / 2), k % 2) +
                                   place(k / 2).column());
    } else {
        ROLLED
        for (int k = 0; k < COUNT; ++k) {
            shift_down(sums);
            sums[COUNT - 1] = {
                {skipped_gradient(f, pass, place(k), 0), skipped_gradient(f, pass, place(k), 1)}};
        }
    }
    scale = 1 / scale;
    for (patch &sum : sums)
        rescale(sum, &scale);
}

template <typename Shape, bool BACKWARD>
static __global__ void __launch_bounds__(Shape::WARPS *WARP, Shape::RESIDENT)
    run_layer(const __grid_constant__ network_shape f, const __grid_constant__ dense_rows chunk,
              const __grid_constant__ layer_pass pass) {
    constexpr int DOWN = Shape::DOWN, ACROSS = Shape::ACROSS, STEPS = Shape::STEPS;
    constexpr int WEIGHTS_START = Shape::TILES * STEPS * OPERAND_WORDS;
    extern __shared__ word buffers[];
    follow_previous_kernel();
    const type_counter types = {chunk.counts, f.ntypes};
    /* Blocks that share their rows run side by side, and meet in the cache. */
    const int blocks_across = (pass.across + Shape::PATCHES - 1) / Shape::PATCHES;
    const int block = (int)(pass.reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    const int first_tile = block / blocks_across * Shape::TILES;
    const int first_patch = block % blocks_across * Shape::PATCHES;
    const int steps = BACKWARD ? pass.steps : live_patches(pass.tiers, chunk, pass.steps);
    const int across = BACKWARD ? live_patches(pass.tiers, chunk, pass.across)
                                : live_outputs(pass.head, chunk, pass.across);
    const type_span span = span_at(types, chunk.granule, first_tile * PATCH);
    if (span.count <= 0 || first_patch >= across) return;
    const int tiles = min((span.count + PATCH - 1) / PATCH, Shape::TILES),
              patches = min(across - first_patch, Shape::PATCHES);
    const int lane = lane_index(), warp = uniform((int32_t)threadIdx.x / WARP);
    const int own_tile = warp % Shape::WARPS_DOWN * DOWN,
              own_patch = warp / Shape::WARPS_DOWN * ACROSS;
    line_copy lines[(Shape::TILES + Shape::PATCHES + Shape::WARPS - 1) / Shape::WARPS];
    int line = warp;
    for (line_copy &copy : lines) {
        const int n = line - Shape::TILES;
        const word *from =
            n < 0 ? operand_at(pass, first_tile + line, 0)
                  : pass.weights + ((int64_t)span.type * pass.across + first_patch + n) *
                                       pass.steps * WEIGHT_WORDS;
        const int start =
            n < 0 ? line * STEPS * OPERAND_WORDS : WEIGHTS_START + n * STEPS * WEIGHT_WORDS;
        copy = {from + lane, shared_address(buffers + start + lane),
                n < 0 ? (line < tiles) * OPERAND_WORDS : (n < patches) * WEIGHT_WORDS};
        line += Shape::WARPS;
    }
    auto request = [&](int step, int buffer) {
        for (line_copy &copy : lines)
            copy.template request<STEPS>(buffer * Shape::BUFFER_WORDS * sizeof(word), steps - step);
        __pipeline_commit();
    };
    /* A warp at the edge also works on tiles or patches that are not there, and drops the result.
     */
    const bool busy = own_tile < tiles && own_patch < patches;
    auto place = [&](int k) -> patch_place {
        return {span.type, first_tile + min(own_tile + k / ACROSS, tiles - 1),
                first_patch + min(own_patch + k % ACROSS, patches - 1), lane};
    };

    for (int buffer = 0; buffer < Shape::BUFFERS - 1; ++buffer)
        request(buffer * STEPS, buffer);
    const float scale = pass.layer.scales[span.type];
    patch sums[DOWN * ACROSS] = {};
    if (BACKWARD && pass.layer.skip) start_from_skip(f, pass, place, scale, sums);
    ROLLED
    for (int step = 0, buffer = 0; step < steps;
         step += STEPS, buffer = buffer + 1 < Shape::BUFFERS ? buffer + 1 : 0) {
        __pipeline_wait_prior(Shape::BUFFERS - 2);
        __syncthreads();
        request(step + (Shape::BUFFERS - 1) * STEPS, buffer ? buffer - 1 : Shape::BUFFERS - 1);
        const word *operands =
            buffers + buffer * Shape::BUFFER_WORDS + own_tile * STEPS * OPERAND_WORDS;
        const word *matrix = buffers + buffer * Shape::BUFFER_WORDS + WEIGHTS_START +
                             own_patch * STEPS * WEIGHT_WORDS;
#pragma unroll
        for (int k = 0; k < STEPS; ++k) {
            if (!busy || (k && step + k >= steps)) break;
            weights w[ACROSS];
            for (int n = 0; n < ACROSS; ++n)
                w[n] = load_weights(matrix + (n * STEPS + k) * WEIGHT_WORDS, lane);
#pragma unroll
            for (int m = 0; m < DOWN; ++m) {
                const operand a = load_operand(operands + (m * STEPS + k) * OPERAND_WORDS, lane);
                for (int n = 0; n < ACROSS; ++n)
                    add_product(sums[m * ACROSS + n], a, w[n]);
            }
        }
    }

    /* What the results need besides comes into the buffers, all at once. */
    word *requested = buffers + warp * DOWN * ACROSS * OPERAND_WORDS;
    if (BACKWARD ? !pass.first : has_plain_skip(pass)) {
        __syncthreads();
        ROLLED
        for (int k = 0; k < DOWN * ACROSS && busy; ++k)
            BACKWARD ? request_slopes(pass, place(k), requested + k * OPERAND_WORDS)
                     : request_skipped(pass, place(k), requested + k * OPERAND_WORDS);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();
    }
    auto exists = [&](int k) {
        return own_tile + k / ACROSS < tiles && own_patch + k % ACROSS < patches;
    };
    if constexpr (BACKWARD) {
#pragma unroll
        for (int k = 0; k < DOWN * ACROSS; ++k) {
            rescale(sums[k], &scale);
            if (exists(k))
                finish_backward(f, chunk, pass, place(k), sums[k], requested + k * OPERAND_WORDS);
        }
    } else {
        constexpr int AT_ONCE = DOWN * ACROSS > 4 ? 2 : 1; /* which halves the moves */
#pragma unroll AT_ONCE
        for (int k = 0; k < DOWN * ACROSS; ++k, shift_down(sums)) {
            rescale(sums[0], &scale);
            if (exists(k))
                finish_forward(f, chunk, pass, place(k), terms_at(pass, place(k)), sums[0],
                               requested + k * OPERAND_WORDS);
        }
    }
}

#endif
