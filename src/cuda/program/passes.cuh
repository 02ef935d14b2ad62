/* A pass is a layer on a centre's edges or angles, and the step that reads it:
 *
 *     y = activation(x matrix + its group's term + its member's term)
 *
 * and then either each group's weighted sum of y, or a mix of x, y and perhaps a third. A warp
 * keeps a tile of x in registers, and y never reaches memory: the way back makes it again.
 *
 * Sums over a group leave a row for each tile, which DO_SPREAD adds up. Mixed mode only. */
#ifndef ENVMAT_CUDA_PROGRAM_PASSES_CUH
#define ENVMAT_CUDA_PROGRAM_PASSES_CUH

#include "cuda/program/span.cuh"

#if EVM_NUMBER_BITS == 32
template <int DEPTH>
struct pass_tile {
    operand x[DEPTH];
    float2 scale;
    int32_t rows[2];
    bool inside[2];
    const number *group_term, *member_terms[2];

    /* An x of odd depth repeats its last patch, which meets only zeros. */
    __device__ __forceinline__ pass_tile(const instruction &own, int32_t members, int32_t group,
                                         int32_t tile) {
        const slot &from = own.slots[SLOT_X];
        patch values[DEPTH];
        float largest[2] = {};
        for (int r = 0; r < 2; ++r) {
            const int32_t member = min(row_in_tile(tile, r), members - 1);
            inside[r] = row_in_tile(tile, r) < members;
            rows[r] = group * members + member;
            for (int k = 0; k < DEPTH; ++k)
                values[k].row[r] = quartet_at(row_of(from, rows[r]),
                                              column_in_patch() +
                                                  (k + 1 < DEPTH ? k * PATCH : from.pitch - PATCH));
            member_terms[r] =
                row_of(own.slots[SLOT_MEMBER], own.over == DOMAIN_EDGES
                                                   ? in_global(span_in_hand().edges)[member].source
                                                   : member) +
                column_in_patch();
        }
        group_term = row_of(own.slots[SLOT_GROUP], group) + column_in_patch();
        for (int k = 0; k < 2 * DEPTH; ++k)
            largest[k % 2] = fmaxf(largest_in(values[k / 2].row[k % 2]), largest[k % 2]);
        scale = row_scales(largest[0], largest[1]);
        for (int k = 0; k < DEPTH; ++k)
            x[k] = to_operand(values[k], scale);
        scale = {scale.x * own.matrix_scale, scale.y * own.matrix_scale};
    }

    /* Patch n of the activation's argument. The small products come first, since the tensor cores
     * round toward zero. */
    __device__ __forceinline__ patch argument(const word *matrix, int32_t n) const {
        const quartet of_group = quartet_at(group_term, n * PATCH);
        patch sum = {
            {quartet_at(member_terms[0], n * PATCH), quartet_at(member_terms[1], n * PATCH)}};
        float4 parts[2] = {};
        word high[DEPTH];
        for (int k = 0; k < DEPTH; ++k) {
            const weights w = load_weights(matrix + (n * DEPTH + k) * WEIGHT_WORDS, lane_index());
            high[k] = w.words[0];
            add_half_products(parts, x[k].low, w.words[0]);
            add_half_products(parts, x[k].high, w.words[1]);
        }
        for (int k = 0; k < DEPTH; ++k)
            add_half_products(parts, x[k].high, high[k]);
        for (int c = 0; c < 2; ++c) {
            const float found[2][2] = {{parts[c].x, parts[c].y}, {parts[c].z, parts[c].w}};
            for (int k = 0; k < 4; ++k) {
                number &own = sum.row[k / 2][2 * c + k % 2];
                own = fmaf(found[k / 2][k % 2], k / 2 ? scale.y : scale.x,
                           own + of_group[2 * c + k % 2]);
            }
        }
        return sum;
    }

    static __device__ __forceinline__ void add_half_products(float4 (&sums)[2], const word &a,
                                                             const word &b) {
        add_half_product(sums[0], a, b.x, b.y);
        add_half_product(sums[1], a, b.z, b.w);
    }

    __device__ __forceinline__ duo weights_of(const instruction &own) const {
        duo found;
        for (int r = 0; r < 2; ++r)
            found[r] =
                inside[r] ? (number)own.scale * *row_of(own.slots[SLOT_WEIGHTS], rows[r]) : 0;
        return found;
    }
};

/* Starts to bring a later tile's rows into the second cache. */
KERNEL_INLINE void prefetch_tile(const slot &s, int32_t first_row, int32_t rows) {
    constexpr int LINE = 128 / sizeof(number);
    if (lane_index() * LINE < min(rows - first_row, PATCH) * s.pitch)
        prefetch(row_of(s, first_row) + lane_index() * LINE);
}

template <int DEPTH, bool SUMS>
static __device__ __noinline__ uint32_t pass_up(const instruction &own, uint32_t dealt) {
    __builtin_assume(__isShared(&own));
    const slot &x = own.slots[SLOT_X], &third = own.slots[SLOT_THIRD], &out = own.slots[SLOT_OUT];
    const row_groups g(own.over);
    const int32_t tasks = g.groups * g.tiles, across = own.width / PATCH;
    const word *matrix = in_global((const word *)own.matrix);
    const activator activate(own);
    ROLLED
    for (int32_t task = first_task(dealt, tasks); task < tasks; task += PROGRAM_WARPS) {
        const int32_t group = task / g.tiles, tile = task % g.tiles;
        const pass_tile<DEPTH> t(own, g.members, group, tile);
        prefetch_tile(x, (group + PROGRAM_WARPS / 2) * g.members + tile * PATCH,
                      g.groups * g.members);
        const duo weights = SUMS ? t.weights_of(own) : duo{};
        number *sums = row_of(out, task);
        ROLLED
        for (int32_t n = 0; n < across; ++n) {
            const int32_t column = column_in_patch(n);
            patch rest;
            for (int r = 0; r < 2 && !SUMS; ++r) {
                rest.row[r] =
                    quartet_at(row_of(x, t.rows[r]), column) * quartet_at(x.factors, column);
                if (third.pitch)
                    rest.row[r] += quartet_at(row_of(third, t.rows[r]), column) *
                                   quartet_at(third.factors, column);
            }
            patch y = t.argument(matrix, n);
            activate(y);
            quartet sum = {};
            for (int r = 0; r < 2; ++r) {
                add_multiple(sum, weights[r], y.row[r]);
                if (!SUMS) rest.row[r] += y.row[r] * quartet_at(own.numbers, column);
                if (!SUMS && t.inside[r]) quartet_at(row_of(out, t.rows[r]), column) = rest.row[r];
            }
            if (SUMS) store_column_sums(sums + n * PATCH, sum);
        }
    }
    return dealt;
}

/* Where each warp adds up the gradients of its second arms' terms. */
KERNEL_INLINE word *member_sums(int32_t warp, int32_t n) {
    __shared__ word sums[PROGRAM_WARPS][WIDEST_PASS][WEIGHT_WORDS];
    return sums[warp][n];
}

template <int DEPTH, bool SUMS>
KERNEL_INLINE void take_tile_back(const instruction &own, const activator &activate,
                                  const row_groups &g, int32_t group, int32_t tile) {
    const slot &out = own.slots[SLOT_OUT], &by_out = own.slots[SLOT_BY_OUT];
    const slot &by_member = own.slots[SLOT_BY_MEMBER], &by_group = own.slots[SLOT_BY_GROUP];
    const pass_tile<DEPTH> t(own, g.members, group, tile);
    const int32_t across = own.width / PATCH;
    const duo weights = SUMS ? t.weights_of(own) : duo{{(number)t.inside[0], (number)t.inside[1]}};
    duo by_weights = {};
    patch by_x[DEPTH] = {};
    ROLLED
    for (int32_t n = 0; n < across; ++n) {
        const int32_t column = column_in_patch(n);
        patch by_y;
        for (int r = 0; r < 2; ++r) {
            by_y.row[r] = quartet_at(row_of(by_out, SUMS ? group : t.rows[r]), column);
            if (!SUMS) by_y.row[r] = by_y.row[r] * quartet_at(own.numbers, column);
        }
        patch y = t.argument(in_global((const word *)own.matrix), n), by = activate(y);
        for (int r = 0; r < 2; ++r) {
            if (SUMS) by_weights[r] += inner(by_y.row[r], y.row[r]);
            for (int k = 0; k < 4; ++k)
                by.row[r][k] *= weights[r] * by_y.row[r][k];
        }
        quartet both = by.row[0];
        both += by.row[1];
        if (by_group.pitch)
            store_column_sums(row_of(by_group, group * g.tiles + tile) + n * PATCH, both);
        if (own.over == DOMAIN_ANGLES) {
            word *kept = member_sums((int32_t)threadIdx.x / WARP, n);
            patch sum = load_patch(kept, lane_index());
            add_patch(sum, by);
            store_patch(kept, lane_index(), sum);
        }
        for (int r = 0; r < 2 && own.over == DOMAIN_EDGES && by_member.pitch; ++r)
            if (t.inside[r])
                deposit(quartet_at(row_of(by_member, t.rows[r]), column), by.row[r],
                        by_member.adds);
        const operand a = to_operand(by);
        for (int k = 0; k < DEPTH; ++k)
            add_product(
                by_x[k], a,
                load_weights(in_global((const word *)own.turned) + (k * across + n) * WEIGHT_WORDS,
                             lane_index()));
    }
    for (int r = 0; r < 2; ++r) {
        if (SUMS) by_weights[r] = lane_sum<4>(by_weights[r]);
        if (!t.inside[r]) continue;
        quartet sums[DEPTH] = {};
        for (int k = 0; k < DEPTH; ++k) {
            const int32_t column = column_in_patch() + min(k * PATCH, out.pitch - PATCH);
            if (out.adds) sums[k] = quartet_at(row_of(out, t.rows[r]), column);
            add_multiple(sums[k], own.matrix_scale, by_x[k].row[r]);
            if (!SUMS)
                sums[k] += quartet_at(row_of(by_out, t.rows[r]), column) *
                           quartet_at(own.slots[SLOT_X].factors, column);
        }
        if (SUMS && lane_index() % 4 == 0 && own.slots[SLOT_BY_WEIGHTS].pitch)
            *row_of(own.slots[SLOT_BY_WEIGHTS], t.rows[r]) += (number)own.scale * by_weights[r];
        for (int k = 0; k < DEPTH; ++k)
            if (k * PATCH < out.pitch)
                quartet_at(row_of(out, t.rows[r]), column_in_patch(k)) = sums[k];
    }
}

/* The warps of one tile, which are `tiles` apart, share the patches of its members' sums. */
KERNEL_INLINE void add_up_members(const instruction &own, int32_t members, int32_t tile,
                                  int32_t tiles, int32_t sharers) {
    const slot &out = own.slots[SLOT_BY_MEMBER];
    const int32_t warp = (int32_t)threadIdx.x / WARP;
    ROLLED
    for (int32_t n = warp / tiles; n < own.width / PATCH && out.pitch; n += sharers) {
        patch sum = {};
        for (int32_t k = 0; k < sharers; ++k)
            add_patch(sum, load_patch(member_sums(warp % tiles + k * tiles, n), lane_index()));
        for (int r = 0; r < 2; ++r)
            if (row_in_tile(tile, r) < members)
                deposit(quartet_at(row_of(out, row_in_tile(tile, r)), column_in_patch(n)),
                        sum.row[r], out.adds);
    }
}

/* A warp keeps one tile of members, and goes through some of the groups. */
template <int DEPTH, bool SUMS>
static __device__ __noinline__ uint32_t pass_back(const instruction &own, uint32_t dealt) {
    __builtin_assume(__isShared(&own));
    const row_groups g(own.over);
    const bool of_angles = own.over == DOMAIN_ANGLES;
    const int32_t warp =
        of_angles ? uniform((int32_t)threadIdx.x / WARP) : first_task(dealt, g.tiles);
    const int32_t tiles = max(min(g.tiles, PROGRAM_WARPS), 1), sharers = PROGRAM_WARPS / tiles;
    const activator activate(own);
    ROLLED
    for (int32_t first = 0; first < g.tiles; first += tiles) {
        const int32_t tile = first + warp % tiles;
        const bool joins = tile < g.tiles && warp < tiles * sharers;
        for (int32_t n = 0; n < WIDEST_PASS && of_angles; ++n)
            store_patch(member_sums(warp, n), lane_index(), {});
        ROLLED
        for (int32_t group = warp / tiles; group < g.groups && joins; group += sharers) {
            const int32_t row = group * g.members + tile * PATCH, rows = g.groups * g.members;
            prefetch_tile(own.slots[SLOT_X], row + sharers * g.members, rows);
            if (!SUMS) prefetch_tile(own.slots[SLOT_BY_OUT], row + sharers * g.members, rows);
            if (own.slots[SLOT_OUT].adds) prefetch_tile(own.slots[SLOT_OUT], row, rows);
            take_tile_back<DEPTH, SUMS>(own, activate, g, group, tile);
        }
        if (!of_angles) continue;
        __syncthreads();
        if (joins) add_up_members(own, g.members, tile, tiles, sharers);
        __syncthreads();
    }
    return dealt;
}

template <int DEPTH>
KERNEL_INLINE uint32_t run_pass(const instruction &own, uint32_t dealt) {
    const bool sums = own.slots[SLOT_WEIGHTS].pitch;
    if (own.action == DO_PASS)
        return sums ? pass_up<DEPTH, true>(own, dealt) : pass_up<DEPTH, false>(own, dealt);
    return sums ? pass_back<DEPTH, true>(own, dealt) : pass_back<DEPTH, false>(own, dealt);
}
#endif

#endif
