/* The instructions that read or write something besides tensors: the graph, the call's parameters,
 * other atoms, and the results. */
#ifndef ENVMAT_CUDA_PROGRAM_ENDS_CUH
#define ENVMAT_CUDA_PROGRAM_ENDS_CUH

#include "common/potential/inputs.h"
#include "common/program/geometry.h"
#include "cuda/program/span.cuh"

struct program_args {
    program_constants constants;
    part_room room;
    const instruction *instructions;
    int32_t count;   /* of those */
    int32_t cluster; /* blocks that share a span */
    bool tiles;      /* as in launch_rows */
    uint32_t spans, *claimed;
};

KERNEL_INLINE void run_edge(const instruction &own, const edge_geometry_rules *g, int32_t k) {
    const row_span &span = span_in_hand();
    const bool back = own.action == DO_EDGES_BACK;
    number *row = row_of(own.slots[back ? SLOT_X : SLOT_OUT], k);
    double columns[EDGE_COLUMNS];
    for (int n = 0; n < EDGE_COLUMNS && back; ++n)
        columns[n] = row[n];
    measure_edge(g, span.nodes->type, &span.edges[k], columns, back);
    UNROLLED
    for (int n = 0; n < EDGE_PITCH; ++n)
        if (!back) row[n] = n < EDGE_COLUMNS ? (number)columns[n] : 0;
}

/* Each lane keeps a second arm, and the warps share the first ones. */
KERNEL_INLINE void run_angles(const instruction &own, const edge_geometry_rules *g) {
    const row_span &span = span_in_hand();
    const int32_t arms = span.count[DOMAIN_ARMS];
    const bool back = own.action == DO_ANGLES_BACK;
    const slot &rows = own.slots[back ? SLOT_X : SLOT_OUT];
    arm second = {};
    ROLLED
    for (int32_t j = (int32_t)threadIdx.x / WARP, kept = -1; j < arms;
         j += (int32_t)blockDim.x / WARP) {
        const arm first = arm_along(g, &span.edges[j]);
        double pulls[ARM_PULLS] = {};
        ROLLED
        for (int32_t k = lane_index(); k < arms; kept = k, k += WARP) {
            if (k != kept) second = arm_along(g, &span.edges[k]);
            number *angle = row_of(rows, j * arms + k);
            const number *mirror = row_of(rows, k * arms + j);
            if (back) {
                pull_by_angles(pulls, &second, angle[ANGLE_COSINE] + mirror[ANGLE_COSINE],
                               angle[ANGLE_SWITCH] + mirror[ANGLE_SWITCH]);
                continue;
            }
            quartet made = {};
            made[ANGLE_COSINE] = (number)angle_cosine(&first, &second);
            made[ANGLE_SWITCH] = (number)(first.weight.value * second.weight.value);
            store_quartet(angle, 0, made);
        }
        for (int a = 0; a < ARM_PULLS && back; ++a)
            pulls[a] = warp_sum(pulls[a]);
        if (back && !lane_index()) pull_arm(&span.edges[j], &first, pulls);
    }
}

static __device__ __noinline__ void run_geometry(const instruction &own,
                                                 const edge_geometry_rules *g) {
    if (own.over == DOMAIN_ANGLES) return run_angles(own, g);
    ROLLED
    for (int32_t k = (int32_t)threadIdx.x; k < span_in_hand().count[own.over];
         k += (int32_t)blockDim.x)
        run_edge(own, g, k);
}

KERNEL_INLINE void run_gather(const instruction &own, const incoming_edges &in) {
    constexpr uint32_t AHEAD = 16;
    const row_span &span = span_in_hand();
    const int32_t across = own.width / 4;
    ROLLED
    for (int32_t item = (int32_t)threadIdx.x; item < span.count[own.over] * across;
         item += (int32_t)blockDim.x) {
        const int32_t row = item / across, column = item % across * 4;
        const uint32_t count = in.counts[span.first[DOMAIN_ATOMS] + row];
        const uint32_t *edges = in_global(in.edges) + in.starts[span.first[DOMAIN_ATOMS] + row];
        quartet sum = {};
        ROLLED
        for (uint32_t first = 0; first < count; first += AHEAD) {
            quartet terms[AHEAD];
            for (uint32_t k = 0; k < AHEAD; ++k)
                terms[k] = quartet_at(
                    row_of(own.slots[SLOT_X], (int32_t)edges[min(first + k, count - 1)]), column);
            for (uint32_t k = 0; k < AHEAD; ++k)
                if (first + k < count) sum += terms[k];
        }
        store_quartet(row_of(own.slots[SLOT_OUT], row), column, sum);
    }
}

KERNEL_INLINE void run_on_node(const instruction &own, const job &job, const program_args &args,
                               int32_t row, int32_t k) {
    const program_constants &m = args.constants;
    const graph &all = args.room.graph;
    graph_node *node = &span_in_hand().nodes[row];
    const int32_t type = node->type;
    const number *x = row_of(own.slots[SLOT_X], row);
    number *out = row_of(own.slots[SLOT_OUT], row);
    if (own.action == DO_TABLE)
        out[k] = type < 0 ? 0 : ((const number *)own.numbers)[type * own.width + k];
    if (own.action == DO_PARAMETERS)
        out[k] = type < 0 || k >= m.fparam.count + m.aparam.count
                     ? 0
                     : (number)normalized_parameter(&job, &m.fparam, &m.aparam, node->frame,
                                                    node - all.nodes, k);
    if (own.action == DO_ENERGY && type >= 0)
        node->energy =
            ((const double *)own.numbers)[type] + (m.fitting_of[type] >= 0 ? (double)*x : 0);
    if (own.action == DO_DESCRIBE && all.descriptor)
        all.descriptor[(node - all.nodes) * m.ndescriptor + own.depth + k] = x[k];
}

KERNEL_INLINE void run_on_nodes(const instruction &own, const job &job, const program_args &args,
                                crew &c) {
    const int32_t step = own.action == DO_SEND ? 4 : 1, across = own.width / step;
    const int32_t items = across * span_in_hand().count[DOMAIN_NODES];
    ROLLED
    for (int32_t item = c.first_item(items); item < items; item += c.threads()) {
        const int32_t row = item / across, k = item % across * step;
        if (own.action == DO_SEND)
            store_quartet(row_for(own.slots[SLOT_OUT], row), k,
                          quartet_at(row_of(own.slots[SLOT_X], row), k));
        else
            run_on_node(own, job, args, row, k);
    }
}

#endif
