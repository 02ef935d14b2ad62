/* The tile kernels' products and copies on any GPU from Turing on. A warp works by itself, and
 * takes its weights straight from the caches. group_products.cuh has the same for Hopper. */
#ifndef ENVMAT_CUDA_ATTENTION_WARP_PRODUCTS_CUH
#define ENVMAT_CUDA_ATTENTION_WARP_PRODUCTS_CUH

#include "cuda/attention/cells.cuh"
#include "cuda/attention/packed.h"

constexpr int TEAM_WARPS = 1; /* that make each product together */

struct copier {
    __device__ void open() const {}
    __device__ void request(int, char *, const char *, int) const {}
    __device__ void await(int) const {}

    /* The block copies twice as much, with the second halves so far apart. */
    __device__ __forceinline__ void request_pair(char *to, int to_apart, const char *from,
                                                 int from_apart, int bytes) const {
        ROLLED
        for (int at = (int)(threadIdx.x * sizeof(word)); at < bytes;
             at += blockDim.x * sizeof(word)) {
            __pipeline_memcpy_async(to + at, from + at, sizeof(word));
            __pipeline_memcpy_async(to + to_apart + at, from + from_apart + at, sizeof(word));
        }
        __pipeline_commit();
    }

    __device__ void await_pair() const {
        __pipeline_wait_prior(0);
        __syncthreads();
    }
};

/* A barrier, after which products and copies see what the block has written to shared memory, or to
 * any. */
KERNEL_INLINE void publish(bool /* global */) {
    __syncthreads();
}

KERNEL_INLINE void prefetch_bytes(const char *, int) {}

KERNEL_INLINE void add_term(cell &sum, const word &a, const word &b) {
    UNROLLED
    for (int h = 0; h < 2; ++h) {
        float *at = sum.at + 4 * h;
        float4 part = {at[0], at[1], at[2], at[3]};
        add_half_product(part, a, h ? b.z : b.x, h ? b.w : b.y);
        memcpy(at, &part, sizeof part);
    }
}

KERNEL_INLINE void add_product(cell &sum, const halves &a, const halves &b) {
    add_term(sum, a.low, b.high);
    add_term(sum, a.high, b.low);
    add_term(sum, a.high, b.high);
}

/* One cell from all of a tile's patches. Two sums let the products follow each other closely. */
template <int P, typename Right>
KERNEL_INLINE cell contract(const halves (&a)[P], Right right) {
    cell large = {}, small = {};
    UNROLLED
    for (int p = 0; p < P; ++p) {
        const halves b = right(p);
        add_term(small, a[p].low, b.high);
        add_term(large, a[p].high, b.high);
        add_term(small, a[p].high, b.low);
    }
    UNROLLED
    for (int k = 0; k < CELL_NUMBERS; ++k)
        large.at[k] += small.at[k];
    return large;
}

/* The products of the rows of `a` with those of a tile in shared memory. */
template <int P>
KERNEL_INLINE cell pair_rows(halves (&a)[P], const char *tile) {
    return contract(a, [=](int p) { return read_halves<AS_TURNED_RIGHT, P>(tile, p); });
}

/* Adds the rows of a tile in shared memory, with weights. */
template <int P>
KERNEL_INLINE void mix_rows(cell (&sums)[P], halves weights, const char *tile) {
    UNROLLED
    for (int p = 0; p < P; ++p)
        add_product(sums[p], weights, read_halves<AS_RIGHT, P>(tile, p));
}

KERNEL_INLINE halves weights_at(const char *weights, int index) {
    const word *own = (const word *)(weights + index * CELL_BYTES) + lane_index();
    return {__ldg(own), __ldg(own + WARP)};
}

/* A tile times one column of weights. */
template <int P>
KERNEL_INLINE cell multiply_column(halves (&a)[P], const char *weights) {
    return contract(a, [=](int p) { return weights_at(weights, p); });
}

/* Adds STEPS patches of a tile times weights, which it loads some patches ahead of their use. */
template <term_range RANGE, int STEPS, int P>
KERNEL_INLINE void add_multiplied(cell (&sums)[P], halves (&a)[STEPS], const char *weights) {
    constexpr int AHEAD = MIN(6, STEPS * P);
    const int count = RANGE == ALL_TERMS ? STEPS * P : key_slot(P) / 2;
    halves ring[AHEAD];
    UNROLLED
    for (int k = 0; k < AHEAD; ++k)
        ring[k] = weights_at(weights, k);
    int index = 0;
    UNROLLED
    for (int k = 0; k < STEPS * P; ++k) {
        if (!has_step(RANGE, k / P, k % P)) continue;
        add_product(sums[k % P], a[k / P], ring[index % AHEAD]);
        if (index + AHEAD < count) ring[index % AHEAD] = weights_at(weights, index + AHEAD);
        ++index;
    }
}

#endif
