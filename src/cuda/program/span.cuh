/* The rows that a block has in hand, and how its warps share an instruction's. */
#ifndef ENVMAT_CUDA_PROGRAM_SPAN_CUH
#define ENVMAT_CUDA_PROGRAM_SPAN_CUH

#include "cuda/dense/activation.cuh"
#include "cuda/program/rows.cuh"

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

/* A centre's angles are a group for each first arm. Any other domain's rows are one. */
struct row_groups {
    int32_t groups, members;

    __device__ explicit row_groups(domain over) {
        const int32_t *count = span_in_hand().count;
        groups = over == DOMAIN_ANGLES ? count[DOMAIN_ARMS] : 1;
        members = count[over == DOMAIN_ANGLES ? DOMAIN_ARMS : over];
    }
};

/* The warps that share a span: those of a block, or of a cluster. They are a power of two. */
struct crew {
    int32_t warps;
    uint32_t turn;

    __device__ int32_t threads() const { return warps * WARP; }

    /* Deals out tasks, going on from where the previous instruction stopped. Returns this warp's
     * first; its others follow at steps of `warps`. */
    __device__ int32_t first_task(int32_t tasks) {
        const int32_t own = (int32_t)(turn & (warps - 1));
        turn -= tasks;
        return uniform(own);
    }

    /* The same for the threads. */
    __device__ int32_t first_item(int32_t items) {
        return first_task((items + WARP - 1) / WARP) * WARP + lane_index();
    }
};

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
