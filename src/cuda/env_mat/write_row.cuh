/* From a row's slots to its outputs. */
#ifndef ENVMAT_CUDA_ENV_MAT_WRITE_ROW_CUH
#define ENVMAT_CUDA_ENV_MAT_WRITE_ROW_CUH

#include "common/env_mat/rows.h"
#include "common/env_mat/slot_ops.h"
#include "cuda/env_mat/norm.cuh"
#include "cuda/search/few_rows.cuh"
#include "cuda/search/rows.cuh"

/* What writing a row needs besides the job. */
struct writer_args {
    struct cutoff cut;
    real *norm;
    row_moments *moments;
    unsigned bulk; /* for flush_group */
};

KERNEL_INLINE int32_t *shift_at(const job &job, int32_t row, int slot) {
    return (int32_t *)row_at(&job.arrays[OUT_SHIFT], row) + 3 * slot;
}

template <typename Integer, typename Row>
KERNEL_INLINE void write_integers(const Row &r, const view &rows, int32_t row, int nnei,
                                  int32_t neighbor_label::*member) {
    Integer *to = (Integer *)row_at(&rows, row) + r.lane;
    ROLLED
    for (int slot = r.lane; slot < nnei; slot += WARP, to += WARP)
        __stcs(to, (Integer)(r.label(r.slots()[slot]).*member));
}

template <typename Row>
KERNEL_INLINE void write_labels(const Row &r, const job &job, int32_t row) {
    const view &nlist = job.arrays[OUT_NLIST];
    int nnei = job.descriptor.nnei;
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
    for (int first = 0; first < job.descriptor.nnei; first += WARP) {
        int32_t k = r.slots()[first + r.lane];
        slot_group group = {row,
                            r.lane,
                            first,
                            min(job.descriptor.nnei - first, WARP),
                            k != r.blank(),
                            (real *)r.overlay(),
                            job.arrays};
        real d[3] = {r.d(k)[0], r.d(k)[1], r.d(k)[2]};
        visit(group, d);
    }
}

template <typename Row>
KERNEL_INLINE void write_moments(const Row &r, const job &job, const writer_args &w,
                                 const centre &c) {
    row_moments moments = {{}, c.type};
    each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
        slot_terms terms = evaluate_slot(&w.cut, d, group.used);
        add_moments(&terms, moments.sums);
    });
    for (real &sum : moments.sums)
        sum = warp_sum(sum);
    if (r.lane == 0) w.moments[c.row] = moments;
}

template <neighbor_source SOURCE, int NCOL, typename Row>
KERNEL_INLINE void write_reals(const Row &r, const job &job, const writer_args &w, const centre &c,
                               unsigned bulk) {
    const real *norm = norm_of_type(&job, w.norm, c.type);
    /* Fetching the next group's norm early pays only where registers and issue slots are spare. */
    constexpr bool AHEAD = EVM_REAL_BITS == 32 && SOURCE != FROM_SEARCH;
    slot_group next = {c.row, r.lane};
    slot_norm fetched = read_norm(&next, norm, NCOL);
    each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
        slot_norm n = AHEAD ? fetched : read_norm(&group, norm, NCOL);
        next.first = min(group.first + WARP, padded_slots(&job.descriptor) - WARP);
        if (AHEAD) fetched = read_norm(&next, norm, NCOL);
        slot_terms terms = evaluate_slot(&w.cut, d, group.used);
        reclaim_tray();
        write_optional(&group, &job.arrays[OUT_RIJ], 3, d);
        write_descriptor(&job, &group, &n, &terms, NCOL);
        flush_group(&group, NCOL, bulk);
    });
}

/* The integers go first, since the tray overwrites them. */
template <neighbor_source SOURCE, typename Row>
KERNEL_INLINE void write_row(const Row &r, const job &job, const search_scratch &s,
                             const writer_args &w, const centre &c, unsigned bulk) {
    write_labels(r, job, c.row);
    ROLLED
    for (int slot = r.lane; slot < job.descriptor.nnei && has(&job, OUT_SHIFT); slot += WARP)
        slot_shift(r, job, s, c, slot, shift_at(job, c.row, slot));
    if (has(&job, OUT_STATISTICS)) write_moments(r, job, w, c);

    if (has(&job, OUT_EM) || has(&job, OUT_EM_DERIV) || has(&job, OUT_SW)) {
        job.descriptor.ncol == 4 ? write_reals<SOURCE, 4>(r, job, w, c, bulk)
                                 : write_reals<SOURCE, 1>(r, job, w, c, bulk);
    } else if (has(&job, OUT_RIJ)) {
        each_group(r, job, c.row, [&](const slot_group &group, const real *d) {
            reclaim_tray();
            write_slots(&group, &job.arrays[OUT_RIJ], 3, d);
            flush_group(&group, 0, bulk);
        });
    }
}

/* A warp writes the group of slots from `first`, but for their labels. */
template <int NCOL>
KERNEL_INLINE void write_group(const row<true> &r, const few_centre &c, const cutoff &cut,
                               int first, real *tray) {
    const job &job = c.job;
    int32_t slot = first + r.lane, k = r.slots()[slot];
    slot_group group = {c.row,          r.lane, first,  min(job.descriptor.nnei - first, WARP),
                        k != r.blank(), tray,   nullptr};
    slot_norm n;
    for (int column = 0; column < NCOL; ++column)
        read_norm_item(&job, c.type, column, slot, &n.mean[column], &n.scale[column]);
    real d[3] = {r.d(k)[0], r.d(k)[1], r.d(k)[2]};
    slot_terms terms = evaluate_slot(&cut, d, group.used);
    write_optional(&group, &job.arrays[OUT_RIJ], 3, d);
    write_descriptor(&job, &group, &n, &terms, NCOL);
    if (!has(&job, OUT_SHIFT) || slot >= job.descriptor.nnei) return;
    int32_t *shift = shift_at(job, c.row, slot);
    shift[0] = shift[1] = shift[2] = 0;
    if (group.used) few_shift(r, c, k, shift);
}

/* The search's consumer for the environment matrix. */
struct row_writer : writer_args {
    static constexpr bool TAKES_SKIN = false;

    static consumer_room room(const descriptor *desc) { return {0, tray_bytes(desc->ncol)}; }

    __device__ void prepare(const job &job, const report_scratch &s, int64_t first,
                            int64_t step) const {
        share_out_norm(job, s, norm, first, step);
    }

    __device__ bool needs_slots(const job &) const { return true; }
    __device__ void vacate() const { reclaim_tray(); }

    template <neighbor_source SOURCE, bool ON_CHIP>
    __device__ __forceinline__ void take(const row<ON_CHIP> &r, const job &job,
                                         const search_scratch &s, const centre &c,
                                         const outcome &) const {
        write_row<SOURCE>(r, job, s, *this, c, ON_CHIP ? bulk : 0);
    }

    __device__ __forceinline__ void take_together(const row<true> &r, const few_centre &c,
                                                  const outcome &, int warp) const {
        __shared__ chunk trays[FEW_WARPS][WARP * 12 / CHUNK_REALS];
        const job &job = c.job;
        if (warp == FEW_WARPS - 2) write_labels(r, job, c.row);
        if (warp == FEW_WARPS - 1 && has(&job, OUT_STATISTICS)) write_moments(r, job, *this, c);
        ROLLED
        for (int first = warp * WARP; first < job.descriptor.nnei; first += FEW_THREADS)
            job.descriptor.ncol == 4 ? write_group<4>(r, c, cut, first, trays[warp]->values)
                                     : write_group<1>(r, c, cut, first, trays[warp]->values);
    }

    __device__ __forceinline__ void take_blank(const job &job, const centre &c, int lane,
                                               int stride) const {
        blank_row(&job, c.row, c.type == FAULTY_ATOM ? (real)NAN : 0, lane, stride);
        if (lane == 0) moments[c.row] = {{}, c.type};
    }
};

#endif
