/* The instructions of the tile kernels that C++ has no name for. */
#ifndef ENVMAT_CUDA_ATTENTION_INSTRUCTIONS_CUH
#define ENVMAT_CUDA_ATTENTION_INSTRUCTIONS_CUH

#include "cuda/dense/patch.cuh"

KERNEL_INLINE char *chip_memory() {
    extern __shared__ __align__(128) char tile_bytes[];
    return tile_bytes;
}

/* Four matrices of 8 x 8 float16 from shared memory, each TURNED or not. A lane names one row. */
template <bool TURNED>
KERNEL_INLINE word read_matrices(const char *row) {
    word w = {};
#if __CUDA_ARCH__ >= 750
    if (TURNED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                     : "r"(shared_address(row)));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                     : "r"(shared_address(row)));
#endif
    return w;
}

KERNEL_INLINE float two_to_the(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#endif
