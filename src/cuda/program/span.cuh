/* The rows that a block has in hand, and how its warps share an instruction's. */
#ifndef ENVMAT_CUDA_PROGRAM_SPAN_CUH
#define ENVMAT_CUDA_PROGRAM_SPAN_CUH

#include "cuda/dense/activation.cuh"
#include "cuda/program/packed.h"

constexpr int PROGRAM_WARPS = 8, PROGRAM_THREADS = PROGRAM_WARPS * WARP;

/* One centre with its edges and angles, or several nodes, or several atoms. */
struct row_span {
    graph_node *nodes;
    graph_edge *edges;
    int64_t first[DOMAIN_COUNT]; /* in the part; for a centre's atoms, that of its frame */
    int32_t count[DOMAIN_COUNT];
};

KERNEL_INLINE row_span &span_in_hand() {
    __shared__ row_span span;
    return span;
}

/* A centre's angles are a group for each first arm. Any other domain's rows are one. A tile is
 * PATCH members of one group. */
struct row_groups {
    int32_t groups, members, tiles; /* the last two of each */

    __device__ explicit row_groups(domain over) {
        const int32_t *count = span_in_hand().count;
        groups = over == DOMAIN_ANGLES ? count[DOMAIN_ARMS] : 1;
        members = count[over == DOMAIN_ANGLES ? DOMAIN_ARMS : over];
        tiles = (members + PATCH - 1) / PATCH;
    }
};

/* Deals tasks to the warps, going on from where the previous instruction stopped. Returns this
 * warp's first; its others follow at steps of PROGRAM_WARPS. */
KERNEL_INLINE int32_t first_task(uint32_t &dealt, int32_t tasks) {
    const int32_t own = (int32_t)((threadIdx.x / WARP - dealt) % PROGRAM_WARPS);
    dealt += tasks;
    return uniform(own);
}

/* The same for the threads, with steps of PROGRAM_THREADS. */
KERNEL_INLINE int32_t first_item(uint32_t &dealt, int32_t items) {
    return first_task(dealt, (items + WARP - 1) / WARP) * WARP + lane_index();
}

template <typename T>
KERNEL_INLINE T *in_global(T *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

/* As whole words, which the compiler does not split. */
struct quartet_words {
    word at[sizeof(quartet) / sizeof(word)];
};

KERNEL_INLINE quartet quartet_at(const void *numbers, int32_t place) {
    const quartet_words words =
        *in_global((const quartet_words *)((const number *)numbers + place));
    quartet found;
    memcpy(&found, &words, sizeof found);
    return found;
}

KERNEL_INLINE void store_quartet(number *numbers, int32_t place, const quartet &value) {
    quartet_words words;
    memcpy(&words, &value, sizeof value);
    *in_global((quartet_words *)(numbers + place)) = words;
}

KERNEL_INLINE number *row_of(const slot &s, int32_t row) {
    return in_global(
        (number *)((char *)s.rows.at + (int64_t)row * (s.pitch * (int)sizeof(number))));
}

/* Asks for these numbers to be brought into the first cache. `SHARERS` threads make the same call.
 */
template <int SHARERS = WARP>
KERNEL_INLINE void fetch_soon(const void *numbers, int32_t count,
                              int32_t own = threadIdx.x % SHARERS) {
    constexpr int SECTOR = 32 / sizeof(number);
    ROLLED
    for (int32_t k = own * SECTOR; k < count; k += SHARERS * SECTOR)
        asm volatile("prefetch.global.L1 [%0];" ::"l"((const number *)numbers + k));
}

KERNEL_INLINE quartet operator*(quartet a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        a[k] *= b[k];
    return a;
}

KERNEL_INLINE void operator+=(quartet &a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        a[k] += b[k];
}

KERNEL_INLINE void add_product(quartet &sum, const quartet &a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        sum[k] = fma(a[k], b[k], sum[k]);
}

/* No other thread may add to it meanwhile. The atomic only spares the wait for its old value. */
KERNEL_INLINE void add_unawaited(number *to, number value) {
    atomicAdd(to, value);
}

KERNEL_INLINE void deposit(number *numbers, int32_t place, quartet value, bool adds) {
    value += adds ? quartet_at(numbers, place) : quartet{};
    store_quartet(numbers, place, value);
}

/* The lane's two rows of a tile, and its first column in a patch. */
KERNEL_INLINE int32_t row_in_tile(int32_t tile, int r) {
    return tile * PATCH + r * (PATCH / 2) + lane_index() / 4;
}
KERNEL_INLINE int32_t column_in_patch(int32_t n = 0) {
    return n * PATCH + lane_index() % 4 * 4;
}

/* The row of a slot that serves an instruction's row, or null for zeros. */
KERNEL_INLINE number *row_for(const slot &s, int32_t row) {
    const row_span &span = span_in_hand();
    const uint32_t arms = span.count[DOMAIN_ARMS];
    switch (s.reading) {
    case READ_SAME:
        return row_of(s, row);
    case READ_CENTRE:
        return row_of(s, 0);
    case READ_NEIGHBOR:
        return row_of(s, in_global(span.edges)[row].source);
    case READ_FIRST_ARM:
        return row_of(s, (int32_t)(row / arms));
    case READ_SECOND_ARM:
        return row_of(s, (int32_t)(row % arms));
    case READ_OWN_ATOM:
        return row_of(s, (int32_t)span.nodes[row].first_atom + span.nodes[row].index);
    default:
        return ((uint32_t)row < arms) == (s.reading == READ_ON_ARMS) ? row_of(s, row) : nullptr;
    }
}

/* Sums the lanes' quartets over a tile's rows, into the patch's columns at `to` unless that is
 * null. */
KERNEL_INLINE void store_column_sums(number *to, const quartet &own) {
    const bool upper = lane_index() & 16, odd = lane_index() & 8;
    number pair[2];
    for (int k = 0; k < 2; ++k)
        pair[k] = (upper ? own[k + 2] : own[k]) +
                  __shfl_xor_sync(ALL_LANES, upper ? own[k] : own[k + 2], 16);
    number sum = (odd ? pair[1] : pair[0]) + __shfl_xor_sync(ALL_LANES, odd ? pair[0] : pair[1], 8);
    sum += __shfl_xor_sync(ALL_LANES, sum, 4);
    if (to && !(lane_index() & 4)) in_global(to)[column_in_patch() + lane_index() / 8] = sum;
}

/* Where the step's silu or silut stops being silu. */
KERNEL_INLINE number threshold_of(const instruction &own) {
    return own.activation == ACTIVATION_SILUT ? (number)own.threshold : FLT_MAX;
}

/* Replaces `values` by their silut, and returns the slopes. Most lie below the threshold. */
KERNEL_INLINE patch activate_silut(patch &values, number threshold) {
    number largest = values.row[0][0];
    for (int k = 1; k < 8; ++k)
        largest = fmax(values.row[k / 4][k % 4], largest);
    if (__any_sync(ALL_LANES, largest > threshold))
        return activate_unrolled<ACTIVATION_SILUT>(values, threshold);
    return activate_unrolled<ACTIVATION_SILU>(values);
}

#endif
