/* What common/attention/layers.h needs, for a block in float64. A warp takes eight columns, and
 * four lanes share the rows of each. */
#ifndef ENVMAT_CUDA_ATTENTION_LANES_CUH
#define ENVMAT_CUDA_ATTENTION_LANES_CUH

#include "common/attention/factor.h"
#include "cuda/dense/double_product.cuh"

typedef double scalar;
typedef double lanes;

constexpr int PITCH_STEP = 16, ROW_STEP = 4, WARP_COLUMNS = WARP / ROW_STEP;

KERNEL_INLINE int32_t first_column() {
    return (int32_t)threadIdx.x / WARP * WARP_COLUMNS + lane_index() % WARP_COLUMNS;
}
KERNEL_INLINE int32_t column_step() {
    return (int32_t)blockDim.x / ROW_STEP;
}
KERNEL_INLINE int32_t first_row() {
    return lane_index() / WARP_COLUMNS;
}
KERNEL_INLINE int32_t first_worker() {
    return (int32_t)threadIdx.x;
}
KERNEL_INLINE int32_t count_workers() {
    return (int32_t)blockDim.x;
}
KERNEL_INLINE void meet() {
    __syncthreads();
}

KERNEL_INLINE double sum_rows(double x) {
    for (int step = WARP_COLUMNS; step < WARP; step *= 2)
        x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

KERNEL_INLINE double largest_in_rows(double x) {
    for (int step = WARP_COLUMNS; step < WARP; step *= 2)
        x = fmax(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

KERNEL_INLINE double lanes_of(double x) {
    return x;
}
KERNEL_INLINE double lanes_max(double a, double b) {
    return MAX(a, b);
}
KERNEL_INLINE double lanes_exp(double x) {
    return exp(x);
}
KERNEL_INLINE double lanes_inverse_root(double x) {
    return rsqrt(x);
}
KERNEL_INLINE double lanes_if_less(double a, double b, double yes, double no) {
    return a < b ? yes : no;
}

/* The transpose of the first `count` rows, with zeros for the others. */
KERNEL_INLINE void turn_pairs(double *to, const double *from, int32_t count, int32_t pitch) {
    meet();
    for (int32_t i = first_column(); i < pitch; i += column_step())
        for (int32_t j = first_row() * 4; j < pitch; j += ROW_STEP * 4) {
            double own[4] = {};
            for (int k = 0; k < 4 && i < count; ++k)
                own[k] = from[i * pitch + j + k];
            for (int k = 0; k < 4; ++k)
                to[(j + k) * pitch + i] = own[k];
        }
    meet();
}

/* out = left right, or with `add` out += that. A warp takes 32 rows and 16 columns at a time. */
static __device__ __noinline__ void multiply_left(double *out, strided_matrix left,
                                                  const double *right, int32_t pitch, bool add) {
    constexpr int HALVES = 2, SIDE = 16;
    const int row_lane = lane_index() / 4, term_lane = lane_index() % 4;
    const int32_t across = pitch / SIDE,
                  blocks = (left.rows + HALVES * SIDE - 1) / (HALVES * SIDE) * across;
    for (int32_t block = (int32_t)threadIdx.x / WARP; block < blocks; block += blockDim.x / WARP) {
        const int32_t row = block / across * HALVES * SIDE, column = block % across * SIDE;
        const int32_t end = end_term(&left, row, HALVES * SIDE);
        const double *rows[2 * HALVES];
        for (int r = 0; r < 2 * HALVES; ++r)
            rows[r] = (const double *)left.at +
                      min(row + 8 * r + row_lane, left.rows - 1) * left.row_step;
        double2 sums[HALVES][2][2] = {};
#pragma unroll 2
        for (int32_t first = first_term(&left, row); first < end; first += 8) {
            double2 a[HALVES][2], b[2];
            for (int k = 0; k < 2; ++k) {
                const int32_t term = min(first + 4 * k + term_lane, end - 1);
                const bool inside = first + 4 * k + term_lane < end;
                for (int h = 0; h < HALVES; ++h)
                    a[h][k] = {rows[2 * h][term * left.term_step],
                               rows[2 * h + 1][term * left.term_step]};
                for (int c = 0; c < 2; ++c) {
                    const double own = right[term * pitch + column + 8 * c + row_lane];
                    (k ? b[c].y : b[c].x) = inside ? own : 0;
                }
            }
            for (int k = 0; k < 2 * HALVES; ++k) {
                double2 *own = sums[k / 2][k % 2];
                add_double_product(own[0].x, own[0].y, own[1].x, own[1].y, a[k / 2][0], a[k / 2][1],
                                   b[k % 2].x, b[k % 2].y);
            }
        }
        for (int k = 0; k < 4 * HALVES; ++k) {
            const int32_t own = row + k / 4 * SIDE + k % 2 * 8 + row_lane;
            if (own >= left.rows) continue;
            double2 *to = (double2 *)(out + own * pitch + column + k / 2 % 2 * 8) + term_lane;
            const double2 sum = sums[k / 4][k / 2 % 2][k % 2], old = add ? *to : double2{};
            *to = {sum.x + old.x, sum.y + old.y};
        }
    }
}

#endif
