/* Lists each atom's incoming edges in the order of their numbers, so that the sum of their
 * gradients has one order; and each arm's centre. */
#ifndef ENVMAT_CUDA_PROGRAM_INCOMING_CUH
#define ENVMAT_CUDA_PROGRAM_INCOMING_CUH

#include "cuda/groups.cuh"
#include "cuda/program/packed.h"

/* A warp takes a centre. Counts start at zero, both to find them and to fill the lists. */
static __global__ void visit_sources(const __grid_constant__ part_room room, bool filling) {
    follow_previous_kernel();
    if (warp_in_grid() >= room.part.rows) return;
    const graph_node *start = room.graph.nodes + room.part.first_row, *n = start + warp_in_grid();
    const incoming_edges &in = room.incoming;
    for (int64_t k = n->first_edge + lane_index(); k < n->first_edge + n->edges; k += WARP) {
        const int64_t atom = n->first_atom - room.part.first_atom + room.graph.edges[k].source;
        const uint32_t rank = atomicAdd(&in.counts[atom], 1);
        if (filling) in.unsorted[in.starts[atom] + rank] = (uint32_t)(k - start->first_edge);
    }
}

static __global__ void place_lists(const __grid_constant__ part_room room) {
    follow_previous_kernel();
    const int64_t atom = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (atom >= room.part.atoms) return;
    room.incoming.starts[atom] = atomicAdd(room.incoming.listed, room.incoming.counts[atom]);
    room.incoming.counts[atom] = 0;
}

/* A warp takes an atom. */
static __global__ void sort_lists(const __grid_constant__ part_room room) {
    follow_previous_kernel();
    if (warp_in_grid() >= room.part.atoms) return;
    const incoming_edges &in = room.incoming;
    const uint32_t start = in.starts[warp_in_grid()], count = in.counts[warp_in_grid()];
    for (uint32_t k = lane_index(); k < count; k += WARP) {
        const uint32_t own = in.unsorted[start + k];
        uint32_t rank = 0;
        for (uint32_t n = 0; n < count; ++n)
            rank += in.unsorted[start + n] < own;
        in.edges[start + rank] = own;
    }
}

/* A warp takes a centre. */
static __global__ void list_centres(const __grid_constant__ part_room room) {
    follow_previous_kernel();
    if (warp_in_grid() >= room.part.rows) return;
    const graph_node *start = room.graph.nodes + room.part.first_row, *n = start + warp_in_grid();
    for (int32_t k = lane_index(); k < n->arms; k += WARP)
        room.centres[n->first_arm - start->first_arm + k] = warp_in_grid();
}

static inline cudaError_t list_rows(const launcher *l, const part_room *room, bool gathers) {
    const graph_part &part = room->part;
    TRY_CUDA(start(l, list_centres, warp_for_each(part.rows), *room));
    if (!gathers) return cudaSuccess;
    TRY_CUDA(start(l, visit_sources, warp_for_each(part.rows), *room, false));
    TRY_CUDA(start(l, place_lists, {divide_up(part.atoms, PLAIN_THREADS), PLAIN_THREADS}, *room));
    TRY_CUDA(start(l, visit_sources, warp_for_each(part.rows), *room, true));
    return start(l, sort_lists, warp_for_each(part.atoms), *room);
}

#endif
