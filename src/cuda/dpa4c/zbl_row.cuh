/* The ZBL term over a centre's edges, by a warp. */
#ifndef ENVMAT_CUDA_DPA4C_ZBL_ROW_CUH
#define ENVMAT_CUDA_DPA4C_ZBL_ROW_CUH

#include "common/dpa4c/zbl.h"
#include "cuda/edges/list.cuh"
#include "cuda/forces/sink.cuh"

/* Returns the energy, and adds the forces unless `sink` is null. */
KERNEL_INLINE double add_zbl(const zbl_term &z, int32_t type, const edge *edges, int32_t count,
                             const force_sink *sink, int32_t centre) {
    double energy = 0, own[SHARE_WIDTH] = {};
    ROLLED
    for (int32_t first = 0; first < count; first += WARP) {
        const bool present = first + lane_index() < count;
        const edge e = edges[min(first + lane_index(), count - 1)];
        const sloped term = present ? zbl_at(&z, type, e.type(), e.r2()) : sloped{};
        energy += term.value;
        if (!sink) continue;
        double share[SHARE_WIDTH];
        for (int a = 0; a < 3; ++a)
            share[a] = -term.slope * e.d[a];
        split_share(&sink->job, e.d, share, own);
        add_neighbor_shares(*sink, present ? e.atom : -1, share);
    }
    if (sink) add_own_share(*sink, centre, own);
    return warp_sum(energy);
}

#endif
