/* The kernel that an engine ends with, in which a block takes a centre that was set aside. It
 * nearly always has nothing to do. */
#ifndef ENVMAT_CUDA_EDGES_ASIDE_CUH
#define ENVMAT_CUDA_EDGES_ASIDE_CUH

#include "cuda/potential/head.cuh"

constexpr int DIRECT_THREADS = 256, LEAST_DIRECT_BLOCKS = 32;

struct aside_args {
    const crowded_centre *list;
    bool listed_early; /* before the previous kernel */
    size_t block_bytes;
    chunk_centre *centres;
    edge_source source;
    settle_args results;
    value_sink values;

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
    args.values = turn.values;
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
        const chunk_centre c = args.centres[args.list[k].number];
        if (c.count < 0) continue; /* a head does not select its type */
        visit(args.list[k], c);
        if (threadIdx.x == 0 && !args.source.search.repeated) atomicAdd(&t->crowded_rows, 1);
        __syncthreads();
    }
    if (threadIdx.x || atomicAdd(&t->crowded_blocks, 1) + 1 < gridDim.x) return;
    t->crowded = t->crowded_blocks = 0;
}

/* By the block. Returns the energy of the network as it was trained, with its head if it has one.
 * If the call wants forces, `x` becomes the gradient with respect to those inputs. */
KERNEL_INLINE double fit_directly(const job &job, const aside_args &args, const chunk_centre &c,
                                  int32_t type, const network *net, double *x, double *scratch,
                                  head_vectors v = {}) {
    __shared__ double energy;
    const head &trained = args.values.head;
    double *f = run_up_plainly(net, x, scratch);
    if (!trained.width && threadIdx.x == 0) {
        energy = *f;
        *f = 1;
    } else if (trained.width && threadIdx.x < WARP) {
        const centre_head h = {
            job, args.values, c, type, {team(WARP), trained.form, trained.width, v, (number *)f}};
        const double weighed = h.give_values(true);
        if (threadIdx.x == 0) energy = weighed;
        if (wants_forces(&job)) h.take_weights();
    }
    __syncthreads();
    if (wants_forces(&job)) run_back_plainly(net, x, f);
    return energy;
}

/* By the block. Returns whether the centre is sound. `repeats` is from edge_batches. */
KERNEL_INLINE bool settle_directly(const job &job, const aside_args &args, const chunk_centre &c,
                                   double energy, bool repeats) {
    const settle_args &results = args.results;
    if (repeats && threadIdx.x == 0) {
        report_row_fault(results.report, c.frame, index_in_frame(job, c), CAUSE_LIST_REPEAT);
        spoil_atom(&results.sums.atoms[c.atom], results.summation);
    }
    const bool sound = !repeats && settle_energy(job, results, c, energy, threadIdx.x < HALF_WARP);
    if (!sound) args.values.blank(job, c.row, NAN, (int)threadIdx.x, DIRECT_THREADS);
    return sound;
}

#endif
