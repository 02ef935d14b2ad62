/* A block takes a centre that was set aside, and its first warp the edges. */
#include "cuda/dense/plain.cuh"
#include "cuda/dense/polynomials.cuh"
#include "cuda/dpa4c/direct.cuh"
#include "cuda/dpa4c/inputs.cuh"
#include "cuda/dpa4c/pull_edges.cuh"
#include "cuda/dpa4c/sum_edges.cuh"
#include "cuda/dpa4c/zbl_row.cuh"
#include "cuda/edges/aside.cuh"

using any_shape = edge_shape<0, true>;

struct dpa4c_args : aside_args {
    edge_tables edges;
    input_tables inputs;
    energy_terms terms;
    const network *fitting;
    /* The first block's: */
    double *moments, *slots, *x, *for_fitting;
    edge *gathered;
};

static dpa4c_args lay_out(const member *own, char *base) {
    const packed_dpa4c *m = (const packed_dpa4c *)own->packed;
    dpa4c_args args = {{}, m->exact_edges, m->exact_inputs, m->terms, m->trained};
    carver from = {base, 0};
    args.moments = CARVE(&from, double, moment_pitch(args.edges.layout));
    args.slots = CARVE(&from, double, count_slots(&args.inputs.invariants.shape));
    args.x = CARVE(&from, double, m->fitting.layers[0].inputs);
    args.for_fitting = CARVE(&from, double, as_dpa4c(own->model)->network_scratch);
    args.gathered = CARVE(&from, edge, 2 * GATHERED_EDGES);
    args.block_bytes = from.used;
    return args;
}

size_t evm_cuda_least_dpa4c_bytes(const member *m, const edge_chunk &chunk) {
    return lay_out(m, nullptr).block_bytes * MIN(chunk.nrows, LEAST_DIRECT_BLOCKS);
}

/* The whole block makes each call. */
struct dpa4c_centre {
    const struct job &job;
    const dpa4c_args &args;
    const crowded_centre own;
    const chunk_centre c;
    char *on_chip;
    bool repeats;

    /* The first warp gets each batch of edges. */
    template <typename Visitor>
    __device__ __forceinline__ void each_batch(Visitor visit) {
        edge_batches batches = {args.in_block(args.gathered)};
        do {
            const int32_t count = own.overflows ? batches.next(job, args.source, c) : own.count;
            if (threadIdx.x < WARP) visit(own.overflows ? batches.room : own.edges, count);
            __syncthreads();
        } while (own.overflows && !batches.done());
        repeats |= batches.repeats;
    }

    /* Leaves the moments, and returns the energy of the ZBL term. */
    __device__ __noinline__ double sum_moments() {
        __shared__ double shared;
        moment_sums<any_shape> sums(args.edges, on_chip, own.type);
        double repulsion = 0;
        each_batch([&](const edge *edges, int32_t count) {
            sums.add(edges, count);
            if (args.terms.zbl.numbers)
                repulsion += add_zbl(args.terms.zbl, own.type, edges, count, nullptr, c.atom);
        });
        if (threadIdx.x < WARP) sums.finish(args.in_block(args.moments));
        if (threadIdx.x == 0) shared = repulsion;
        __syncthreads();
        return shared;
    }

    __device__ __noinline__ void pull(const double *by_moments, bool fitted) {
        edge_puller<any_shape> puller(args.edges, on_chip, own.type, job, args.results.sums,
                                      args.results.summation);
        if (threadIdx.x < WARP && fitted) puller.begin(args.in_block(args.moments), by_moments);
        each_batch([&](const edge *edges, int32_t count) {
            if (fitted) puller.pull(edges, count);
            if (args.terms.zbl.numbers)
                add_zbl(args.terms.zbl, own.type, edges, count, &puller.sink, c.atom);
        });
        if (threadIdx.x < WARP) puller.finish(c.atom);
    }

    __device__ void run() {
        const polynomials &p = args.inputs.invariants.shape;
        const polynomial_rows<1, 1> rows = {args.inputs.invariants, args.in_block(args.slots)};
        const int32_t count = count_outputs(&p), thread = (int32_t)threadIdx.x;
        double *x = args.in_block(args.x), *outputs = rows.slots + first_output_slot(&p);
        double energy = args.terms.bias[own.type] + sum_moments();
        for (int32_t k = thread; k < count_moments(&args.edges.layout); k += DIRECT_THREADS)
            rows.slots[FIRST_INPUT_SLOT + k] = args.in_block(args.moments)[k];
        rows.run_up_to(p.nstages);
        for (int32_t k = thread; k < args.fitting->layers->inputs; k += DIRECT_THREADS) {
            x[k] = k < count ? outputs[k] : further_input(job, args.inputs, c, own.type, k - count);
            if (k < args.results.ndescriptor && has(&job, OUT_DESCRIPTOR))
                ((double *)row_at(&job.arrays[OUT_DESCRIPTOR], c.row))[k] = x[k];
        }
        __syncthreads();
        const bool fitted = args.terms.fitting_of[own.type] >= 0;
        if (fitted)
            energy += fit_directly(job, args, c, own.type, args.fitting, x,
                                   args.in_block(args.for_fitting));
        if (!settle_directly(job, args, c, energy, repeats) || !wants_forces(&job)) return;
        for (int32_t k = thread; k < count; k += DIRECT_THREADS)
            outputs[k] = x[k];
        rows.run_back();
        pull(rows.slots + gradient_slot(&p, FIRST_INPUT_SLOT), fitted);
    }
};

static __global__ void __launch_bounds__(DIRECT_THREADS, 2)
    evaluate_exactly(const __grid_constant__ job job, const __grid_constant__ dpa4c_args args) {
    extern __shared__ __align__(BLOCK_ALIGNMENT) char memory[];
    each_set_aside(args, [&](const crowded_centre &own, const chunk_centre &c) {
        dpa4c_centre{job, args, own, c, memory, false}.run();
    });
}

cudaError_t evm_cuda_fit_dpa4c_direct(int shared_limit) {
    return allow_shared_memory(evaluate_exactly, shared_limit);
}

cudaError_t evm_cuda_start_dpa4c_direct(const member_turn &turn, const crowded_centre *list,
                                        size_t lasting) {
    dpa4c_args args = lay_out(turn.member, turn.scratch + lasting);
    args.list = list;
    args.listed_early = true;
    launch_shape shape = brief_blocks(
        turn, ((const packed_header *)turn.member->packed)->device.processors, lasting, args);
    shape.shared_bytes = MAX(summing_bytes(args.edges.layout), pulling_bytes(args.edges.layout));
    return start(turn.launcher, evaluate_exactly, shape, *turn.launcher->job, args);
}
