/* A warp's columns of a matrix, with the weights of its next steps under way: to registers in mixed
 * mode, and to a ring in shared memory in float64, where registers are short. */
#ifndef ENVMAT_CUDA_DENSE_COLUMNS_CUH
#define ENVMAT_CUDA_DENSE_COLUMNS_CUH

#include "cuda/dense/layer_kernel.cuh"

constexpr bool STREAMS = !MIXED;
constexpr int WARP_PATCHES = MIXED ? 1 : 2;

struct warp_columns {
    static constexpr int AHEAD = STREAMS ? 3 : 2, TURNS = STREAMS ? 1 : AHEAD;
    static constexpr int STEP_WORDS = WARP_PATCHES * WEIGHT_WORDS;
    static constexpr int RING_WORDS = STREAMS ? AHEAD * STEP_WORDS : 0;

    const word *from[WARP_PATCHES];
    word *ring;
    int steps, slot;
    weights next[TURNS][WARP_PATCHES];

    /* `turn` is the step modulo TURNS. */
    __device__ __forceinline__ void request(int turn, int step) {
        for (int n = 0; n < WARP_PATCHES && step < steps; ++n) {
            const word *own = from[n] + step * WEIGHT_WORDS;
            if (!STREAMS) next[turn][n] = load_weights(own, lane_index());
            const uint32_t to = shared_address(ring + slot * STEP_WORDS + lane_index());
            own += lane_index();
            for (int k = 0; k < WEIGHT_WORDS && STREAMS; k += WARP)
                copy_word(to + (n * WEIGHT_WORDS + k) * sizeof(word), own + k);
        }
        if (STREAMS) __pipeline_commit();
        slot = slot + 1 < AHEAD ? slot + 1 : 0;
    }

    __device__ __forceinline__ void await() {
        if (STREAMS) __pipeline_wait_prior(AHEAD - 1);
        for (int n = 0; n < WARP_PATCHES && STREAMS; ++n)
            next[0][n] = load_weights(ring + slot * STEP_WORDS + n * WEIGHT_WORDS, lane_index());
    }
};

#endif
