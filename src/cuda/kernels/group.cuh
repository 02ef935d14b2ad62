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

/* The compiler's own spend instructions on NaN and on subnormals, which cannot come here. */
#if EVM_REAL_BITS == 64
KERNEL_INLINE wide wide_min(wide a, wide b) {
    asm("{.reg .pred p; setp.lt.f64 p, %0, %1; selp.f64 %0, %0, %1, p;}" : "+d"(a) : "d"(b));
    return a;
}

KERNEL_INLINE wide wide_rsqrt(wide x) {
    wide y;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
    wide error = fma(-x, y * y, 1.0);
    return fma(fma(0.375, error, 0.5), y * error, y);
}
#else
KERNEL_INLINE wide wide_min(wide a, wide b) { return fminf(a, b); }
KERNEL_INLINE wide wide_rsqrt(wide x) { return rsqrtf(x); }
#endif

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

#ifndef STORE_HINT
#define STORE_HINT ".cs"
#endif
/* Outputs stream through the caches, so that the atoms and tables stay there. */
KERNEL_INLINE void store(float *to, float value) {
    asm volatile("st.global" STORE_HINT ".f32 [%0], %1;" ::"l"(to), "f"(value));
}

KERNEL_INLINE void store(double *to, double value) {
    asm volatile("st.global" STORE_HINT ".f64 [%0], %1;" ::"l"(to), "d"(value));
}

KERNEL_INLINE void store(chunk *to, chunk value) {
    int4 v;
    memcpy(&v, &value, sizeof v);
    asm volatile("st.global" STORE_HINT ".v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

/* With an even number of chunks a slot, lanes four apart would share banks. */
KERNEL_INLINE unsigned swizzle(unsigned index, int chunks) {
    return chunks % 2 ? index : index ^ (index >> 3 & 1);
}

/* Lanes pass their values through `stage`, so that each store of the warp fills whole sectors. */
KERNEL_INLINE void write_slots(const slot_group *group, const table *rows, int width,
                               const wide *values) {
    const int lane = lane_index(), chunks = width / CHUNK_REALS;
    real *first = (real *)row_at(rows, group->row) + (unsigned)(group->first * width);
    if (width == 1) {
        if (lane < group->count) store(first + lane, values[0]);
    } else if (!moves_in_chunks(first, width)) {
        for (int k = 0; k < width; ++k)
            group->stage[lane * width + k] = values[k];
        __syncwarp();
        real *to = first + lane;
        for (int k = 0; k < width; ++k) {
            real value = group->stage[k * WARP + lane];
            if (k * WARP < group->count * width - lane) store(to + k * WARP, value);
        }
        __syncwarp();
    } else if (chunks == 1) {
        if (lane < group->count) store((chunk *)first + lane, make_chunk(values));
    } else {
        chunk *stage = (chunk *)group->stage, *to = (chunk *)first + lane;
        for (int k = 0; k < chunks; ++k)
            stage[swizzle(lane * chunks + k, chunks)] = make_chunk(values + k * CHUNK_REALS);
        __syncwarp();
        for (int k = 0; k < chunks; ++k) {
            chunk value = stage[k * WARP + swizzle(lane, chunks)];
            if (k * WARP < group->count * chunks - lane) store(to + k * WARP, value);
        }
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

KERNEL_INLINE wide read_lanes(const real *reals, int first) {
    return __ldg(reals + lane_index() + first);
}

#include "common/slot_ops.h"

#endif
