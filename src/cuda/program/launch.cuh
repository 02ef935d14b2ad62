/* The kernel that runs one launch of a program. */
#ifndef ENVMAT_CUDA_PROGRAM_LAUNCH_CUH
#define ENVMAT_CUDA_PROGRAM_LAUNCH_CUH

#include "cuda/call.cuh"
#include "cuda/program/ends.cuh"
#include "cuda/program/products.cuh"
#include "cuda/program/sums.cuh"
#include "cuda/program/values.cuh"

/* Blocks have so many threads as a rule, and read so many instructions at a time. */
constexpr int PROGRAM_THREADS = 256, BATCH = 16;

INLINE constexpr int32_t rows_in_span(launch_rows rows) {
    return rows == OF_NODES ? PATCH : rows == OF_ATOMS ? 3 : 1;
}

/* On a multiprocessor, with all their threads. */
INLINE constexpr int32_t resident_of(launch_rows rows) {
    return !MIXED ? 1 : rows == OF_CENTRES ? CENTRE_BLOCKS / 2 : 2;
}

/* By which blocks may be larger. */
INLINE constexpr int32_t widening_of(launch_rows rows) {
    return MIXED && rows == OF_CENTRES ? 2 : 1;
}

template <launch_rows ROWS>
KERNEL_INLINE row_span span_at(const program_args &args, int64_t number) {
    const graph_part &part = args.room.part;
    const int64_t first = number * rows_in_span(ROWS);
    const int64_t left = (ROWS == OF_ATOMS || args.tiles ? part.atoms : part.rows) - first;
    const int32_t count = (int32_t)MIN(left, rows_in_span(ROWS));
    if (ROWS == OF_ATOMS || args.tiles) return {nullptr, nullptr, {0, first}, {count, count}};
    graph_node *start = args.room.graph.nodes + part.first_row, *n = start + first;
    if (ROWS == OF_NODES) return {n, nullptr, {first, -part.first_atom}, {count}};
    return {n,
            args.room.graph.edges + n->first_edge,
            {first, n->first_atom - part.first_atom, n->first_edge - start->first_edge,
             n->first_arm - start->first_arm, n->first_angle - start->first_angle},
            {1, 0, n->edges, n->arms, n->arms * n->arms}};
}

/* A thread points a slot to the rows in hand. */
KERNEL_INLINE void read_batch(const part_room &room, const instruction *from, int32_t count,
                              instruction *to) {
    constexpr int WORDS = offsetof(instruction, slots) / sizeof(uint64_t);
    static_assert(WORDS <= SLOTS);
    ROLLED
    for (uint32_t item = threadIdx.x; item < (uint32_t)count * SLOTS; item += blockDim.x) {
        const uint32_t k = item / SLOTS, n = item % SLOTS;
        if (n < WORDS)
            memcpy((uint64_t *)&to[k] + n, (const uint64_t *)&from[k] + n, sizeof(uint64_t));
        slot own = from[k].slots[n];
        const int32_t pool = own.rows.place.pool;
        own.rows.at =
            start_of(&room, &own, sizeof(number)) +
            (pool >= FIRST_OWN_POOL ? blockIdx.x * room.block_bytes
                                    : span_in_hand().first[pool] * own.pitch * sizeof(number));
        to[k].slots[n] = own;
    }
}

/* The tapes push the constants out of the second cache, so the first blocks fetch them ahead. */
constexpr int FETCHERS = 32;

KERNEL_INLINE void fetch_constants(const instruction &own) {
    constexpr int LINE = 128;
    const int32_t bytes = own.width * own.depth * PATCH *
                          (int32_t)(own.over == DOMAIN_NODES ? sizeof(double) : sizeof(number));
    const int32_t sharers = min((int32_t)gridDim.x, FETCHERS) * (int32_t)blockDim.x;
    ROLLED
    for (int32_t k = (int32_t)(blockIdx.x * blockDim.x + threadIdx.x) * LINE;
         k < bytes && own.matrix; k += sharers * LINE)
        prefetch((const char *)own.matrix + k);
    const int32_t column = (int32_t)(threadIdx.x % HALF_WARP * (LINE / sizeof(number))),
                  n = (int32_t)threadIdx.x / HALF_WARP;
    const void *numbers = n < SLOTS ? own.slots[n].factors : n == SLOTS ? own.numbers : nullptr;
    if (numbers && column < own.width) prefetch((const number *)numbers + column);
}

KERNEL_INLINE void run_for_nodes(const instruction &own, const job &job, const program_args &args,
                                 crew &all) {
    const int32_t count = span_in_hand().count[DOMAIN_NODES];
    switch (own.action) {
    case DO_PRODUCT:
        return run_product<1>(own, all);
    case DO_SPREAD:
        return run_spread(own, all);
    case DO_GRAM:
        return run_gram(own, all);
    case DO_GRAM_BACK:
        return run_gram_back(own, all);
    case DO_VALUES:
    case DO_VALUES_BACK:
        for (int32_t row = all.first_task(count); row < count; row += all.warps)
            run_values(own, job, args, row);
        return;
    default:
        return run_on_nodes(own, job, args, all);
    }
}

KERNEL_INLINE void run_for_centre(const instruction &own, const program_args &args, crew &all) {
    switch (own.action) {
    case DO_PRODUCT:
        return run_product<2>(own, all);
    case DO_SPREAD:
        return run_spread(own, all);
    case DO_OUTER:
        return run_outer(own, all);
    case DO_OUTER_BACK:
        return run_outer_back(own, all);
    case DO_SUM:
        return run_sum(own, all);
    case DO_SUM_BACK:
        return run_sum_back(own, all);
    default:
        return run_geometry(own, &args.constants.geometry);
    }
}

/* A cluster's blocks meet in global memory. */
KERNEL_INLINE void meet_crew(int32_t cluster) {
#if __CUDA_ARCH__ >= 900
    if (cluster > 1)
        asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
#endif
    if (cluster == 1) __syncthreads();
}

/* With clusters, each has one span. */
template <launch_rows ROWS>
static __global__ void __launch_bounds__(PROGRAM_THREADS *widening_of(ROWS),
                                         resident_of(ROWS) / widening_of(ROWS))
    run_launch(const __grid_constant__ job job, const __grid_constant__ program_args args) {
    extern __shared__ instruction batch[];
    __shared__ uint32_t claim;
    const uint32_t cluster = ROWS == OF_NODES ? args.cluster : 1;
    crew all = {(int32_t)(cluster * blockDim.x / WARP),
                threadIdx.x / WARP * cluster + blockIdx.x % cluster};
    ROLLED
    for (int32_t k = 0; k < args.count && blockIdx.x < FETCHERS; ++k)
        fetch_constants(args.instructions[k]);
    follow_previous_kernel();
    ROLLED
    for (uint32_t number = blockIdx.x / cluster; number < args.spans; number = claim) {
        __syncthreads();
        if (threadIdx.x == 0) span_in_hand() = span_at<ROWS>(args, number);
        if (threadIdx.x == WARP) claim = gridDim.x + atomicAdd(args.claimed, 1);
        ROLLED
        for (int32_t first = 0; first < args.count; first += BATCH) {
            const int32_t count = min(args.count - first, BATCH);
            __syncthreads();
            read_batch(args.room, args.instructions + first, count, batch);
            meet_crew(first ? (int32_t)cluster : 1);
            ROLLED
            for (int32_t k = 0; k < count; ++k) {
                if (k && batch[k].waits) meet_crew((int32_t)cluster);
                if (ROWS == OF_NODES) run_for_nodes(batch[k], job, args, all);
                if (ROWS == OF_CENTRES) run_for_centre(batch[k], args, all);
                if (ROWS == OF_ATOMS) run_gather(batch[k], args.room.incoming);
            }
        }
    }
}

#endif
