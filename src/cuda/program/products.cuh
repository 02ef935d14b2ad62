/* DO_PRODUCT and DO_SPREAD, which serve any dense step and any mix, up and back. */
#ifndef ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH
#define ENVMAT_CUDA_PROGRAM_PRODUCTS_CUH

#include "cuda/program/span.cuh"

/* Patches of the result that share the work of splitting x. */
constexpr int PRODUCT_PATCHES = 2;

KERNEL_INLINE void multiply_tile(patch (&sums)[PRODUCT_PATCHES], const instruction &own,
                                 const int32_t rows[2], int32_t first, int32_t last) {
    const slot &x = own.slots[SLOT_X], &gate = own.slots[SLOT_GATE];
    const int32_t depth = own.depth, column = min(column_in_patch(), x.pitch - 4);
    const number *from[2] = {row_of(x, rows[0]) + column, row_of(x, rows[1]) + column};
    const number *gates[2] = {row_of(gate, rows[0]) + column, row_of(gate, rows[1]) + column};
    const bool gated = gate.pitch;
    const word *matrix[PRODUCT_PATCHES];
    for (int n = 0; n < PRODUCT_PATCHES; ++n)
        matrix[n] = in_global((const word *)own.matrix) +
                    (int64_t)min(first + n, last) * depth * WEIGHT_WORDS;
    for (int n = 0; n < PRODUCT_PATCHES && depth > 2; ++n)
        fetch_soon(matrix[n], depth * PATCH * PATCH);
    for (int r = 0; r < 2 && depth > 2; ++r) {
        fetch_soon<4>(from[r] - column, depth * PATCH);
        if (gated) fetch_soon<4>(gates[r] - column, depth * PATCH);
    }
#pragma unroll 2
    for (int32_t k = 0; k < depth; ++k) {
        patch factor; /* where x is narrow, it repeats columns that meet only zeros */
        weights w[PRODUCT_PATCHES];
        for (int n = 0; n < PRODUCT_PATCHES; ++n)
            w[n] = load_weights(matrix[n] + k * WEIGHT_WORDS, lane_index());
        for (int r = 0; r < 2; ++r) {
            factor.row[r] = quartet_at(from[r], k * PATCH);
            if (gated) factor.row[r] = factor.row[r] * quartet_at(gates[r], k * PATCH);
        }
        const operand a = to_operand(factor);
        for (int n = 0; n < PRODUCT_PATCHES; ++n)
            add_product(sums[n], a, w[n]);
    }
    for (patch &sum : sums)
        rescale(sum, &own.matrix_scale);
}

KERNEL_INLINE void add_terms(patch (&sums)[PRODUCT_PATCHES], const instruction &own,
                             const int32_t rows[2], const int32_t columns[PRODUCT_PATCHES]) {
    for (int n = 0; n < PRODUCT_PATCHES; ++n)
        for (int r = 0; r < 2 && own.numbers; ++r)
            sums[n].row[r] += quartet_at(own.numbers, columns[n]);
    ROLLED
    for (const slot *s = own.slots + SLOT_TERMS; s < own.slots + SLOT_TERMS + own.nterms; ++s)
        for (int r = 0; r < 2; ++r) {
            const number *from = row_for(*s, rows[r]);
            for (int n = 0; n < PRODUCT_PATCHES && from; ++n) {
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

KERNEL_INLINE void run_product(const instruction &own, uint32_t &dealt) {
    const slot &out = own.slots[SLOT_OUT], &slopes = own.slots[SLOT_SLOPES];
    const int32_t count = span_in_hand().count[own.over], last = (own.width - 1) / PATCH;
    const int32_t across = last / PRODUCT_PATCHES + 1, tasks = (count + PATCH - 1) / PATCH * across;
    ROLLED
    for (int32_t task = first_task(dealt, tasks); task < tasks; task += PROGRAM_WARPS) {
        const int32_t tile = task / across, first = task % across * PRODUCT_PATCHES;
        const int32_t rows[2] = {min(row_in_tile(tile, 0), count - 1),
                                 min(row_in_tile(tile, 1), count - 1)};
        int32_t columns[PRODUCT_PATCHES];
        for (int n = 0; n < PRODUCT_PATCHES; ++n)
            columns[n] = min(column_in_patch(first + n), own.width - 4);
        patch sums[PRODUCT_PATCHES] = {};
        if (own.matrix) multiply_tile(sums, own, rows, first, last);
        add_terms(sums, own, rows, columns);
        UNROLLED
        for (int n = 0; n < PRODUCT_PATCHES; ++n) {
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
