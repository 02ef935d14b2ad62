/* From a chunk's edge list to the graph of a member that has a program. */
#ifndef ENVMAT_CUDA_EDGES_GRAPH_CUH
#define ENVMAT_CUDA_EDGES_GRAPH_CUH

#include "common/edges/graph.h"
#include "cuda/edges/graph_choices.h"
#include "cuda/edges/list.cuh"

/* A warp takes a centre. It counts its edges and arms or, if the graph has edges, lists them. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    take_rows(const __grid_constant__ job job, const __grid_constant__ edge_chunk chunk,
              const __grid_constant__ graph_choices choices, const graph to) {
    follow_previous_kernel();
    const int32_t number = warp_in_grid(), lane = lane_index();
    if (number >= chunk.nrows) return;
    const chunk_centre c = chunk.centres[number];
    const int32_t type = c.count < 0 ? -1 : chunk.notes[number].type;
    const frame_span frame = frame_at(&job.layout, c.frame);
    const auto is_chosen = [&](int k, const edge &e) {
        return choices.rules[k] && e.is_kept_by(choices.selectors[k]) &&
               choices.rules[k][type * job.descriptor.ntypes + e.type()] == PAIR_NORMAL;
    };
    graph_edge *listed = to.edges ? to.edges + to.nodes[c.row].first_edge : nullptr;
    int32_t count = 0, arms = 0, crowding = 0;
    for (int arm = 1; arm >= 0; --arm) {
        for (int32_t first = 0; first < c.count; first += WARP) {
            const edge e = edges_of(chunk, number)[min(first + lane, c.count - 1)];
            const bool taken = first + lane < c.count && is_chosen(0, e) && is_chosen(1, e) == arm;
            const unsigned lanes = __ballot_sync(ALL_LANES, taken);
            const int32_t index = e.atom - (int32_t)frame.first_atom;
            if (taken && listed)
                listed[count + count_below(lanes, lane)] = {
                    {e.d[0], e.d[1], e.d[2]}, {}, index, owner_of(&job, &frame, index)};
            count += __popc(lanes);
            if (taken && choices.refines && !listed)
                crowding = min(crowding + crowding_of_edge(e.d[0], e.d[1], e.d[2]), CROWDED_NODE);
        }
        if (arm) arms = count;
    }
    const bool crowded = warp_sum(crowding) >= CROWDED_NODE;
    if (lane || listed) return;
    if (crowded) atomicAdd(&chunk.tally->crowded_rows, 1);
    to.nodes[c.row] = {
        0,
        0,
        0,
        c.frame,
        frame.first_atom,
        c.atom - (int32_t)frame.first_atom,
        (int16_t)(type < 0 || !choices.whole_types ? type : choices.whole_types[type]),
        crowded,
        count,
        arms,
        0};
}

/* Any ghost at fault may be the one that is told. */
static __global__ void check_mapping(const __grid_constant__ job job, unsigned long long *faulty) {
    follow_previous_kernel();
    const frame_span frame = frame_at(&job.layout, blockIdx.x);
    for (int32_t i = frame.nrows + (int32_t)threadIdx.x; i < frame.natoms; i += blockDim.x)
        if (!has_sound_owner(&job, &frame, i))
            *faulty = (unsigned long long)frame.index << 32 | (uint32_t)(i + 1);
}

#endif
