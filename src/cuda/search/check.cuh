/* From a finished row to its faults and the call's tally. */
#ifndef ENVMAT_CUDA_SEARCH_CHECK_CUH
#define ENVMAT_CUDA_SEARCH_CHECK_CUH

#include "cuda/search/row.cuh"

/* What a warp has seen in its rows so far. */
struct findings {
    unsigned long long closest; /* as in the tally */
    int32_t cut_rows, max_neighbors;
};

/* Adds the row to the findings, and finds the faults that its neighbours make. */
template <typename Row>
KERNEL_INLINE void check_row(const Row &r, const job &job, const search_scratch &s, int32_t row,
                             outcome &result, findings &kept) {
    int32_t total = 0, k = result.nearest;
    __syncwarp();
    ROLLED
    for (int t = r.lane; t < job.descriptor.ntypes; t += WARP) {
        type_counts n = r.counts()[t];
        r.counts()[t] = {0, 0, max(n.found + n.dropped, n.most)};
        total += n.found + n.dropped;
    }
    total = warp_sum(total);
    real r2 = REAL_MAX;
    if (total) r2 = SQUARED_LENGTH(r.d(k));
    const bool cut = result.cut = result.placed < total && !job.descriptor.open_rows;
    result.overflows = result.placed < total && !cut;
    if (!result.fault && coincident(r2, job.descriptor.protection)) result.fault = CAUSE_COINCIDENT;
    if (!result.fault && job.descriptor.strict && cut) result.fault = CAUSE_CUT;
    if (r.lane != 0) return;

    findings found = kept;
    unsigned long long pair = total ? ~neighbor_key(r2, (uint32_t)row) : 0;
    if (pair > found.closest || result.fault == CAUSE_COINCIDENT) {
        s.nearest_r2[row] = r2;
        s.nearest[row] = r.label(k).index;
    }
    kept = {MAX(pair, found.closest), found.cut_rows + cut, max(total, found.max_neighbors)};
}

template <typename Row>
KERNEL_INLINE void add_to_tally(const Row &r, const job &job, const search_scratch &s,
                                const findings &found) {
    ROLLED
    for (int t = r.lane; t < job.descriptor.ntypes; t += WARP)
        raise_to(&s.tally->max_by_type[t], r.counts()[t].most);
    if (r.lane != 0) return;
    raise_to(&s.tally->max_neighbors, found.max_neighbors);
    raise_to(&s.tally->closest, found.closest);
    if (found.cut_rows && !s.repeated)
        atomicAdd(&s.tally->cut_rows, (unsigned long long)found.cut_rows);
}

#endif
