/* A warp's worth of consecutive slots, as common/env_mat/slot_ops.h wants it: a lane has one
 * slot. */
#ifndef ENVMAT_CUDA_ENV_MAT_GROUP_CUH
#define ENVMAT_CUDA_ENV_MAT_GROUP_CUH

#include "common/job.h"
#include "cuda/env_mat/stores.cuh"
#include "cuda/wide.cuh"

struct slot_group {
    int32_t row;
    int lane, first, count;
    bool used;
    real *tray;
    /* Null, or the job's arrays: write_slots then only fills the tray, and flush_group must follow.
     */
    const view *deferred;
};

/* Deferred, the tray holds em, then rij, then em_deriv. These are in reals a slot. */
constexpr int TRAY_EM = 0, TRAY_RIJ = 4, TRAY_EM_DERIV = 7;
static inline uint32_t tray_bytes(int ncol) {
    return WARP * (TRAY_EM_DERIV + 3 * ncol) * sizeof(real);
}

KERNEL_INLINE real *group_start(const slot_group *group, const view *rows, int width) {
    return (real *)row_at(rows, group->row) + (unsigned)(group->first * width);
}

KERNEL_INLINE void write_slots(const slot_group *group, const view *rows, int width,
                               const wide *values) {
    real *to = group_start(group, rows, width);
    if (width == 1) {
        if (group->lane < group->count) __stcs(to + group->lane, values[0]);
    } else if (group->deferred) {
        int place = width == 4                          ? TRAY_EM
                    : rows == group->deferred + OUT_RIJ ? TRAY_RIJ
                                                        : TRAY_EM_DERIV;
        put_on_tray(group->tray + place * WARP, group->lane, width, values);
    } else {
        put_on_tray(group->tray, group->lane, width, values);
        __syncwarp();
        copy_out(to, group->tray, group->count * width, width, group->lane);
        __syncwarp();
    }
}

/* Sends what is on the tray on its way; reclaim_tray waits for that. `bulk` has bit `id` set for
 * the outputs that may take bulk stores. */
KERNEL_INLINE void flush_group(const slot_group *group, int ncol, unsigned bulk) {
    auto each_on_tray = [&](auto visit) {
        if (ncol > 1) visit(OUT_EM, TRAY_EM, ncol);
        visit(OUT_RIJ, TRAY_RIJ, 3);
        if (ncol > 0) visit(OUT_EM_DERIV, TRAY_EM_DERIV, 3 * ncol);
    };
    if (!HAS_BULK_STORES) bulk = 0;
    publish_tray();
    if (bulk && group->lane == 0) {
        each_on_tray([&](int id, int place, int width) {
            if (bulk >> id & 1)
                start_bulk_store(group_start(group, &group->deferred[id], width),
                                 group->tray + place * WARP, group->count * width * sizeof(real));
        });
        commit_bulk_stores();
    }
    each_on_tray([&](int id, int place, int width) {
        if (!(bulk >> id & 1) && group->deferred[id].data)
            copy_out(group_start(group, &group->deferred[id], width), group->tray + place * WARP,
                     group->count * width, width, group->lane);
    });
}

/* For flush_group: the outputs whose every group starts and ends on a chunk. */
static inline unsigned bulk_outputs(const job *job) {
    unsigned bulk = 0;
    for (int id : {OUT_EM, OUT_EM_DERIV, OUT_RIJ}) {
        int width = id == OUT_RIJ ? 3 : job->descriptor.ncol * (id == OUT_EM ? 1 : 3);
        size_t ends = (uintptr_t)job->arrays[id].data | job->arrays[id].pitch |
                      job->descriptor.nnei * width * sizeof(real);
        bulk |= (unsigned)(has(job, id) && ends % sizeof(chunk) == 0) << id;
    }
    return bulk;
}

/* Each lane reads its own slot through the cache, so unused slots cost no traffic. */
KERNEL_INLINE void read_slots(const slot_group *group, const view *rows, int width, wide *values) {
    const real *from =
        (const real *)row_at(rows, group->row) + (group->first + group->lane) * width;
    for (int k = 0; k < width; ++k)
        values[k] = 0;
    if (!group->used) return;
    if (width % CHUNK_REALS == 0 && is_aligned(from)) {
        for (int k = 0; k < width / CHUNK_REALS; ++k) {
            chunk c = ((const chunk *)from)[k];
            for (int n = 0; n < CHUNK_REALS; ++n)
                values[k * CHUNK_REALS + n] = c.values[n];
        }
    } else {
        for (int k = 0; k < width; ++k)
            values[k] = from[k];
    }
}

KERNEL_INLINE wide read_lanes(const slot_group *group, const real *reals, int first) {
    reals += group->lane;
    asm("" : "+l"(reals)); /* one address, and constant offsets from it */
    return __ldg(reals + first);
}

#endif
