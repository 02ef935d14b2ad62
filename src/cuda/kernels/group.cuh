/* A warp's worth of consecutive slots, as common/slot_ops.h wants it: a lane has one slot. */
#ifndef ENVMAT_CUDA_GROUP_CUH
#define ENVMAT_CUDA_GROUP_CUH

#include "cuda/kernels/scratch.cuh"

typedef real wide;
typedef bool wide_mask;

KERNEL_INLINE wide wide_splat(real x) {
    return x;
}
KERNEL_INLINE wide wide_select(bool mask, wide yes, wide no) {
    return mask ? yes : no;
}
KERNEL_INLINE wide wide_min(wide a, wide b) {
    return MIN(a, b);
}
KERNEL_INLINE wide wide_max(wide a, wide b) {
    return MAX(a, b);
}
KERNEL_INLINE wide wide_rsqrt(wide x) {
    return rsqrt(x);
}
KERNEL_INLINE wide wide_exp(wide x) {
    return exp(x);
}

struct slot_group {
    int32_t row;
    real *stage; /* room for the widest output of the group */
    int first, count;
    bool used;
};

/* The widest load or store. */
constexpr int CHUNK_REALS = 16 / sizeof(real);
struct alignas(16) chunk {
    real values[CHUNK_REALS];
};

KERNEL_INLINE bool moves_in_chunks(const real *address, int width) {
    return width % CHUNK_REALS == 0 && (uintptr_t)address % sizeof(chunk) == 0;
}

KERNEL_INLINE chunk make_chunk(const real *values) {
    chunk c;
    for (int k = 0; k < CHUNK_REALS; ++k)
        c.values[k] = values[k];
    return c;
}

#ifdef STCS
KERNEL_INLINE void store(real *to, real value) { __stcs(to, value); }
KERNEL_INLINE void store(chunk *to, chunk value) { int4 v; memcpy(&v, &value, 16); __stcs((int4 *)to, v); }
#else
template <typename T> KERNEL_INLINE void store(T *to, T value) { *to = value; }
#endif

/* With an even number of chunks a slot, lanes four apart would share banks. */
KERNEL_INLINE unsigned swizzle(unsigned index, unsigned chunks) {
    return chunks % 2 ? index : index ^ (index / (4 * chunks) & 1);
}

/* Lanes pass their values through `stage`, so that each store of the warp fills whole sectors. */
KERNEL_INLINE void write_slots(const slot_group *group, const table *rows, int width,
                               const wide *values) {
    const int lane = lane_index(), chunks = width / CHUNK_REALS;
    real *to = (real *)row_at(rows, group->row) + group->first * width;
    if (width == 1) {
        if (lane < group->count) store(to + lane, values[0]);
    } else if (!moves_in_chunks(to, width)) {
        for (int k = 0; k < width; ++k)
            group->stage[lane * width + k] = values[k];
        __syncwarp();
        for (int k = 0; k < width; ++k)
            if (k * WARP + lane < group->count * width)
                store(to + k * WARP + lane, group->stage[k * WARP + lane]);
        __syncwarp();
    } else if (chunks == 1) {
        if (lane < group->count) store((chunk *)to + lane, make_chunk(values));
    } else {
        chunk *stage = (chunk *)group->stage;
        for (int k = 0; k < chunks; ++k)
            stage[swizzle(lane * chunks + k, chunks)] = make_chunk(values + k * CHUNK_REALS);
        __syncwarp();
        for (int k = 0; k < chunks; ++k)
            if (k * WARP + lane < group->count * chunks)
                store((chunk *)to + k * WARP + lane, stage[swizzle(k * WARP + lane, chunks)]);
        __syncwarp();
    }
}

/* Each lane reads its own slot through the cache, so unused slots cost no traffic. */
KERNEL_INLINE void read_slots(const slot_group *group, const table *rows, int width, wide *values) {
    const real *from =
        (const real *)row_at(rows, group->row) + (group->first + lane_index()) * width;
    for (int k = 0; k < width; ++k)
        values[k] = 0;
    if (!group->used) return;
    if (moves_in_chunks(from, width)) {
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

KERNEL_INLINE wide read_plane(const slot_group *group, const real *plane) {
    return __ldg(plane + group->first + lane_index());
}

#include "common/slot_ops.h"

#endif
