/* From a row's slots to its outputs. */
#ifndef ENVMAT_CUDA_WRITE_ROW_CUH
#define ENVMAT_CUDA_WRITE_ROW_CUH

#include "cuda/kernels/row.cuh"

/* What remains of a briefing once the next one is on its way. */
struct centre : row_place {
    int32_t type;
};

template <typename Row>
KERNEL_INLINE void write_shift(const Row &r, const job &job, const scratch &s, const centre &c,
                               int slot, int32_t k) {
    const grid *g = &s.grids[c.frame];
    const home *homes = s.homes + c.first_atom;
    int32_t shift[3] = {0, 0, 0};
    if (k != r.blank() && job.source == FROM_SLOTS)
        given_shift(&job, g->periodic, c.row, slot, shift);
    if (k != r.blank() && job.source == FROM_SEARCH)
        decode_shift(g, r.label(k).tiebreak, &homes[c.index], &homes[r.label(k).index], shift);
    for (int axis = 0; axis < 3; ++axis)
        ((int32_t *)row_at(&job.arrays[OUT_SHIFT], c.row))[3 * slot + axis] = shift[axis];
}

template <typename Integer, typename Row>
KERNEL_INLINE void write_integers(const Row &r, const table &rows, int32_t row, int nnei,
                                  int32_t neighbor_label::*member) {
    Integer *to = (Integer *)row_at(&rows, row) + r.lane;
    ROLLED
    for (int slot = r.lane; slot < nnei; slot += WARP, to += WARP)
        __stcs(to, (Integer)(r.label(r.slots()[slot]).*member));
}

template <typename Row>
KERNEL_INLINE void write_labels(const Row &r, const job &job, int32_t row) {
    const table &nlist = job.arrays[OUT_NLIST];
    int nnei = job.model.nnei;
    if (nlist.dtype == ENVMAT_INT32)
        write_integers<int32_t>(r, nlist, row, nnei, &neighbor_label::index);
    if (nlist.dtype == ENVMAT_INT64)
        write_integers<int64_t>(r, nlist, row, nnei, &neighbor_label::index);
    if (has(&job, OUT_NTYPE))
        write_integers<int32_t>(r, job.arrays[OUT_NTYPE], row, nnei, &neighbor_label::type);
}

/* Calls `visit` with each group of the row, and each lane's d. */
template <typename Row, typename Visitor>
KERNEL_INLINE void each_group(const Row &r, const job &job, int32_t row, Visitor visit) {
    ROLLED
    for (int first = 0; first < job.model.nnei; first += WARP) {
        int32_t k = r.slots()[first + r.lane];
        slot_group group = {
            row,       r.lane,    first, min(job.model.nnei - first, WARP), k != r.blank(),
            r.stage(), job.arrays};
        real d[3] = {r.d(k)[0], r.d(k)[1], r.d(k)[2]};
        visit(group, d);
    }
}

template <typename Row>
KERNEL_INLINE void write_moments(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                                 const centre &c) {
    row_moments moments = {{}, c.type};
    each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
        slot_terms terms = evaluate_slot(&cut, d, group.used);
        add_moments(&terms, moments.sums);
    });
    for (real &sum : moments.sums)
        sum = warp_sum(sum);
    if (r.lane == 0) s.moments[c.row] = moments;
}

template <neighbor_source SOURCE, int NCOL, typename Row>
KERNEL_INLINE void write_reals(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                               const centre &c, unsigned bulk) {
    const real *norm = norm_of_type(&job, s.norm, c.type);
    /* Fetching the next group's table early pays only where registers and issue slots are spare. */
    constexpr bool AHEAD = EVM_REAL_BITS == 32 && SOURCE != FROM_SEARCH;
    slot_group next = {c.row, r.lane};
    slot_norm fetched = read_norm(&next, norm, NCOL);
    each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
        slot_norm n = AHEAD ? fetched : read_norm(&group, norm, NCOL);
        next.first = min(group.first + WARP, padded_slots(&job.model) - WARP);
        if (AHEAD) fetched = read_norm(&next, norm, NCOL);
        slot_terms terms = evaluate_slot(&cut, d, group.used);
        reclaim_stage();
        write_optional(&group, &job.arrays[OUT_RIJ], 3, d);
        write_descriptor(&job, &group, &n, &terms, NCOL);
        flush_group(&group, NCOL, bulk);
    });
}

/* The integers go first, since the stage overwrites them. */
template <neighbor_source SOURCE, typename Row>
KERNEL_INLINE void write_row(const Row &r, const job &job, const scratch &s, const cutoff &cut,
                             const centre &c, unsigned bulk) {
    write_labels(r, job, c.row);
    ROLLED
    for (int slot = r.lane; slot < job.model.nnei && has(&job, OUT_SHIFT); slot += WARP)
        write_shift(r, job, s, c, slot, r.slots()[slot]);
    if (has(&job, OUT_STATISTICS)) write_moments(r, job, s, cut, c);

    if (has(&job, OUT_EM) || has(&job, OUT_EM_DERIV) || has(&job, OUT_SW)) {
        job.model.ncol == 4 ? write_reals<SOURCE, 4>(r, job, s, cut, c, bulk)
                            : write_reals<SOURCE, 1>(r, job, s, cut, c, bulk);
    } else if (has(&job, OUT_RIJ)) {
        each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
            reclaim_stage();
            write_slots(&group, &job.arrays[OUT_RIJ], 3, d);
            flush_group(&group, 0, bulk);
        });
    }
}

#endif
