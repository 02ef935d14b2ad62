/* The instructions that serve any dense step and any mix, up and back. */
#ifndef ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH
#define ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH

#include "cuda/program/span.cuh"

/* The lane's rows of x, which its gate multiplies if it has one. */
struct gated_rows {
    const number *from[2];
    int64_t to_gates; /* which have the same pitch; 0 for none */

    /* A narrow x repeats columns, which meet only zeros. */
    __device__ __forceinline__ gated_rows(const instruction &own, int32_t tile) {
        const slot &x = own.slots[SLOT_X], &gate = own.slots[SLOT_GATE];
        const int32_t column = min(column_in_patch(), x.pitch - 4);
        to_gates = gate.pitch ? row_of(gate, 0) - row_of(x, 0) : 0;
        for (int r = 0; r < 2; ++r)
            from[r] =
                row_of(x, min(row_in_tile(tile, r), span_in_hand().count[own.over] - 1)) + column;
    }

    /* All loads start before the first is used. Patches past the last repeat that. */
    template <int COUNT>
    __device__ __forceinline__ void load(patch (&to)[COUNT], int32_t first, int32_t last) const {
        patch gates[COUNT];
        for (int k = 0; k < 2 * COUNT; ++k)
            to[k / 2].row[k % 2] = quartet_at(from[k % 2], min(first + k / 2, last) * PATCH);
        if (!to_gates) return;
        for (int k = 0; k < 2 * COUNT; ++k)
            gates[k / 2].row[k % 2] =
                quartet_at(from[k % 2] + to_gates, min(first + k / 2, last) * PATCH);
        for (int k = 0; k < 2 * COUNT; ++k)
            to[k / 2].row[k % 2] = to[k / 2].row[k % 2] * gates[k / 2].row[k % 2];
    }
};

/* Two patches of the result share the work of splitting x. */
KERNEL_INLINE void multiply_tile(patch (&sums)[2], const instruction &own, const gated_rows &x,
                                 int32_t first, int32_t last) {
    constexpr int AHEAD = 2;
    const int32_t depth = own.depth;
    const word *matrix =
        in_global((const word *)own.matrix) + first * depth * WEIGHT_WORDS + lane_index();
    const int32_t to_second = first < last ? depth * WEIGHT_WORDS : 0;
    ROLLED
    for (int32_t start = 0; start < depth; start += AHEAD) {
        patch factors[AHEAD];
        x.load(factors, start, depth - 1);
        UNROLLED
        for (int k = 0; k < AHEAD; ++k, matrix += WEIGHT_WORDS) {
            if (start + k >= depth) break;
            const operand a = to_operand(factors[k]);
            for (int n = 0; n < 2; ++n)
                add_product(sums[n], a, load_weights(matrix, n * to_second));
        }
    }
    for (patch &sum : sums)
        rescale(sum, &own.matrix_scale);
}

/* The nodes' products are in float64 in either mode. Those in float16 round toward zero, and unlike
 * the errors of a centre's many edges, theirs add up from layer to layer. */
KERNEL_INLINE void multiply_tile(patch (&sums)[1], const instruction &own, const gated_rows &x,
                                 int32_t first, int32_t) {
    constexpr int AHEAD = 2, PAIRS = 4;
    const int32_t depth = own.depth;
    const double2 *matrix = in_global((const double2 *)own.matrix) +
                            (int64_t)first * depth * PAIRS * WARP + lane_index();
    double sum[2][4] = {};
    ROLLED
    for (int32_t start = 0; start < depth; start += AHEAD) {
        patch factors[AHEAD];
        double2 w[AHEAD][PAIRS];
        for (int k = 0; k < AHEAD * PAIRS; ++k)
            w[k / PAIRS][k % PAIRS] =
                matrix[(min(start + k / PAIRS, depth - 1) * PAIRS + k % PAIRS) * WARP];
        x.load(factors, start, depth - 1);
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
    for (const slot *s = own.slots + SLOT_TERMS; s < own.slots + SLOT_TERMS + own.nterms; ++s) {
        const number *from[2] = {row_for(*s, rows[0]), row_for(*s, rows[1])};
        for (const number *&row : from)
            if (!row) row = (const number *)own.otherwise;
        for (int n = 0; n < PATCHES; ++n) {
            const quartet factors =
                s->factors ? quartet_at(s->factors, columns[n]) : quartet{{1, 1, 1, 1}};
            patch term = {};
            for (int r = 0; r < 2; ++r)
                if (from[r]) term.row[r] = quartet_at(from[r], columns[n]);
            for (int r = 0; r < 2; ++r)
                add_product(sums[n].row[r], term.row[r], factors);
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
KERNEL_INLINE void run_product(const instruction &own, crew &all) {
    const slot &out = own.slots[SLOT_OUT], &slopes = own.slots[SLOT_SLOPES];
    const int32_t count = span_in_hand().count[own.over], last = (own.width - 1) / PATCH;
    const int32_t across = last / PATCHES + 1, tiles = (count + PATCH - 1) / PATCH,
                  tasks = tiles * across;
    ROLLED
    for (int32_t task = all.first_task(tasks); task < tasks; task += all.warps) {
        const int32_t tile = task / across, first = task % across * PATCHES;
        patch sums[PATCHES] = {};
        if (own.matrix) multiply_tile(sums, own, gated_rows(own, tile), first, last);
        const int32_t rows[2] = {min(row_in_tile(tile, 0), count - 1),
                                 min(row_in_tile(tile, 1), count - 1)};
        int32_t columns[PATCHES];
        for (int n = 0; n < PATCHES; ++n)
            columns[n] = min(column_in_patch(first + n), own.width - 4);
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

KERNEL_INLINE void run_outer(const instruction &own, crew &all) {
    const slot &x = own.slots[SLOT_X];
    const int32_t across = own.width / PATCH, items = 4 * span_in_hand().count[own.over];
#pragma unroll 2
    for (int32_t item = all.first_item(items); item < items; item += all.threads()) {
        const number input = *row_of(x, item / 4);
        ROLLED
        for (int32_t n = 0; n < across; ++n) {
            quartet sum = own.numbers ? quartet_at(own.numbers, column_in_patch(n)) : quartet{};
            add_multiple(sum, input, quartet_at(x.factors, column_in_patch(n)));
            store_quartet(row_of(own.slots[SLOT_OUT], item / 4), column_in_patch(n), sum);
        }
    }
}

/* A warp takes a tile. */
KERNEL_INLINE void run_outer_back(const instruction &own, crew &all) {
    const slot &x = own.slots[SLOT_X];
    const int32_t count = span_in_hand().count[own.over], tiles = (count + PATCH - 1) / PATCH;
    ROLLED
    for (int32_t tile = all.first_task(tiles); tile < tiles; tile += all.warps) {
        duo products = {};
#pragma unroll 2
        for (int32_t column = column_in_patch(); column < own.width; column += PATCH)
            for (int r = 0; r < 2; ++r)
                products[r] +=
                    inner(quartet_at(row_of(x, min(row_in_tile(tile, r), count - 1)), column),
                          quartet_at(x.factors, column));
        const number product = spread_sums(products.at, 4);
        const int32_t row = row_in_tile(tile, lane_index() % 2);
        if (lane_index() % 4 < 2 && row < count)
            add_unawaited(row_of(own.slots[SLOT_OUT], row), product);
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
    case READ_NEIGHBOR: /* which goes by edges */
        return {row, row < all, 1};
    case READ_CENTRE:
        return {0, all, 1};
    case READ_FIRST_ARM:
        return {row * arms, row < arms ? arms : 0, 1};
    case READ_SECOND_ARM:
        return {row, row < arms ? arms : 0, arms};
    default:
        return {row, (row < arms) == (way == READ_ON_ARMS), 1};
    }
}

/* Its `count` is the domain of `out`. */
KERNEL_INLINE void run_spread(const instruction &own, crew &all) {
    const slot &out = own.slots[SLOT_OUT], &x = own.slots[SLOT_X], &gate = own.slots[SLOT_GATE];
    const int32_t across = own.width / 4, items = across * span_in_hand().count[own.count];
    const bool gated = gate.pitch;
    ROLLED
    for (int32_t item = all.first_item(items); item < items; item += all.threads()) {
        const int32_t row = item / across, column = item % across * 4;
        const row_run run = readers_of(row, out.reading, own.over);
        const quartet factors = x.factors ? quartet_at(x.factors, column) : quartet{{1, 1, 1, 1}};
        quartet sum = {};
        if (gated) {
#pragma unroll 2
            for (int32_t k = 0; k < run.count; ++k)
                add_product(sum, quartet_at(row_of(x, run.first + k * run.step), column),
                            quartet_at(row_of(gate, run.first + k * run.step), column));
        } else {
#pragma unroll 4
            for (int32_t k = 0; k < run.count; ++k)
                sum += quartet_at(row_of(x, run.first + k * run.step), column);
        }
        deposit_for(out, out.reading == READ_NEIGHBOR ? row_for(out, row) : row_of(out, row),
                    column, sum * factors);
    }
}

#endif
