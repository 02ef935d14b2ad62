/* A block's stream of slabs, and a warpgroup's product with one. */
#ifndef ENVMAT_CUDA_DENSE_SLAB_CUH
#define ENVMAT_CUDA_DENSE_SLAB_CUH

#include "cuda/dense/patch.cuh"

constexpr int RING_SLABS = 5;

struct ring_memory {
    alignas(128) char slabs[RING_SLABS][SLAB_BYTES];
    uint64_t arrivals[RING_SLABS];
    uint32_t readers_done[RING_SLABS];
};

/* Every warp takes each slab in turn. The last to be done with one has the copy engine replace it,
 * so no warp is spent on copies, and none waits for another while there are slabs. */
struct slab_stream {
    ring_memory &ring;
    const char *slabs;
    int32_t count, gap_start, gap; /* it leaves out `gap` slabs, and takes `count` */
    uint32_t readers;              /* warps */
    int32_t index = 0, slot = 0;
    uint32_t parity = 0;

    __device__ __forceinline__ void request(int32_t number, int32_t to) const {
        if (number >= count) return;
        const char *from =
            slabs + (int64_t)(number < gap_start ? number : number + gap) * SLAB_BYTES;
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     " cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%2], [%3], %1, [%0];" ::"r"(shared_address(&ring.arrivals[to])),
                     "n"((int)SLAB_BYTES), "r"(shared_address(ring.slabs[to])), "l"(from)
                     : "memory");
    }

    /* The whole block calls this. */
    __device__ __forceinline__ void open() const {
        for (int k = 0; k < RING_SLABS && threadIdx.x == 0; ++k) {
            ring.readers_done[k] = 0;
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(
                    shared_address(&ring.arrivals[k]))
                : "memory");
            request(k, k);
        }
        __syncthreads();
    }

    __device__ __forceinline__ uint32_t await() const {
        asm volatile("{.reg .pred there; again: mbarrier.try_wait.parity.shared::cta.b64 there, "
                     "[%0], %1; @!there bra again;}" ::"r"(shared_address(&ring.arrivals[slot])),
                     "r"(parity)
                     : "memory");
        return shared_address(ring.slabs[slot]);
    }

    __device__ __forceinline__ void release() {
        if (lane_index() == 0 && atomicInc(&ring.readers_done[slot], readers - 1) == readers - 1)
            request(index + RING_SLABS, slot);
        __syncwarp();
        ++index;
        parity ^= ++slot == RING_SLABS;
        slot = slot == RING_SLABS ? 0 : slot;
    }
};

/* The left factor of a slab: SPAN operands, brought to one scale for each row. */
struct span_operand {
    word high[SPAN], low[SPAN];
    float2 scale;
};

KERNEL_INLINE word scaled_rows(word halves, __half2 upper, __half2 lower) {
    __half2 pairs[4];
    memcpy(pairs, &halves, sizeof halves);
    for (int k = 0; k < 4; ++k)
        pairs[k] = __hmul2(pairs[k], k % 2 ? lower : upper);
    memcpy(&halves, pairs, sizeof halves);
    return halves;
}

/* Each of these two takes the first `count` at `from`, and zeros. `scale` is that of the weights.
 */
KERNEL_INLINE span_operand span_of_patches(const word *from, int count, float scale) {
    patch own[SPAN] = {};
    float largest[2] = {};
    for (int k = 0; k < SPAN; ++k) {
        if (k < count) own[k] = load_patch(from + k * WEIGHT_WORDS, lane_index());
        for (int r = 0; r < 2; ++r)
            largest[r] = fmaxf(largest_in(own[k].row[r]), largest[r]);
    }
    const float2 common = row_scales(largest[0], largest[1]);
    span_operand a;
    for (int k = 0; k < SPAN; ++k) {
        const operand halves = to_operand(own[k], common);
        a.high[k] = halves.high;
        a.low[k] = halves.low;
    }
    a.scale = {common.x * scale, common.y * scale};
    return a;
}

KERNEL_INLINE span_operand span_of_operands(const word *from, int count, float scale) {
    operand own[SPAN] = {};
    float2 largest = {FLT_MIN, FLT_MIN};
    for (int k = 0; k < SPAN; ++k) {
        if (k < count) own[k] = load_operand(from + k * OPERAND_WORDS, lane_index());
        largest = {fmaxf(largest.x, own[k].scale.x), fmaxf(largest.y, own[k].scale.y)};
    }
    const auto over = [](float power, float larger) {
        return __float2half2_rn(power * inverse_power(larger));
    };
    span_operand a;
    for (int k = 0; k < SPAN; ++k) {
        const __half2 upper = over(own[k].scale.x, largest.x),
                      lower = over(own[k].scale.y, largest.y);
        a.high[k] = scaled_rows(own[k].high, upper, lower);
        a.low[k] = scaled_rows(own[k].low, upper, lower);
    }
    a.scale = {largest.x * scale, largest.y * scale};
    return a;
}

/* Operands 0 to 31 are the result, then come four registers for each high half and for each low
 * one, and 64 describes the slab. Its matrices are the high and the low half of each step. */
#define PRODUCT(A, B, C, D, MATRIX, ADDS)                                                          \
    "add.s64 matrix, %64, " #MATRIX " * 128; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "  \
    "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "  \
    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "                                \
    "{%" #A ", %" #B ", %" #C ", %" #D "}, matrix, " #ADDS ", 1, 1, 0;"
#define RESULT(p)                                                                                  \
    "=f"(p.row[0][0]), "=f"(p.row[0][1]), "=f"(p.row[1][0]), "=f"(p.row[1][1]), "=f"(p.row[0][2]), \
        "=f"(p.row[0][3]), "=f"(p.row[1][2]), "=f"(p.row[1][3])
#define FACTOR(f) "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w)

/* Adds the product with the next slab to SPAN patches. Tensor cores round toward zero, so the small
 * terms come first, and the long sum stays outside. */
KERNEL_INLINE void add_slab(patch *sums, const span_operand &a, slab_stream &stream) {
    /* The address, and the bytes to the next 8 terms and to the next 8 columns, all over 16. */
    const uint64_t matrix = stream.await() % (1 << 18) / 16 | 8 << 16 | (uint64_t)16 << 32;
    patch part[SPAN];
    /* clang-format off */
    asm volatile("{.reg .b64 matrix; wgmma.fence.sync.aligned;"
                 PRODUCT(48, 49, 50, 51, 0, 0) PRODUCT(32, 33, 34, 35, 1, 1)
                 PRODUCT(52, 53, 54, 55, 2, 1) PRODUCT(36, 37, 38, 39, 3, 1)
                 PRODUCT(56, 57, 58, 59, 4, 1) PRODUCT(40, 41, 42, 43, 5, 1)
                 PRODUCT(60, 61, 62, 63, 6, 1) PRODUCT(44, 45, 46, 47, 7, 1)
                 PRODUCT(32, 33, 34, 35, 0, 1) PRODUCT(36, 37, 38, 39, 2, 1)
                 PRODUCT(40, 41, 42, 43, 4, 1) PRODUCT(44, 45, 46, 47, 6, 1)
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}"
                 : RESULT(part[0]), RESULT(part[1]), RESULT(part[2]), RESULT(part[3])
                 : FACTOR(a.high[0]), FACTOR(a.high[1]), FACTOR(a.high[2]), FACTOR(a.high[3]),
                   FACTOR(a.low[0]), FACTOR(a.low[1]), FACTOR(a.low[2]), FACTOR(a.low[3]),
                   "l"(matrix)
                 : "memory");
    /* clang-format on */
    stream.release();
    for (int k = 0; k < 8 * SPAN; ++k) {
        float &sum = sums[k / 8].row[k / 4 % 2][k % 4];
        sum = fmaf(part[k / 8].row[k / 4 % 2][k % 4], k / 4 % 2 ? a.scale.y : a.scale.x, sum);
    }
}

#endif
