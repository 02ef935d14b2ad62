/* DO_PRODUCT and DO_SPREAD, which serve any dense step and any mix, up and back. */
#ifndef ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH
#define ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH

#include "cuda/program/span.cuh"

/* The lane's rows of x, which its gate multiplies if it has one. */
struct gated_rows {
    const number *from[2], *gates[2];
    bool gated;

    /* A narrow x repeats columns, which meet only zeros. */
    __device__ __forceinline__ gated_rows(const instruction &own, int32_t tile) {
        const slot &x = own.slots[SLOT_X], &gate = own.slots[SLOT_GATE];
        const int32_t column = min(column_in_patch(), x.pitch - 4);
        gated = gate.pitch;
        for (int r = 0; r < 2; ++r) {
            const int32_t row = min(row_in_tile(tile, r), span_in_hand().count[own.over] - 1);
            from[r] = row_of(x, row) + column;
            gates[r] = row_of(gate, row) + column;
        }
    }

    __device__ __forceinline__ patch operator()(int32_t k) const {
        patch factor;
        for (int r = 0; r < 2; ++r) {
            factor.row[r] = quartet_at(from[r], k * PATCH);
            if (gated) factor.row[r] = factor.row[r] * quartet_at(gates[r], k * PATCH);
        }
        return factor;
    }
};

/* Two patches of the result share the work of splitting x. */
KERNEL_INLINE void multiply_tile(patch (&sums)[2], const instruction &own, const gated_rows &x,
                                 int32_t first, int32_t last) {
    constexpr int AHEAD = 2;
    const int32_t depth = own.depth;
    ROLLED
    for (int32_t start = 0; start < depth; start += AHEAD) {
        patch factors[AHEAD];
        weights w[AHEAD][2];
        for (int k = 0; k < AHEAD; ++k) {
            const int32_t at = min(start + k, depth - 1);
            factors[k] = x(at);
            for (int n = 0; n < 2; ++n)
                w[k][n] = load_weights(in_global((const word *)own.matrix) +
                                           (min(first + n, last) * depth + at) * WEIGHT_WORDS,
                                       lane_index());
        }
        UNROLLED
        for (int k = 0; k < AHEAD; ++k) {
            if (start + k >= depth) break;
            const operand a = to_operand(factors[k]);
            for (int n = 0; n < 2; ++n)
                add_product(sums[n], a, w[k][n]);
        }
    }
    for (patch &sum : sums)
        rescale(sum, &own.matrix_scale);
}

/* The nodes' products are in float64 in either mode. Those in float16 round toward zero, and unlike
 * the errors of a centre's many edges, theirs add up from layer to layer. */
KERNEL_INLINE void multiply_tile(patch (&sums)[1], const instruction &own, const gated_rows &x,
                                 int32_t first, int32_t) {
    constexpr int AHEAD = 3, PAIRS = 4;
    const int32_t depth = own.depth;
    const double2 *matrix = in_global((const double2 *)own.matrix) +
                            (int64_t)first * depth * PAIRS * WARP + lane_index();
    double sum[2][4] = {};
    ROLLED
    for (int32_t start = 0; start < depth; start += AHEAD) {
        patch factors[AHEAD];
        double2 w[AHEAD][PAIRS];
        for (int k = 0; k < AHEAD; ++k) {
            const int32_t at = min(start + k, depth - 1);
            factors[k] = x(at);
            for (int n = 0; n < PAIRS; ++n)
                w[k][n] = matrix[(at * PAIRS + n) * WARP];
        }
        UNROLLED
        for (int k = 0; k < AHEAD; ++k) {
            if (start + k >= depth) break;
            const quartet *rows = factors[k].row;
            for (int n = 0; n < PAIRS; ++n) {
                const int c = n & 2, i = n % 2 * 2;
                add_double_product(sum[0][c], sum[0][c + 1], sum[1][c], sum[1][c + 1],
                                   {rows[0][i], rows[1][i]}, {rows[0][i + 1], rows[1][i + 1]},
                                   w[k][n].x, w[k][n].y);
            }
        }
    }
    for (int k = 0; k < 8; ++k)
        sums[0].row[k / 4][k % 4] = (number)sum[k / 4][k % 4];
}

template <int PATCHES>
KERNEL_INLINE void add_terms(patch (&sums)[PATCHES], const instruction &own, const int32_t rows[2],
                             const int32_t columns[PATCHES]) {
    for (int n = 0; n < PATCHES; ++n)
        for (int r = 0; r < 2 && own.numbers; ++r)
            sums[n].row[r] += quartet_at(own.numbers, columns[n]);
    ROLLED
    for (const slot *s = own.slots + SLOT_TERMS; s < own.slots + SLOT_TERMS + own.nterms; ++s)
        for (int r = 0; r < 2; ++r) {
            const number *from = row_for(*s, rows[r]);
            for (int n = 0; n < PATCHES && from; ++n) {
                const quartet term = quartet_at(from, columns[n]);
                sums[n].row[r] += s->factors ? term * quartet_at(s->factors, columns[n]) : term;
            }
        }
}

KERNEL_INLINE patch activate_product(const instruction &own, patch &values) {
    if (is_silu(own.activation)) return activate_silut(values, threshold_of(own));
    packed_layer layer = {};
    layer.activation = own.activation;
    return activate_patch(layer, values);
}

/* A warp takes so many patches of a tile. */
template <int PATCHES>
KERNEL_INLINE void run_product(const instruction &own, uint32_t &dealt) {
    const slot &out = own.slots[SLOT_OUT], &slopes = own.slots[SLOT_SLOPES];
    const int32_t count = span_in_hand().count[own.over], last = (own.width - 1) / PATCH;
    const int32_t across = last / PATCHES + 1, tiles = (count + PATCH - 1) / PATCH,
                  tasks = tiles * across;
    ROLLED
    for (int32_t task = first_task(dealt, tasks); task < tasks; task += PROGRAM_WARPS) {
        const int32_t tile = task / across, first = task % across * PATCHES;
        const int32_t rows[2] = {min(row_in_tile(tile, 0), count - 1),
                                 min(row_in_tile(tile, 1), count - 1)};
        int32_t columns[PATCHES];
        for (int n = 0; n < PATCHES; ++n)
            columns[n] = min(column_in_patch(first + n), own.width - 4);
        patch sums[PATCHES] = {};
        if (own.matrix) multiply_tile(sums, own, gated_rows(own, tile), first, last);
        add_terms(sums, own, rows, columns);
        UNROLLED
        for (int n = 0; n < PATCHES; ++n) {
            patch found = {};
            if (own.activation != ACTIVATION_LINEAR) found = activate_product(own, sums[n]);
            for (int r = 0; r < 2; ++r) {
                if (row_in_tile(tile, r) >= count || column_in_patch(first + n) >= own.width)
                    continue;
                deposit(row_of(out, rows[r]), columns[n], sums[n].row[r], out.adds);
                if (slopes.pitch) store_quartet(row_of(slopes, rows[r]), columns[n], found.row[r]);
            }
        }
    }
}

/* Rows that lie at even steps. */
struct row_run {
    int32_t first, count, step;
};

/* The rows of `over` that read this one. */
KERNEL_INLINE row_run readers_of(int32_t row, int way, domain over) {
    const int32_t all = span_in_hand().count[over], arms = span_in_hand().count[DOMAIN_ARMS];
    switch (way) {
    case READ_SAME:
        return {row, row < all, 1};
    case READ_CENTRE:
        return {0, all, 1};
    case READ_FIRST_ARM:
        return {row * arms, row < arms ? arms : 0, 1};
    case READ_SECOND_ARM:
        return {row, row < arms ? arms : 0, arms};
    case READ_TILES:
        return {row * row_groups(over).tiles, row_groups(over).tiles, 1};
    default:
        return {row, (row < arms) == (way == READ_ON_ARMS), 1};
    }
}

/* Its `count` is the domain of `out`, unless that has a row for each group. */
KERNEL_INLINE void run_spread(const instruction &own, uint32_t &dealt) {
    const slot &out = own.slots[SLOT_OUT], &x = own.slots[SLOT_X], &gate = own.slots[SLOT_GATE];
    const int32_t across = own.width / 4;
    const int32_t items = across * (out.reading == READ_TILES ? row_groups(own.over).groups
                                                              : span_in_hand().count[own.count]);
    const bool gated = gate.pitch;
    const int32_t sources = out.reading == READ_TILES || out.reading == READ_ON_ARMS
                                ? 0
                                : span_in_hand().count[own.over];
    if (sources * across > PROGRAM_THREADS) {
        fetch_soon<PROGRAM_THREADS>(x.rows.at, sources * x.pitch);
        fetch_soon<PROGRAM_THREADS>(gate.rows.at, sources * gate.pitch);
    }
    ROLLED
    for (int32_t item = first_item(dealt, items); item < items; item += PROGRAM_THREADS) {
        const int32_t row = item / across, column = item % across * 4;
        const row_run run = readers_of(row, out.reading, own.over);
        quartet sum = {}, before = {};
        if (out.adds) before = quartet_at(row_of(out, row), column);
#pragma unroll 4
        for (int32_t k = 0; k < run.count; ++k) {
            const quartet term = quartet_at(row_of(x, run.first + k * run.step), column);
            sum += gated ? term * quartet_at(row_of(gate, run.first + k * run.step), column) : term;
        }
        before += x.factors ? sum * quartet_at(x.factors, column) : sum;
        store_quartet(row_of(out, row), column, before);
    }
}

#endif
