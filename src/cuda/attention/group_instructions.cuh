/* Hopper's instructions for warpgroups and for the copy engine, as the tile kernels use them. */
#ifndef ENVMAT_CUDA_ATTENTION_GROUP_INSTRUCTIONS_CUH
#define ENVMAT_CUDA_ATTENTION_GROUP_INSTRUCTIONS_CUH

#include "cuda/attention/cells.cuh"

KERNEL_INLINE void open_barrier(uint64_t *barrier) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(barrier))
                 : "memory");
}

/* The barrier's phase ends when so many bytes have come. */
KERNEL_INLINE void expect_bytes(uint64_t *barrier, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

KERNEL_INLINE void copy_bytes(uint64_t *barrier, char *to, const char *from, int bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(barrier))
        : "memory");
}

KERNEL_INLINE void await_phase(uint64_t *barrier, uint32_t parity) {
    asm volatile("{.reg .pred there; again: mbarrier.try_wait.parity.shared::cta.b64 there, [%0], "
                 "%1; @!there bra again;}" ::"r"(shared_address(barrier)),
                 "r"(parity)
                 : "memory");
}

/* Brings them to the second cache. */
KERNEL_INLINE void prefetch_bytes(const char *from, int bytes) {
    if (threadIdx.x == 0 && bytes)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

/* Orders this thread's stores before the reads of the tensor cores and of the copy engine. */
KERNEL_INLINE void fence_copies(bool global) {
    if (global)
        asm volatile("fence.proxy.async;" ::: "memory");
    else
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* These keep the compiler from moving its work on registers in among the products. */
KERNEL_INLINE void hold(cell &x) {
    UNROLLED
    for (float &own : x.at)
        asm volatile("" : "+f"(own)::"memory");
}

KERNEL_INLINE void hold(word &x) {
    asm volatile("" : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w)::"memory");
}

KERNEL_INLINE void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KERNEL_INLINE void await_products() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

#define SUMS(c)                                                                                    \
    "+f"(c.at[0]), "+f"(c.at[1]), "+f"(c.at[2]), "+f"(c.at[3]), "+f"(c.at[4]), "+f"(c.at[5]),      \
        "+f"(c.at[6]), "+f"(c.at[7])

/* These start to add a product to one cell or to two. `right` describes a matrix in shared memory,
 * whose rows are the sum's terms if it is TURNED. */
template <int TURNED>
KERNEL_INLINE void start_product(cell &sum, const word &a, uint64_t right) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
        "{%8, %9, %10, %11}, %12, 1, 1, 1, %13;"
        : SUMS(sum)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(right), "n"(TURNED));
}

template <int TURNED>
KERNEL_INLINE void start_product(cell &first, cell &second, const word &a, uint64_t right) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, "
        "%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, 1, 1, 1, %21;"
        : SUMS(first), SUMS(second)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(right), "n"(TURNED));
}

#undef SUMS

#endif
