/* The kernel that an engine ends with, in which a block takes a centre that was set aside. It
 * nearly always has nothing to do. */
#ifndef ENVMAT_CUDA_EDGES_ASIDE_CUH
#define ENVMAT_CUDA_EDGES_ASIDE_CUH

#include "cuda/potential/engine.cuh"

constexpr int DIRECT_THREADS = 256, LEAST_DIRECT_BLOCKS = 32;

struct aside_args {
    const crowded_centre *list;
    bool listed_early; /* before the previous kernel */
    size_t block_bytes;
    chunk_centre *centres;
    edge_source source;
    settle_args results;

    /* From the first block's scratch to this one's. */
    template <typename T>
    __device__ T *in_block(T *first) const {
        return (T *)((char *)first + blockIdx.x * block_bytes);
    }
};

/* The first `lasting` bytes of the scratch are not the blocks'. This needs block_bytes. */
static inline launch_shape brief_blocks(const member_turn &turn, int processors, size_t lasting,
                                        aside_args &args) {
    args.centres = turn.chunk.centres;
    args.source = turn.source;
    args.results = turn.results;
    const int64_t room = (int64_t)((turn.scratch_bytes - lasting) / args.block_bytes);
    const int64_t wanted = MIN(divide_up(turn.chunk.nrows, 4), 2 * processors);
    return {MIN(room, wanted), DIRECT_THREADS};
}

template <typename Visitor>
KERNEL_INLINE void each_set_aside(const aside_args &args, Visitor visit) {
    let_next_kernel_start();
    args.listed_early ? follow_earlier_kernels() : follow_previous_kernel();
    tally *t = args.results.report.tally;
    const uint32_t count = t->crowded;
    if (count || (blockIdx.x == 0 && threadIdx.x < WARP)) follow_previous_kernel();
    if (!count) return;
    for (uint32_t k = blockIdx.x; k < count; k += gridDim.x) {
        visit(args.list[k], args.centres[args.list[k].number]);
        __syncthreads();
    }
    if (threadIdx.x || atomicAdd(&t->crowded_blocks, 1) + 1 < gridDim.x) return;
    if (!args.source.search.repeated) t->crowded_rows += count;
    t->crowded = t->crowded_blocks = 0;
}

/* By the block. Returns whether the centre is sound. `repeats` is from edge_batches. */
KERNEL_INLINE bool settle_directly(const job &job, const settle_args &results,
                                   const chunk_centre &c, double energy, bool repeats) {
    if (repeats && threadIdx.x == 0) {
        report_row_fault(results.report, c.frame, index_in_frame(job, c), CAUSE_LIST_REPEAT);
        spoil_atom(&results.sums.atoms[c.atom], results.summation);
    }
    return !repeats && settle_energy(job, results, c, energy, threadIdx.x < HALF_WARP);
}

#endif
