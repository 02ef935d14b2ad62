/* The kernel that runs one launch of a program. */
#ifndef ENVMAT_CUDA_PROGRAM_LAUNCH_CUH
#define ENVMAT_CUDA_PROGRAM_LAUNCH_CUH

#include "cuda/call.cuh"
#include "cuda/program/ends.cuh"
#include "cuda/program/passes.cuh"
#include "cuda/program/products.cuh"
#include "cuda/program/sums.cuh"

/* A block reads so many instructions at a time. */
constexpr int BATCH = PROGRAM_THREADS / SLOTS;

INLINE int32_t rows_in_span(launch_rows rows) {
    return rows == OF_NODES ? PATCH : rows == OF_ATOMS ? 3 : 1;
}

KERNEL_INLINE row_span span_at(const program_args &args, int64_t number) {
    const graph_part &part = args.room.part;
    const int64_t first = number * rows_in_span(args.rows);
    const int64_t left = (args.rows == OF_ATOMS ? part.atoms : part.rows) - first;
    const int32_t count = (int32_t)MIN(left, rows_in_span(args.rows));
    if (args.rows == OF_ATOMS) return {nullptr, nullptr, {0, first}, {0, count}};
    graph_node *start = args.room.graph.nodes + part.first_row, *n = start + first;
    if (args.rows == OF_NODES) return {n, nullptr, {first, -part.first_atom}, {count}};
    return {n,
            args.room.graph.edges + n->first_edge,
            {first, n->first_atom - part.first_atom, n->first_edge - start->first_edge,
             n->first_arm - start->first_arm, n->first_angle - start->first_angle},
            {1, 0, n->edges, n->arms, n->arms * n->arms}};
}

/* Each thread points one slot to the rows in hand. */
KERNEL_INLINE void read_batch(const part_room &room, const instruction *from, int32_t count,
                              instruction *to) {
    constexpr int WORDS = offsetof(instruction, slots) / sizeof(uint64_t);
    static_assert(WORDS <= SLOTS);
    const int k = (int)threadIdx.x / SLOTS, n = (int)threadIdx.x % SLOTS;
    if (k >= count) return;
    if (n < WORDS) memcpy((uint64_t *)&to[k] + n, (const uint64_t *)&from[k] + n, sizeof(uint64_t));
    slot own = from[k].slots[n];
    const int32_t pool = own.rows.place.pool;
    const bool local = pool >= FIRST_OWN_POOL;
    own.rows.at = (number *)(room.pools[pool] + (local ? blockIdx.x * room.block_bytes : 0)) +
                  own.rows.place.columns * room.rows[pool] +
                  (local ? 0 : span_in_hand().first[pool]) * own.pitch + own.column;
    to[k].slots[n] = own;
}

template <bool BACK>
KERNEL_INLINE void run_instruction(const instruction &own, const job &job, const program_args &args,
                                   uint32_t &dealt) {
    switch (own.action) {
    case DO_PRODUCT:
        return run_product(own, dealt);
    case DO_SPREAD:
        return run_spread(own, dealt);
    case DO_SUM:
        return BACK ? void() : run_sum(own, dealt);
    case DO_SUM_BACK:
        return BACK ? run_sum_back(own, dealt) : void();
    case DO_GRAM:
        return BACK ? void() : run_gram(own, dealt);
    case DO_GRAM_BACK:
        return BACK ? run_gram_back(own, dealt) : void();
#if EVM_NUMBER_BITS == 32
    case DO_PASS:
    case DO_PASS_BACK:
        return run_pass<BACK>(own, dealt);
#endif
    case DO_EDGES:
    case DO_EDGES_BACK:
    case DO_ANGLES:
    case DO_ANGLES_BACK:
        return run_geometry(own, &args.constants.geometry);
    case DO_GATHER:
        return BACK ? run_gather(own, args.room.incoming) : void();
    default:
        return run_on_nodes(own, job, args);
    }
}

template <bool BACK>
static __global__ void __launch_bounds__(PROGRAM_THREADS, !MIXED ? 1
                                                          : BACK ? BLOCKS_BACK
                                                                 : BLOCKS_UP)
    run_launch(const __grid_constant__ job job, const __grid_constant__ program_args args) {
    __shared__ instruction batch[BATCH];
    __shared__ uint32_t claim;
    follow_previous_kernel();
    ROLLED
    for (uint32_t number = blockIdx.x, dealt = 0; number < args.spans; number = claim) {
        __syncthreads();
        if (threadIdx.x == 0) span_in_hand() = span_at(args, number);
        if (threadIdx.x == WARP) claim = gridDim.x + atomicAdd(args.claimed, 1);
        ROLLED
        for (int32_t first = 0; first < args.count; first += BATCH) {
            const int32_t count = min(args.count - first, BATCH);
            __syncthreads();
            read_batch(args.room, args.instructions + first, count, batch);
            __syncthreads();
            ROLLED
            for (int32_t k = 0; k < count; ++k) {
                if (k && batch[k].waits) __syncthreads();
                run_instruction<BACK>(batch[k], job, args, dealt);
            }
        }
    }
}

#endif
