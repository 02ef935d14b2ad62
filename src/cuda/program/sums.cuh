/* STEP_SUM and STEP_GRAM, and their adjoints. */
#ifndef ENVMAT_CUDA_PROGRAM_SUMS_CUH
#define ENVMAT_CUDA_PROGRAM_SUMS_CUH

#include "cuda/program/span.cuh"

/* A warp takes a patch of one group's columns. */
KERNEL_INLINE void run_sum(const instruction &own, uint32_t &dealt) {
    const slot &x = own.slots[SLOT_X], &weights = own.slots[SLOT_WEIGHTS];
    const row_groups g(own.over);
    const int32_t across = own.width / PATCH, tasks = g.groups * across, last = own.count - 1;
    const graph_edge *edges = x.reading == READ_NEIGHBOR ? span_in_hand().edges : nullptr;
    ROLLED
    for (int32_t task = first_task(dealt, tasks); task < tasks; task += PROGRAM_WARPS) {
        const int32_t group = task / across, n = task % across;
        quartet sums[MOST_SUMS] = {};
#pragma unroll 6
        for (int32_t member = lane_index() / 4; member < g.members; member += PATCH / 2) {
            const int32_t row = group * g.members + member;
            const quartet term = quartet_at(row_of(x, edges ? in_global(edges)[row].source : row),
                                            column_in_patch(n));
            for (int c = 0; c < MOST_SUMS; ++c)
                add_multiple(sums[c], (number)own.scale * row_of(weights, row)[min(c, last)], term);
        }
        UNROLLED
        for (int c = 0; c < MOST_SUMS; ++c)
            if (c <= last)
                store_column_sums(row_of(own.slots[SLOT_OUT], group) + c * own.width + n * PATCH,
                                  sums[c]);
    }
}

/* Eight lanes take a row. */
KERNEL_INLINE void run_sum_back(const instruction &own, uint32_t &dealt) {
    constexpr int LANES = 8, ROWS = WARP / LANES;
    const slot &out = own.slots[SLOT_OUT];
    const int32_t count = span_in_hand().count[own.over], tasks = (count + ROWS - 1) / ROWS;
    const int32_t members = row_groups(own.over).members, last = own.count - 1, width = own.width;
    const int32_t first = first_task(dealt, tasks);
    ROLLED
    for (int32_t row = first * ROWS + lane_index() / LANES; row < count;
         row += PROGRAM_WARPS * ROWS) {
        fetch_soon<LANES>(row_for(own.slots[SLOT_X], row), width);
        fetch_soon<LANES>(row_of(own.slots[SLOT_WEIGHTS], row), 1);
        if (out.adds) fetch_soon<LANES>(row_of(out, row), width);
    }
    ROLLED
    for (int32_t task = first; task < tasks; task += PROGRAM_WARPS) {
        const bool inside = task * ROWS + lane_index() / LANES < count;
        const int32_t row = min(task * ROWS + lane_index() / LANES, count - 1);
        const number *x = row_for(own.slots[SLOT_X], row);
        const number *by_out = row_of(own.slots[SLOT_BY_OUT], row / members);
        number *by_x = row_of(out, row), *by_weights = row_of(own.slots[SLOT_BY_WEIGHTS], row);
        const bool stores = inside && out.pitch, adds = out.adds;
        number weights[MOST_SUMS], products[MOST_SUMS] = {};
        for (int c = 0; c < MOST_SUMS; ++c)
            weights[c] =
                c <= last ? (number)own.scale * row_of(own.slots[SLOT_WEIGHTS], row)[c] : 0;
#pragma unroll 2
        for (int32_t column = lane_index() % LANES * 4; column < width; column += 4 * LANES) {
            const quartet value = quartet_at(x, column);
            quartet sum = {};
            for (int c = 0; c < MOST_SUMS; ++c) {
                const quartet by = quartet_at(by_out, min(c, last) * width + column);
                products[c] += inner(by, value);
                add_multiple(sum, weights[c], by);
            }
            if (stores) deposit(by_x, column, sum, adds);
        }
        number product = 0;
        for (int c = 0; c < MOST_SUMS; ++c) {
            const number sum = lane_sum<LANES>(products[c]);
            if (lane_index() % LANES == c) product = sum;
        }
        if (inside && lane_index() % LANES <= last && own.slots[SLOT_BY_WEIGHTS].pitch)
            add_unawaited(by_weights + lane_index() % LANES, (number)own.scale * product);
    }
}

KERNEL_INLINE void run_gram(const instruction &own, uint32_t &dealt) {
    const int32_t width = own.width / own.count, across = own.width / 4;
    const int32_t items = span_in_hand().count[own.over] * across;
#pragma unroll 2
    for (int32_t item = first_item(dealt, items); item < items; item += PROGRAM_THREADS) {
        const int32_t row = item / across, column = item % across * 4;
        const number *H = row_of(own.slots[SLOT_X], row);
        quartet sum = {};
        for (int a = 0; a < 3; ++a)
            add_multiple(sum, H[a * width + column / width] / 3,
                         quartet_at(H, a * width + column % width));
        store_quartet(row_of(own.slots[SLOT_OUT], row), column, sum);
    }
}

/* Four lanes take a row of H. Its first columns also get what they gave as the left factor. */
KERNEL_INLINE void run_gram_back(const instruction &own, uint32_t &dealt) {
    const slot &out = own.slots[SLOT_OUT];
    const int32_t width = own.width / own.count, count = 3 * span_in_hand().count[own.over];
    const int32_t tasks = (4 * count + WARP - 1) / WARP;
    ROLLED
    for (int32_t task = first_task(dealt, tasks); task < tasks; task += PROGRAM_WARPS) {
        const bool inside = task * WARP + lane_index() < 4 * count;
        const int32_t line = min((task * WARP + lane_index()) / 4, count - 1), row = line / 3;
        const number *H = row_of(own.slots[SLOT_X], row) + line % 3 * width;
        const number *by_out = row_of(own.slots[SLOT_BY_OUT], row);
        number *by_H = row_of(out, row) + line % 3 * width;
#pragma unroll 2
        for (int32_t column = column_in_patch(); column < width && inside; column += PATCH) {
            quartet sum = {};
            for (int32_t m = 0; m < own.count; ++m)
                add_multiple(sum, H[m] / 3, quartet_at(by_out, m * width + column));
            deposit(by_H, column, sum, out.adds);
        }
        for (int32_t m = 0; m < own.count; ++m) {
            number product = 0;
#pragma unroll 4
            for (int32_t column = column_in_patch(); column < width; column += PATCH)
                product += inner(quartet_at(by_out, m * width + column), quartet_at(H, column));
            product = lane_sum<4>(product);
            if (inside && m / 4 % 4 == lane_index() % 4) by_H[m] += product / 3;
        }
    }
}

#endif
