/* What warp_products.cuh has, for Hopper. Four warps make each product together, with wgmma, and
 * the copy engine brings their weights to shared memory. */
#ifndef ENVMAT_CUDA_ATTENTION_GROUP_PRODUCTS_CUH
#define ENVMAT_CUDA_ATTENTION_GROUP_PRODUCTS_CUH

#include "cuda/attention/group_instructions.cuh"
#include "cuda/attention/packed.h"

constexpr int TEAM_WARPS = 4;

/* The whole block makes each request, after a barrier that the last readers of its place have
 * passed. */
struct copier {
    static constexpr int PAIR_SLOT = 2;
    uint32_t parities = ~0U; /* of each slot's last request */

    static __device__ uint64_t *barrier(int slot) {
        __shared__ uint64_t barriers[PAIR_SLOT + 1];
        return barriers + slot;
    }

    __device__ void open() const {
        if (threadIdx.x <= PAIR_SLOT) open_barrier(barrier((int)threadIdx.x));
        fence_copies(false);
    }

    __device__ __forceinline__ void request(int slot, char *to, const char *from, int bytes) {
        parities ^= 1U << slot;
        if (threadIdx.x != blockDim.x - 1) return;
        expect_bytes(barrier(slot), bytes);
        copy_bytes(barrier(slot), to, from, bytes);
    }

    __device__ __forceinline__ void await(int slot) const {
        __syncwarp();
        await_phase(barrier(slot), parities >> slot & 1);
    }

    __device__ __forceinline__ void request_pair(char *to, int to_apart, const char *from,
                                                 int from_apart, int bytes) {
        parities ^= 1U << PAIR_SLOT;
        if (threadIdx.x != blockDim.x - 1) return;
        expect_bytes(barrier(PAIR_SLOT), 2 * bytes);
        copy_bytes(barrier(PAIR_SLOT), to, from, bytes);
        copy_bytes(barrier(PAIR_SLOT), to + to_apart, from + from_apart, bytes);
    }

    __device__ void await_pair() const { await(PAIR_SLOT); }
};

KERNEL_INLINE void publish(bool global) {
    fence_copies(global);
    __syncthreads();
}

/* A right factor in shared memory, made of matrices of 8 x 8. */
struct right_factor {
    uint32_t start; /* over 16, as the instruction has all its lengths */

    __device__ explicit right_factor(const char *at)
        : start((uint32_t)uniform((int32_t)(shared_address(at) % (1 << 18) / 16))) {}

    /* From `offset` on, with so many bytes to the next 8 terms and to the next 8 columns. */
    __device__ uint64_t at(int offset, int to_terms, int to_columns) const {
        return (uint64_t)(to_columns / 16) << 32 | (start + (offset / 16 + (to_terms / 16 << 16)));
    }
};

template <int P>
KERNEL_INLINE void hold(cell (&x)[P]) {
    UNROLLED
    for (cell &own : x)
        hold(own);
}

template <int P>
KERNEL_INLINE void hold(halves (&x)[P]) {
    UNROLLED
    for (halves &own : x) {
        hold(own.high);
        hold(own.low);
    }
}

/* One cell from all of a tile's patches. The right factor's high and low halves alternate, `apart`
 * bytes from each other, so that one product takes both. */
template <int P>
KERNEL_INLINE cell contract(halves (&a)[P], right_factor right, int step, int apart) {
    cell parts[3] = {};
    hold(parts);
    hold(a);
    begin_products();
    UNROLLED
    for (int p = 0; p < P; ++p) {
        start_product<0>(parts[0], parts[1], a[p].high, right.at(p * step, MATRIX_BYTES, apart));
        start_product<0>(parts[2], a[p].low, right.at(p * step, MATRIX_BYTES, 2 * apart));
    }
    await_products();
    hold(parts);
    UNROLLED
    for (int k = 0; k < CELL_NUMBERS; ++k)
        parts[2].at[k] = parts[2].at[k] + parts[k / 4].at[k % 4 + 4] + parts[k / 4].at[k % 4];
    return parts[2];
}

template <int P>
KERNEL_INLINE cell pair_rows(halves (&a)[P], const char *tile) {
    return contract(a, right_factor(tile), 2 * MATRIX_BYTES, matrix_place<P>(0, 4));
}

template <int P>
KERNEL_INLINE cell multiply_column(halves (&a)[P], const char *weights) {
    return contract(a, right_factor(weights), CELL_BYTES, 2 * MATRIX_BYTES);
}

/* Starts to add to patch p and, if there is one, the next. */
template <int TURNED, int P>
KERNEL_INLINE void start_patches(cell (&sums)[P], int p, const halves &a, uint64_t high,
                                 uint64_t low) {
    UNROLLED
    for (int term = 0; term < 3; ++term) {
        if (p + 1 < P)
            start_product<TURNED>(sums[p], sums[(p + 1) % P], term ? a.high : a.low,
                                  term == 1 ? low : high);
        else
            start_product<TURNED>(sums[p], term ? a.high : a.low, term == 1 ? low : high);
    }
}

template <int P>
KERNEL_INLINE void mix_rows(cell (&sums)[P], halves weights, const char *tile) {
    const right_factor right(tile);
    const int to_terms = matrix_place<P>(0, 1);
    hold(sums);
    hold(weights.high);
    hold(weights.low);
    begin_products();
    UNROLLED
    for (int p = 0; p < P; p += 2)
        start_patches<1>(sums, p, weights, right.at(matrix_place<P>(p, 0), to_terms, MATRIX_BYTES),
                         right.at(matrix_place<P>(p, 4), to_terms, MATRIX_BYTES));
    await_products();
    hold(sums);
}

template <term_range RANGE, int STEPS, int P>
KERNEL_INLINE void add_multiplied(cell (&sums)[P], halves (&a)[STEPS], const char *weights) {
    const right_factor right(weights);
    hold(sums);
    hold(a);
    begin_products();
    int offset = 0;
    UNROLLED
    for (int k = 0; k < STEPS * P; ++k) {
        if (!has_step(RANGE, k / P, k % P)) continue;
        if (k % P % 2 == 0)
            start_patches<0>(sums, k % P, a[k / P],
                             right.at(offset, MATRIX_BYTES, 4 * MATRIX_BYTES),
                             right.at(offset + 2 * MATRIX_BYTES, MATRIX_BYTES, 4 * MATRIX_BYTES));
        offset += CELL_BYTES;
    }
    await_products();
    hold(sums);
}

#endif
