/* A block runs models/polynomials.h on a tile of rows, or on one. */
#ifndef ENVMAT_CUDA_DENSE_POLYNOMIALS_CUH
#define ENVMAT_CUDA_DENSE_POLYNOMIALS_CUH

#include "cuda/dense/number.cuh"
#include "cuda/dense/pack_polynomials.h"

struct alignas(16) term_pair {
    struct alignas(2 * sizeof(number)) {
        number factor;
        uint32_t slots;
    } terms[2];
};

/* A slot is THREADS times `numbers<EACH>`, and so many threads take a sum. */
template <int THREADS, int EACH>
struct polynomial_rows {
    static constexpr int ROWS = THREADS * EACH;
    const packed_polynomials &p;
    number *slots;

    __device__ number &at(int32_t slot, int row) const { return slots[slot * ROWS + row]; }

    /* It starts with a barrier. */
    __device__ __forceinline__ void run_sums(int32_t first, int32_t end) const {
        numbers<EACH> *own = (numbers<EACH> *)slots + threadIdx.x % THREADS;
        __syncthreads();
        ROLLED
        for (int32_t slot = first + (int32_t)threadIdx.x / THREADS; slot < end;
             slot += (int32_t)blockDim.x / THREADS) {
            numbers<EACH> sum = {};
            ROLLED
            for (uint32_t k = __ldg(p.shape.starts + slot), last = __ldg(p.shape.starts + slot + 1);
                 k < last; ++k) {
                const term_pair pair = ((const term_pair *)p.pairs)[k];
                for (const auto &t : pair.terms) {
                    const numbers<EACH> a = own[__byte_perm(t.slots, 0, 0x4432) * THREADS],
                                        b = own[__byte_perm(t.slots, 0, 0x4410) * THREADS];
                    for (int n = 0; n < EACH; ++n)
                        sum[n] = fma(t.factor * a[n], b[n], sum[n]);
                }
            }
            own[slot * THREADS] = sum;
        }
    }

    /* From the inputs up to that stage. The way back needs all but the last. */
    __device__ __forceinline__ void run_up_to(int last) const {
        if (threadIdx.x < ROWS) at(SLOT_OF_ONE, (int)threadIdx.x) = 1;
        ROLLED
        for (int stage = 1; stage <= last; ++stage)
            run_sums(p.shape.bounds[stage], p.shape.bounds[stage + 1]);
        if (last == p.shape.nstages) __syncthreads();
    }

    __device__ __forceinline__ void run_back() const {
        ROLLED
        for (int stage = p.shape.nstages - 1; stage >= 0; --stage)
            run_sums(gradient_slot(&p.shape, p.shape.bounds[stage]),
                     gradient_slot(&p.shape, p.shape.bounds[stage + 1]));
        __syncthreads();
    }
};

#endif
