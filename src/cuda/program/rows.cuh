/* How a lane reads and writes its part of a slot's rows. */
#ifndef ENVMAT_CUDA_PROGRAM_ROWS_CUH
#define ENVMAT_CUDA_PROGRAM_ROWS_CUH

#include "cuda/dense/patch.cuh"
#include "cuda/program/packed.h"

template <typename T>
KERNEL_INLINE T *in_global(T *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

/* As whole words, which the compiler does not split. */
struct quartet_words {
    word at[sizeof(quartet) / sizeof(word)];
};

KERNEL_INLINE quartet quartet_at(const void *numbers, int32_t place) {
    const quartet_words words =
        *in_global((const quartet_words *)((const number *)numbers + place));
    quartet found;
    memcpy(&found, &words, sizeof found);
    return found;
}

KERNEL_INLINE void store_quartet(number *numbers, int32_t place, const quartet &value) {
    quartet_words words;
    memcpy(&words, &value, sizeof value);
    *in_global((quartet_words *)(numbers + place)) = words;
}

KERNEL_INLINE number *row_of(const slot &s, int32_t row) {
    return in_global(
        (number *)((char *)s.rows.at + (int64_t)row * (s.pitch * (int)sizeof(number))));
}

KERNEL_INLINE quartet operator*(quartet a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        a[k] *= b[k];
    return a;
}

KERNEL_INLINE void operator+=(quartet &a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        a[k] += b[k];
}

KERNEL_INLINE void add_product(quartet &sum, const quartet &a, const quartet &b) {
    for (int k = 0; k < 4; ++k)
        sum[k] = fma(a[k], b[k], sum[k]);
}

/* The atomic spares the wait for the old value. Callers see to the order. */
KERNEL_INLINE void add_unawaited(number *to, number value) {
    atomicAdd(to, value);
}

#if __CUDA_ARCH__ >= 900 && EVM_NUMBER_BITS == 32 && CUDART_VERSION >= 12010
constexpr bool ADDS_QUARTETS = true;

KERNEL_INLINE void add_unawaited(number *to, const quartet &value) {
    atomicAdd(in_global((float4 *)to), {value[0], value[1], value[2], value[3]});
}
#else
constexpr bool ADDS_QUARTETS = false;

KERNEL_INLINE void add_unawaited(number *to, const quartet &value) {
    for (int k = 0; k < 4; ++k)
        atomicAdd(to + k, value[k]);
}
#endif

KERNEL_INLINE void deposit(number *numbers, int32_t place, quartet value, bool adds) {
    if (adds && ADDS_QUARTETS) return add_unawaited(numbers + place, value);
    if (adds) value += quartet_at(numbers, place);
    store_quartet(numbers, place, value);
}

/* Other blocks may add to a neighbour's row meanwhile. */
KERNEL_INLINE void deposit_for(const slot &s, number *row, int32_t place, const quartet &value) {
    if (s.reading == READ_NEIGHBOR)
        add_unawaited(row + place, value);
    else
        deposit(row, place, value, s.adds);
}

/* The lane's two rows of a tile, and its first column in a patch. */
KERNEL_INLINE int32_t row_in_tile(int32_t tile, int r) {
    return tile * PATCH + r * (PATCH / 2) + lane_index() / 4;
}
KERNEL_INLINE int32_t column_in_patch(int32_t n = 0) {
    return n * PATCH + lane_index() % 4 * 4;
}

/* Over the four lanes that lie 8 apart. A lane gets the sum of element number lane / 8. */
KERNEL_INLINE number sum_over_quarters(const quartet &own) {
    const bool upper = lane_index() & 16, odd = lane_index() & 8;
    number pair[2];
    for (int k = 0; k < 2; ++k)
        pair[k] = (upper ? own[k + 2] : own[k]) +
                  __shfl_xor_sync(ALL_LANES, upper ? own[k] : own[k + 2], 16);
    return (odd ? pair[1] : pair[0]) + __shfl_xor_sync(ALL_LANES, odd ? pair[0] : pair[1], 8);
}

#endif
