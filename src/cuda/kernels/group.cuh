/* A warp's worth of consecutive slots, as common/slot_ops.h wants it: a lane has one slot. */
#ifndef ENVMAT_CUDA_GROUP_CUH
#define ENVMAT_CUDA_GROUP_CUH

#include "cuda/kernels/scratch.cuh"
#include "cuda/kernels/stores.cuh"

typedef real wide;
typedef bool wide_mask;

KERNEL_INLINE wide wide_splat(real x) {
    return x;
}
KERNEL_INLINE wide wide_select(bool mask, wide yes, wide no) {
    return mask ? yes : no;
}

/* The compiler's own spend instructions on NaN and on subnormals, which cannot come here. */
#if EVM_REAL_BITS == 64
KERNEL_INLINE wide wide_min(wide a, wide b) {
    asm("{.reg .pred p; setp.lt.f64 p, %0, %1; selp.f64 %0, %0, %1, p;}" : "+d"(a) : "d"(b));
    return a;
}

KERNEL_INLINE wide wide_rsqrt(wide x) {
    return inverse_root(x);
}
#else
KERNEL_INLINE wide wide_min(wide a, wide b) {
    return fminf(a, b);
}

KERNEL_INLINE wide wide_rsqrt(wide x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

KERNEL_INLINE wide wide_fma(wide a, wide b, wide c) {
    return fma(a, b, c);
}
KERNEL_INLINE wide wide_exp(wide x) {
    return exp(x);
}

struct slot_group {
    int32_t row;
    int lane, first, count;
    bool used;
    real *stage;
    /* Null, or the job's arrays: write_slots then only stages, and flush_group must follow. */
    const table *deferred;
};

/* Deferred, the stage holds em, then rij, then em_deriv. These are in reals a slot. */
constexpr int STAGED_EM = 0, STAGED_RIJ = 4, STAGED_EM_DERIV = 7, STAGE_ALIGNMENT = 128;
static uint32_t stage_bytes(int ncol) {
    return WARP * (STAGED_EM_DERIV + 3 * ncol) * sizeof(real);
}

KERNEL_INLINE real *group_start(const slot_group *group, const table *rows, int width) {
    return (real *)row_at(rows, group->row) + (unsigned)(group->first * width);
}

KERNEL_INLINE void write_slots(const slot_group *group, const table *rows, int width,
                               const wide *values) {
    real *to = group_start(group, rows, width);
    if (width == 1) {
        if (group->lane < group->count) __stcs(to + group->lane, values[0]);
    } else if (group->deferred) {
        int place = width == 4                          ? STAGED_EM
                    : rows == group->deferred + OUT_RIJ ? STAGED_RIJ
                                                        : STAGED_EM_DERIV;
        stage_values(group->stage + place * WARP, group->lane, width, values);
    } else {
        stage_values(group->stage, group->lane, width, values);
        __syncwarp();
        copy_out(to, group->stage, group->count * width, width, group->lane);
        __syncwarp();
    }
}

/* Sends what was staged on its way; reclaim_stage waits for that. `bulk` has bit `id` set for the
 * outputs that may take bulk stores. */
KERNEL_INLINE void flush_group(const slot_group *group, int ncol, unsigned bulk) {
    auto each_staged = [&](auto visit) {
        if (ncol > 1) visit(OUT_EM, STAGED_EM, ncol);
        visit(OUT_RIJ, STAGED_RIJ, 3);
        if (ncol > 0) visit(OUT_EM_DERIV, STAGED_EM_DERIV, 3 * ncol);
    };
    if (!HAS_BULK_STORES) bulk = 0;
    publish_stage();
    if (bulk && group->lane == 0) {
        each_staged([&](int id, int place, int width) {
            if (bulk >> id & 1)
                start_bulk_store(group_start(group, &group->deferred[id], width),
                                 group->stage + place * WARP, group->count * width * sizeof(real));
        });
        commit_bulk_stores();
    }
    each_staged([&](int id, int place, int width) {
        if (!(bulk >> id & 1) && group->deferred[id].data)
            copy_out(group_start(group, &group->deferred[id], width), group->stage + place * WARP,
                     group->count * width, width, group->lane);
    });
}

/* For flush_group: the outputs whose every group starts and ends on a chunk. */
static unsigned bulk_outputs(const job *job) {
    unsigned bulk = 0;
    for (int id : {OUT_EM, OUT_EM_DERIV, OUT_RIJ}) {
        int width = id == OUT_RIJ ? 3 : job->model.ncol * (id == OUT_EM ? 1 : 3);
        size_t ends = (uintptr_t)job->arrays[id].data | job->arrays[id].pitch |
                      job->model.nnei * width * sizeof(real);
        bulk |= (unsigned)(has(job, id) && ends % sizeof(chunk) == 0) << id;
    }
    return bulk;
}

/* Each lane reads its own slot through the cache, so unused slots cost no traffic. */
KERNEL_INLINE void read_slots(const slot_group *group, const table *rows, int width, wide *values) {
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
    return __ldg(reals + group->lane + first);
}

#include "common/slot_ops.h"

#endif
