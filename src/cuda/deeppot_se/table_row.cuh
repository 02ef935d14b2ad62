/* The pair table over a centre's edges, by a warp. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_TABLE_ROW_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_TABLE_ROW_CUH

#include "common/deeppot_se/pair_table.h"
#include "cuda/edges/list.cuh"
#include "cuda/forces/sink.cuh"

struct table_row {
    const pair_table &table;
    const edge *row;
    int32_t count, selector, first_pair;

    /* Neighbour n's pair of types, or -1 if the table leaves it out. */
    __device__ int32_t pair_at(int32_t n) const {
        if (n >= count || !row[n].is_kept_by(selector)) return -1;
        const int32_t pair = first_pair + row[n].type();
        return table.choice.rules[pair] == PAIR_NORMAL ? pair : -1;
    }
};

KERNEL_INLINE void sum_row(const table_row &t, table_sums &total) {
    table_sums sums = {};
    ROLLED
    for (int32_t n = lane_index(); n < t.count; n += WARP) {
        const double r = sqrt(t.row[n].r2());
        if (t.pair_at(n) >= 0) add_table_term(&sums, table_term_at(&t.table, t.pair_at(n), r), r);
    }
    total.weight += warp_sum(sums.weight);
    total.moment += warp_sum(sums.moment);
    total.energy += warp_sum(sums.energy);
}

KERNEL_INLINE table_blend blend_row(const table_row &t, int32_t type, double energy) {
    if (!t.table.rows) return {0, energy};
    const double anchor = floor_distance(&t.table);
    bool near = false, anchored = t.table.least_sum == 0;
    for (int32_t n = lane_index(); n < t.count; n += WARP) {
        near |= t.row[n].r2() < t.table.outer * t.table.outer;
        if (!anchored) anchored = t.row[n].r2() < anchor * anchor && t.pair_at(n) >= 0;
    }
    if (!__any_sync(ALL_LANES, near) && __any_sync(ALL_LANES, anchored)) return {0, energy};
    table_sums sums = {};
    sum_row(t, sums);
    return blend_table(&t.table, type, sums, energy);
}

KERNEL_INLINE void add_table_forces(const force_sink &sink, const table_row &t,
                                    const table_blend &blend, int32_t centre) {
    double own[SHARE_WIDTH] = {};
    ROLLED
    for (int32_t first = 0; first < t.count; first += WARP) {
        const int32_t n = first + sink.lane, pair = t.pair_at(n);
        double share[SHARE_WIDTH] = {};
        if (pair >= 0)
            table_shares(&t.table, &blend, pair, t.row[n].d, sqrt(t.row[n].r2()), share, own);
        scatter<SHARE_WIDTH>(sink, pair >= 0 ? t.row[n].atom : -1, share);
    }
    add_to_centre(sink, centre, own);
}

#endif
