/* What the kernel of any pass is given, and how its warps find their tasks. */
#ifndef ENVMAT_CUDA_PROGRAM_PASS_CUH
#define ENVMAT_CUDA_PROGRAM_PASS_CUH

#include "cuda/call.cuh"
#include "cuda/program/rows.cuh"

/* Above its threshold, silut is lift + 2 / (1 + 2^(rate (x - threshold))). */
struct silut_form {
    float threshold, rate, lift;
    float steepness; /* four times its slope there */

    /* Replaces `values` by their activations, and returns the slopes. */
    template <bool ANY_ABOVE>
    __device__ __forceinline__ patch apply(patch &values) const {
        patch slopes;
        for (int k = 0; k < 8; ++k) {
            float &own = values.row[k / 4][k % 4];
            const float excess = own - threshold;
            const bool above = ANY_ABOVE && excess > 0;
            float power = above ? rate * excess : -1.44269504F * own;
            asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
            const float gate = reciprocal(1 + power), rest = 1 - gate;
            own = above ? gate + (gate + lift) : own * gate;
            slopes.row[k / 4][k % 4] = above ? steepness * gate * rest : fmaf(own, rest, gate);
        }
        return slopes;
    }
};

/* The slots point to the part's first rows. */
struct pass_args {
    instruction own;
    silut_form silut;
    const graph_node *nodes;
    const graph_edge *edges;
    const int32_t *centres; /* of each arm */
    int64_t first_atom;
    int32_t arms;
    uint32_t tasks, *claimed;
    int32_t team; /* warps that share a task */
};

/* The patches of x, and those of y that are summed and mixed. Kernels are compiled for the shapes
 * of the published models, and for ANY. */
constexpr int ANY = -1;

template <int DEPTH, int SUMS, int MIXES>
struct pass_shape {
    static constexpr int MOST_DEPTH = DEPTH == ANY ? DEEPEST_PASS : DEPTH,
                         MOST_SUMS = SUMS == ANY ? WIDEST_SUM : SUMS,
                         MOST_MIXES = MIXES == ANY ? MOST_DEPTH : MIXES;
    int32_t depth, sums, mixes;

    __host__ __device__ explicit pass_shape(const instruction &own)
        : depth(DEPTH == ANY ? own.depth : DEPTH), sums(SUMS == ANY ? own.count / PATCH : SUMS),
          mixes(MIXES != ANY            ? MIXES
                : own.width > own.count ? depth
                                        : 0) {}

    /* Of the most patches that y can have, whether it has this one, and where. */
    __device__ bool makes(int n) const { return n < MOST_SUMS ? n < sums : n - MOST_SUMS < mixes; }
    __device__ int32_t place_of(int n) const { return n < MOST_SUMS ? n : n - MOST_SUMS + sums; }

    static bool suits(const instruction &own) {
        const pass_shape s(own);
        return s.depth == own.depth && s.sums * PATCH == own.count &&
               (s.sums + s.mixes) * PATCH == own.width;
    }
};

/* A mix's rows of constants. */
enum { OF_X, OF_Y, OF_THIRD, OFF_ARMS, MIX_ROWS };

/* The constants, in shared memory. */
template <bool BACK>
struct pass_constants {
    static constexpr int WAYS = 1 + BACK, MIX_WORDS = DEEPEST_PASS * PATCH / 4;
    int32_t depth;

    static __device__ word *words() {
        extern __shared__ word staged[];
        return staged;
    }
    static __host__ __device__ int32_t count_words(int32_t depth, int32_t patches) {
        return MIX_ROWS * MIX_WORDS + patches * WAYS * depth * WEIGHT_WORDS;
    }

    /* By the block, before anything else. */
    __device__ __forceinline__ pass_constants(const instruction &own, int32_t depth)
        : depth(depth) {
        const uint32_t run = WAYS * depth * WEIGHT_WORDS, count = own.width / PATCH * run;
        const word *matrix = (const word *)own.matrix;
        ROLLED
        for (uint32_t k = threadIdx.x; k < count; k += blockDim.x)
            __pipeline_memcpy_async(words() + MIX_ROWS * MIX_WORDS + k,
                                    matrix + (BACK ? k : k + k / run * run), sizeof(word));
        __pipeline_commit();
        const int row = (int)threadIdx.x / MIX_WORDS, at = (int)threadIdx.x % MIX_WORDS;
        const void *from = row == OF_X       ? own.slots[SLOT_X].factors
                           : row == OF_Y     ? own.numbers
                           : row == OF_THIRD ? own.slots[SLOT_THIRD].factors
                                             : own.otherwise;
        if (row < MIX_ROWS)
            words()[threadIdx.x] =
                from && 4 * at < own.width - own.count ? ((const word *)from)[at] : word{};
        follow_previous_kernel();
        __pipeline_wait_prior(0);
        __syncthreads();
    }

    /* What follows them. */
    template <typename T>
    __device__ T *rest(const instruction &own) const {
        return (T *)(words() + count_words(depth, own.width / PATCH));
    }
    __device__ weights at(int32_t n, int32_t k, bool turned = false) const {
        return load_weights(words() + count_words(depth, n) + (turned * depth + k) * WEIGHT_WORDS,
                            lane_index());
    }
    __device__ quartet mix(int row, int32_t n) const {
        return ((const quartet *)words())[row * MIX_WORDS + column_in_patch(n) / 4];
    }
};

/* Each team has a first task. A lone warp then claims the next; the others go in turn. */
template <typename Work>
KERNEL_INLINE void for_each_task(const pass_args &args, Work work) {
    const uint32_t teams = blockDim.x / WARP / args.team * gridDim.x;
    ROLLED
    for (uint32_t task =
             uniform((int32_t)(threadIdx.x / WARP / args.team * gridDim.x + blockIdx.x));
         task < args.tasks;) {
        work((int32_t)task);
        if (args.team > 1)
            task += teams;
        else if (!lane_index())
            task = teams + atomicAdd(args.claimed, 1);
        task = uniform((int32_t)task);
    }
}

#endif
