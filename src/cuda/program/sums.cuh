/* STEP_SUM and STEP_GRAM, and their adjoints. */
#ifndef ENVMAT_CUDA_PROGRAM_SUMS_CUH
#define ENVMAT_CUDA_PROGRAM_SUMS_CUH

#include "cuda/program/span.cuh"

/* In sums and their adjoints, so many lanes take a row. */
constexpr int ROW_LANES = 8, WARP_ROWS = WARP / ROW_LANES;

/* A warp takes a quartet for each of those lanes, of one group's columns. */
KERNEL_INLINE void run_sum(const instruction &own, crew &all) {
    constexpr int AHEAD = 4, COLUMNS = 4 * ROW_LANES;
    const slot &x = own.slots[SLOT_X], &weights = own.slots[SLOT_WEIGHTS];
    const row_groups g(own.over);
    const int32_t across = (own.width + COLUMNS - 1) / COLUMNS, tasks = g.groups * across;
    const int32_t last = own.count - 1;
    const graph_edge *edges = x.reading == READ_NEIGHBOR ? span_in_hand().edges : nullptr;
    ROLLED
    for (int32_t task = all.first_task(tasks); task < tasks; task += all.warps) {
        const int32_t group = task / across, first = group * g.members, end = first + g.members;
        const int32_t column = task % across * COLUMNS + lane_index() % ROW_LANES * 4;
        quartet sums[MOST_SUMS] = {};
        ROLLED
        for (int32_t start = first + lane_index() / ROW_LANES; start < end;
             start += AHEAD * WARP_ROWS) {
            quartet terms[AHEAD];
            number factors[AHEAD][MOST_SUMS];
            for (int k = 0; k < AHEAD; ++k) {
                const int32_t row = min(start + k * WARP_ROWS, end - 1);
                terms[k] = quartet_at(row_of(x, edges ? in_global(edges)[row].source : row),
                                      min(column, own.width - 4));
                for (int c = 0; c < MOST_SUMS; ++c)
                    factors[k][c] =
                        c <= last && start + k * WARP_ROWS < end ? row_of(weights, row)[c] : 0;
            }
            for (int k = 0; k < AHEAD * MOST_SUMS; ++k)
                add_multiple(sums[k % MOST_SUMS], factors[k / MOST_SUMS][k % MOST_SUMS],
                             terms[k / MOST_SUMS]);
        }
        UNROLLED
        for (int c = 0; c < MOST_SUMS; ++c) {
            const number sum = (number)own.scale * sum_over_quarters(sums[c]);
            if (c <= last && column < own.width)
                row_of(own.slots[SLOT_OUT],
                       group)[c * own.width + column + lane_index() / ROW_LANES] = sum;
        }
    }
}

KERNEL_INLINE void run_sum_back(const instruction &own, crew &all) {
    constexpr int LANES = ROW_LANES, ROWS = WARP_ROWS, AHEAD = 4;
    const number scale = (number)own.scale;
    const slot &out = own.slots[SLOT_OUT];
    const int32_t count = span_in_hand().count[own.over], tasks = (count + ROWS - 1) / ROWS;
    const int32_t members = row_groups(own.over).members, last = own.count - 1, width = own.width;
    ROLLED
    for (int32_t task = all.first_task(tasks); task < tasks; task += all.warps) {
        const bool inside = task * ROWS + lane_index() / LANES < count;
        const int32_t row = min(task * ROWS + lane_index() / LANES, count - 1);
        const number *x = row_for(own.slots[SLOT_X], row);
        const number *by_out = row_of(own.slots[SLOT_BY_OUT], row / members);
        number *by_x = row_for(out, row), *by_weights = row_of(own.slots[SLOT_BY_WEIGHTS], row);
        const bool stores = inside && out.pitch;
        number weights[MOST_SUMS], products[MOST_SUMS] = {};
        for (int c = 0; c < MOST_SUMS; ++c)
            weights[c] = row_of(own.slots[SLOT_WEIGHTS], row)[min(c, last)];
        ROLLED
        for (int32_t first = lane_index() % LANES * 4; first < width; first += AHEAD * 4 * LANES) {
            quartet values[AHEAD];
            for (int k = 0; k < AHEAD; ++k)
                values[k] = quartet_at(x, min(first + k * 4 * LANES, width - 4));
            UNROLLED
            for (int k = 0; k < AHEAD; ++k) {
                const int32_t column = first + k * 4 * LANES;
                if (column >= width) break;
                quartet sum = {};
                for (int c = 0; c < MOST_SUMS; ++c) {
                    const quartet by = quartet_at(by_out, min(c, last) * width + column);
                    products[c] += inner(by, values[k]);
                    add_multiple(sum, c <= last ? scale * weights[c] : 0, by);
                }
                if (stores) deposit_for(out, by_x, column, sum);
            }
        }
        number product = 0;
        for (int c = 0; c < MOST_SUMS; ++c) {
            const number sum = lane_sum<LANES>(products[c]);
            if (lane_index() % LANES == c) product = sum;
        }
        if (inside && lane_index() % LANES <= last && own.slots[SLOT_BY_WEIGHTS].pitch)
            add_unawaited(by_weights + lane_index() % LANES, scale * product);
    }
}

constexpr number THIRD = (number)1 / 3;

KERNEL_INLINE void run_gram(const instruction &own, crew &all) {
    const int32_t width = own.width / own.count, across = width / 4;
    const int32_t items = across * span_in_hand().count[own.over];
    ROLLED
    for (int32_t item = all.first_item(items); item < items; item += all.threads()) {
        const int32_t row = item / across, column = item % across * 4;
        const number *H = row_of(own.slots[SLOT_X], row);
        quartet lines[3];
        for (int a = 0; a < 3; ++a)
            lines[a] = quartet_at(H, a * width + column);
        for (int32_t m = 0; m < own.count; ++m) {
            quartet sum = {};
            for (int a = 0; a < 3; ++a)
                add_multiple(sum, THIRD * H[a * width + m], lines[a]);
            store_quartet(row_of(own.slots[SLOT_OUT], row), m * width + column, sum);
        }
    }
}

/* Half a warp takes a row of H. Its first columns also get what they gave as the left factor. */
KERNEL_INLINE void run_gram_back(const instruction &own, crew &all) {
    const slot &out = own.slots[SLOT_OUT];
    const int32_t width = own.width / own.count, count = 3 * span_in_hand().count[own.over];
    const int32_t tasks = (count + 1) / 2, first = lane_index() % HALF_WARP * 4;
    ROLLED
    for (int32_t task = all.first_task(tasks); task < tasks; task += all.warps) {
        const bool inside = 2 * task + lane_index() / HALF_WARP < count;
        const int32_t line = min(2 * task + lane_index() / HALF_WARP, count - 1), row = line / 3;
        const number *H = row_of(own.slots[SLOT_X], row) + line % 3 * width;
        const number *by_out = row_of(own.slots[SLOT_BY_OUT], row);
        number *by_H = row_of(out, row) + line % 3 * width;
#pragma unroll 2
        for (int32_t column = first; column < width && inside; column += 4 * HALF_WARP) {
            quartet sum = {};
#pragma unroll 4
            for (int32_t m = 0; m < own.count; ++m)
                add_multiple(sum, THIRD * H[m], quartet_at(by_out, m * width + column));
            deposit(by_H, column, sum, out.adds);
        }
        for (int32_t m = 0; m < own.count; ++m) {
            number product = 0;
#pragma unroll 2
            for (int32_t column = first; column < width; column += 4 * HALF_WARP)
                product += inner(quartet_at(by_out, m * width + column), quartet_at(H, column));
            product = lane_sum<HALF_WARP>(product);
            if (inside && m / 4 % HALF_WARP * 4 == first) add_unawaited(by_H + m, THIRD * product);
        }
    }
}

#endif
