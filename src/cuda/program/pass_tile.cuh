/* What the passes on angles and on edges have in common: a warp's work on one tile of rows. */
#ifndef ENVMAT_CUDA_PROGRAM_PASS_TILE_CUH
#define ENVMAT_CUDA_PROGRAM_PASS_TILE_CUH

#include "cuda/program/pass.cuh"

/* Rows that pass through once should leave the first cache to those that are read again. */
KERNEL_INLINE quartet passing_quartet(const number *numbers, int32_t place) {
    quartet q;
    asm volatile("ld.global.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(q[0]), "=f"(q[1]), "=f"(q[2]), "=f"(q[3])
                 : "l"(numbers + place));
    return q;
}

/* The lane's columns of its two rows, in a slot with `depth` patches. */
template <int MOST>
KERNEL_INLINE void load_tile(patch (&to)[MOST], const slot &s, const int32_t (&rows)[2],
                             int32_t depth) {
    for (int r = 0; r < 2; ++r)
        for (int k = 0; k < MOST; ++k)
            to[k].row[r] = k < depth
                               ? passing_quartet(row_of(s, rows[r]) + column_in_patch(), k * PATCH)
                               : quartet{};
}

/* Has the warp ask the second cache for rows that lie side by side. */
KERNEL_INLINE void fetch_rows(const slot &s, int32_t first, int32_t count) {
    constexpr int LINE = 128 / sizeof(number);
    if (lane_index() * LINE < count * s.pitch - s.column)
        prefetch(row_of(s, first) + lane_index() * LINE);
}

/* The sums of a patch, as the tensor cores keep them. */
struct patch_sums {
    float4 halves[2];

    __device__ __forceinline__ void add(const operand &a, const weights &w) {
        add(a.low, w.words[0]);
        add(a.high, w.words[1]);
        add(a.high, w.words[0]);
    }
    __device__ __forceinline__ void add(const word &a, const word &b) {
        add_half_product(halves[0], a, b.x, b.y);
        add_half_product(halves[1], a, b.z, b.w);
    }
    __device__ quartet row(int r) const {
        const float4 &a = halves[0], &b = halves[1];
        return r ? quartet{{a.z, a.w, b.z, b.w}} : quartet{{a.x, a.y, b.x, b.y}};
    }
};

/* A tile of x, from which each patch of y is made. */
template <int MOST>
struct tile_input {
    operand x[MOST];
    float2 scale;

    __device__ __forceinline__ tile_input(const patch (&values)[MOST], float matrix_scale) {
        float largest[2] = {};
        for (int k = 0; k < 2 * MOST; ++k)
            largest[k % 2] = fmaxf(largest_in(values[k / 2].row[k % 2]), largest[k % 2]);
        scale = row_scales(largest[0], largest[1]);
        for (int k = 0; k < MOST; ++k)
            x[k] = to_operand(values[k], scale);
        scale = {scale.x * matrix_scale, scale.y * matrix_scale};
    }

    /* Replaces the members' terms by patch n of y, and returns its slopes. */
    template <bool BACK>
    __device__ __forceinline__ patch make(const pass_constants<BACK> &c, const silut_form &f,
                                          int32_t n, const quartet &of_group, patch &y) const {
        patch_sums product = {};
        for (int k = 0; k < MOST; ++k)
            if (k < c.depth) product.add(x[k], c.at(n, k));
        float largest = 0;
        for (int k = 0; k < 8; ++k) {
            float &own = y.row[k / 4][k % 4];
            own = fmaf(product.row(k / 4)[k % 4], k / 4 ? scale.y : scale.x, own + of_group[k % 4]);
            largest = k ? fmaxf(own, largest) : own;
        }
        return __any_sync(ALL_LANES, largest > f.threshold) ? f.apply<true>(y) : f.apply<false>(y);
    }
};

/* Of numbers that are not negative; NaN counts as the largest. */
KERNEL_INLINE float largest_in_warp(float own) {
    return __int_as_float(warp_max(__float_as_int(own)));
}

/* The gradient of a tile of x. The gradients of y's arguments share one power of two, which comes
 * from a bound: two float16 numbers keep float32's accuracy down to 2^-14 of that. */
template <int MOST>
struct tile_return {
    patch_sums sums[MOST] = {};
    float scale, inverse;

    /* The bound is for y's own gradient. Slopes are below 1.1, for which scale_for has room. */
    __device__ __forceinline__ explicit tile_return(float bound)
        : scale(scale_for(exponent_of(bound))), inverse(inverse_power(scale)) {}

    /* `by` has been multiplied by `inverse`. */
    __device__ __forceinline__ void add(const pass_constants<true> &c, int32_t n, const patch &by) {
        const operand a = to_operand(by, {1, 1});
        for (int k = 0; k < MOST; ++k)
            if (k < c.depth) sums[k].add(a, c.at(n, k, true));
    }

    /* With what a mix passes on, if there is one. */
    __device__ __forceinline__ void store(const instruction &own, const pass_constants<true> &c,
                                          const patch (&by_out)[MOST], const int32_t (&rows)[2],
                                          const bool (&inside)[2]) const {
        const slot &out = own.slots[SLOT_OUT];
        for (int r = 0; r < 2; ++r)
            for (int k = 0; k < MOST; ++k) {
                if (k >= c.depth || !inside[r]) continue;
                quartet sum = by_out[k].row[r] * c.mix(OF_X, k);
                add_multiple(sum, scale * own.matrix_scale, sums[k].row(r));
                deposit(row_of(out, rows[r]) + column_in_patch(), k * PATCH, sum, out.adds);
            }
    }
};

/* The lane's share of the bound on what a mix gives y. */
template <int MOST>
KERNEL_INLINE float bound_of_mix(const pass_constants<true> &c, const patch (&by_out)[MOST]) {
    float largest = 0;
    for (int k = 0; k < 2 * MOST; ++k)
        largest = fmaxf(largest_in(by_out[k / 2].row[k % 2] * c.mix(OF_Y, k / 2)), largest);
    return largest;
}

/* Over a tile's rows. Every other quad of lanes has the sums of the patch's columns. */
KERNEL_INLINE number sum_of_column(const quartet &own) {
    const number sum = sum_over_quarters(own);
    return sum + __shfl_xor_sync(ALL_LANES, sum, 4);
}
KERNEL_INLINE bool has_column() {
    return !(lane_index() & 4);
}
KERNEL_INLINE int32_t summed_column(int32_t n) {
    return column_in_patch(n) + lane_index() / 8;
}

KERNEL_INLINE quartet both_rows(const patch &p) {
    quartet sum = p.row[0];
    sum += p.row[1];
    return sum;
}

/* Turns a summed patch's slopes into its argument's gradient. `products` collect the weights'. */
KERNEL_INLINE void take_sum_back(patch &slopes, const patch &y, const quartet &by_sum,
                                 const duo &weights, duo &products) {
    for (int k = 0; k < 8; ++k) {
        products[k / 4] = fmaf(by_sum[k % 4], y.row[k / 4][k % 4], products[k / 4]);
        slopes.row[k / 4][k % 4] *= weights[k / 4] * by_sum[k % 4];
    }
}

/* The same for a mixed patch. A row that is not inside has 0 for its inverse. */
KERNEL_INLINE void take_mix_back(patch &slopes, const patch &by_out, const quartet &factors,
                                 const duo &inverses) {
    for (int k = 0; k < 8; ++k)
        slopes.row[k / 4][k % 4] *= by_out.row[k / 4][k % 4] * factors[k % 4] * inverses[k / 4];
}

KERNEL_INLINE void leave_products(const instruction &own, duo products, const int32_t (&rows)[2],
                                  const bool (&inside)[2]) {
    const slot &by_weights = own.slots[SLOT_BY_WEIGHTS];
    const int r = lane_index() % 2;
    const number product = spread_sums(products.at, 4);
    if (lane_index() % 4 < 2 && (r ? inside[1] : inside[0]) && by_weights.pitch)
        add_unawaited(row_of(by_weights, r ? rows[1] : rows[0]), (number)own.scale * product);
}

/* The weights of the sum; 0 for a row that is not inside. */
KERNEL_INLINE duo weights_in(const instruction &own, const int32_t (&rows)[2],
                             const bool (&inside)[2]) {
    duo found;
    for (int r = 0; r < 2; ++r)
        found[r] = own.count && inside[r]
                       ? (number)own.scale * *row_of(own.slots[SLOT_WEIGHTS], rows[r])
                       : 0;
    return found;
}

#endif
