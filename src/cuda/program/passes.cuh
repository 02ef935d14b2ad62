/* A pass is a layer on a centre's edges or angles, and the step that reads it:
 *
 *     y = silut(x matrix + its group's term + its member's term)
 *
 * and then either each group's weighted sum of y, or a mix of x, y and perhaps a third. A warp
 * keeps a tile of x in registers, and y never reaches memory: the way back makes it again.
 *
 * Sums over a group leave a row for each tile, which DO_SPREAD adds up. Mixed mode only. */
#ifndef ENVMAT_CUDA_PROGRAM_PASSES_CUH
#define ENVMAT_CUDA_PROGRAM_PASSES_CUH

#include "cuda/program/span.cuh"

#if EVM_NUMBER_BITS == 32
/* What a pass is compiled for. An x of odd depth repeats its last patch, which meets only zeros. */
template <int PATCHES, bool ON_ANGLES, bool WITH_SUM, bool BACK>
struct pass_form {
    static constexpr int DEPTH = PATCHES;
    static constexpr bool ANGLES = ON_ANGLES, SUMS = WITH_SUM;
    static constexpr bool IN_BACK = BACK; /* its launch goes back */

    static __device__ int32_t column_of(const slot &s, int k) {
        return column_in_patch() + (k + 1 < DEPTH ? k * PATCH : s.pitch - PATCH);
    }
};

KERNEL_INLINE void add_half_products(float4 (&sums)[2], const word &a, const word &b) {
    add_half_product(sums[0], a, b.x, b.y);
    add_half_product(sums[1], a, b.z, b.w);
}

/* It goes through the patches of y, and its pointers with it. */
template <typename Form>
struct pass_tile {
    operand x[Form::DEPTH];
    float2 scale;
    int32_t rows[2];
    bool inside[2];
    duo weights; /* of the sum, or 1; and 0 for a row that is not inside */
    const word *matrix;
    const number *group_term, *member_terms[2];

    __device__ __forceinline__ pass_tile(const instruction &own, int32_t members, int32_t group,
                                         int32_t tile)
        : matrix(in_global((const word *)own.matrix) + lane_index()),
          group_term(row_of(own.slots[SLOT_GROUP], group) + column_in_patch()) {
        patch values[Form::DEPTH];
        for (int r = 0; r < 2; ++r) {
            const int32_t member = min(row_in_tile(tile, r), members - 1);
            inside[r] = row_in_tile(tile, r) < members;
            rows[r] = group * members + member;
            const number *from = row_of(own.slots[SLOT_X], rows[r]);
            for (int k = 0; k < Form::DEPTH; ++k)
                values[k].row[r] = quartet_at(from, Form::column_of(own.slots[SLOT_X], k));
            const int32_t source =
                Form::ANGLES ? member : in_global(span_in_hand().edges)[member].source;
            member_terms[r] = row_of(own.slots[SLOT_MEMBER], source) + column_in_patch();
            if (!Form::ANGLES) fetch_soon<4>(member_terms[r] - column_in_patch(), own.width);
            const number weight =
                Form::SUMS ? (number)own.scale * *row_of(own.slots[SLOT_WEIGHTS], rows[r]) : 1;
            weights[r] = inside[r] ? weight : 0;
        }
        float largest[2] = {};
        for (int k = 0; k < 2 * Form::DEPTH; ++k)
            largest[k % 2] = fmaxf(largest_in(values[k / 2].row[k % 2]), largest[k % 2]);
        scale = row_scales(largest[0], largest[1]);
        for (int k = 0; k < Form::DEPTH; ++k)
            x[k] = to_operand(values[k], scale);
        scale = {scale.x * own.matrix_scale, scale.y * own.matrix_scale};
    }

    __device__ __forceinline__ patch argument() const {
        const quartet of_group = quartet_at(group_term, 0);
        patch sum = {{quartet_at(member_terms[0], 0), quartet_at(member_terms[1], 0)}};
        float4 parts[2] = {};
        for (int k = 0; k < Form::DEPTH; ++k) {
            const struct weights w = load_weights(matrix + k * WEIGHT_WORDS, 0);
            add_half_products(parts, x[k].low, w.words[0]);
            add_half_products(parts, x[k].high, w.words[1]);
            add_half_products(parts, x[k].high, w.words[0]);
        }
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

    __device__ __forceinline__ void advance() {
        matrix += 2 * Form::DEPTH * WEIGHT_WORDS;
        group_term += PATCH;
        for (const number *&term : member_terms)
            term += PATCH;
    }
};

template <typename Form>
KERNEL_INLINE void sum_tile(const instruction &own, pass_tile<Form> &t, number threshold,
                            number *sums) {
    ROLLED
    for (int32_t left = own.width; left; left -= PATCH, sums += PATCH, t.advance()) {
        patch y = t.argument();
        activate_silut(y, threshold);
        quartet sum = {};
        for (int r = 0; r < 2; ++r)
            add_multiple(sum, t.weights[r], y.row[r]);
        store_column_sums(sums, sum);
    }
}

template <typename Form>
KERNEL_INLINE void mix_tile(const instruction &own, pass_tile<Form> &t, number threshold) {
    const slot &x = own.slots[SLOT_X], &third = own.slots[SLOT_THIRD];
    UNROLLED
    for (int n = 0; n < Form::DEPTH; ++n, t.advance()) {
        if (n + 1 == Form::DEPTH && n * PATCH == own.width) break;
        const int32_t column = column_in_patch(n);
        patch mix;
        for (int r = 0; r < 2; ++r)
            mix.row[r] = quartet_at(row_of(x, t.rows[r]), column) * quartet_at(x.factors, column);
        for (int r = 0; r < 2 && third.pitch; ++r)
            add_product(mix.row[r], quartet_at(row_of(third, t.rows[r]), column),
                        quartet_at(third.factors, column));
        const quartet factors = quartet_at(own.numbers, column);
        patch y = t.argument();
        activate_silut(y, threshold);
        for (int r = 0; r < 2; ++r) {
            add_product(mix.row[r], y.row[r], factors);
            if (t.inside[r])
                store_quartet(row_of(own.slots[SLOT_OUT], t.rows[r]), column, mix.row[r]);
        }
    }
}

/* A warp keeps one tile of members at a time, and goes through some of the groups. */
struct tile_turns {
    row_groups g;
    int32_t warp, tiles, sharers; /* the last two at a time, and of each of those */

    __device__ __forceinline__ tile_turns(domain over, uint32_t &dealt)
        : g(over), warp(first_task(dealt, over == DOMAIN_ANGLES ? 0 : g.tiles)),
          tiles(max(min(g.tiles, PROGRAM_WARPS), 1)), sharers(PROGRAM_WARPS / tiles) {}

    __device__ bool joins(int32_t tile) const { return tile < g.tiles && warp < tiles * sharers; }

    /* All that a tile reads, but for the members' terms and the matrix. */
    template <typename Form>
    __device__ __forceinline__ void fetch(const instruction &own, int32_t group, int32_t tile,
                                          bool back) const {
        if (group >= g.groups) return;
        const int32_t row = group * g.members + tile * PATCH;
        const int32_t rows = min(g.members - tile * PATCH, PATCH);
        const auto fetch_rows = [&](int which) {
            fetch_soon(row_of(own.slots[which], row), rows * own.slots[which].pitch);
        };
        if (Form::ANGLES) fetch_rows(SLOT_X);
        fetch_soon(row_of(own.slots[SLOT_GROUP], group), own.width);
        if (Form::SUMS && Form::ANGLES) fetch_rows(SLOT_WEIGHTS);
        if (Form::SUMS && back) fetch_soon(row_of(own.slots[SLOT_BY_OUT], group), own.width);
        if (!Form::SUMS) fetch_rows(back ? SLOT_BY_OUT : SLOT_THIRD);
        if (back && own.slots[SLOT_OUT].adds) fetch_rows(SLOT_OUT);
    }
};

template <typename Form>
KERNEL_INLINE void pass_up(const instruction &own, const tile_turns &turns) {
    const row_groups &g = turns.g;
    const number threshold = threshold_of(own);
    ROLLED
    for (int32_t tile = turns.warp % turns.tiles; turns.joins(tile); tile += turns.tiles) {
        ROLLED
        for (int32_t group = turns.warp / turns.tiles; group < g.groups; group += turns.sharers) {
            turns.fetch<Form>(own, Form::ANGLES ? group + turns.sharers : 0, tile, false);
            pass_tile<Form> t(own, g.members, Form::ANGLES ? group : 0, tile);
            if (Form::SUMS)
                sum_tile(own, t, threshold, row_of(own.slots[SLOT_OUT], group * g.tiles + tile));
            else
                mix_tile(own, t, threshold);
        }
    }
}

/* Where each warp adds up the gradients of its second arms' terms. */
KERNEL_INLINE word *member_sums(int32_t warp) {
    __shared__ word sums[PROGRAM_WARPS][WIDEST_PASS * WEIGHT_WORDS];
    return sums[warp] + lane_index();
}

/* Adds what the mix passes on, and stores the gradient of x. */
template <typename Form>
KERNEL_INLINE void leave_tile(const instruction &own, const pass_tile<Form> &t,
                              const patch (&by_x)[Form::DEPTH]) {
    const slot &out = own.slots[SLOT_OUT];
    for (int r = 0; r < 2; ++r) {
        number *to = row_of(out, t.rows[r]);
        quartet sums[Form::DEPTH];
        for (int k = 0; k < Form::DEPTH; ++k) {
            const int32_t column = Form::column_of(out, k);
            sums[k] = out.adds && t.inside[r] ? quartet_at(to, column) : quartet{};
            add_multiple(sums[k], own.matrix_scale, by_x[k].row[r]);
            if (!Form::SUMS)
                add_product(sums[k], quartet_at(row_of(own.slots[SLOT_BY_OUT], t.rows[r]), column),
                            quartet_at(own.slots[SLOT_X].factors, column));
        }
        for (int k = 0; k < Form::DEPTH; ++k)
            if (t.inside[r] && (k + 1 < Form::DEPTH || k * PATCH < out.pitch))
                store_quartet(to, column_in_patch(k), sums[k]);
    }
}

template <typename Form>
KERNEL_INLINE void take_tile_back(const instruction &own, const tile_turns &turns, number threshold,
                                  int32_t group, int32_t tile) {
    const slot &by_member = own.slots[SLOT_BY_MEMBER], &by_weights = own.slots[SLOT_BY_WEIGHTS];
    pass_tile<Form> t(own, turns.g.members, group, tile);
    const number *by_out[2];
    for (int r = 0; r < 2; ++r)
        by_out[r] = row_of(own.slots[SLOT_BY_OUT], Form::SUMS ? group : t.rows[r]);
    number *by_group = row_of(own.slots[SLOT_BY_GROUP], group * turns.g.tiles + tile);
    word *kept = member_sums(turns.warp);
    const bool of_group = own.slots[SLOT_BY_GROUP].pitch;
    const int32_t width = own.width;
    duo products = {};
    patch by_x[Form::DEPTH] = {};
    ROLLED
    for (int32_t first = 0; first < width; first += PATCH, kept += WEIGHT_WORDS, t.advance()) {
        const int32_t column = first + column_in_patch();
        patch by_y;
        for (int r = 0; r < 2; ++r) {
            by_y.row[r] = quartet_at(by_out[r], column);
            if (!Form::SUMS) by_y.row[r] = by_y.row[r] * quartet_at(own.numbers, column);
        }
        patch y = t.argument(), by = activate_silut(y, threshold);
        for (int k = 0; k < 8; ++k) {
            products[k / 4] = fmaf(by_y.row[k / 4][k % 4], y.row[k / 4][k % 4], products[k / 4]);
            by.row[k / 4][k % 4] *= t.weights[k / 4] * by_y.row[k / 4][k % 4];
        }
        quartet both = by.row[0];
        both += by.row[1];
        store_column_sums(of_group ? by_group + first : nullptr, both);
        if (Form::ANGLES) {
            patch sum = load_patch(kept, 0);
            add_patch(sum, by);
            store_patch(kept, 0, sum);
        }
        for (int r = 0; r < 2 && !Form::ANGLES; ++r)
            if (t.inside[r] && by_member.pitch)
                deposit(row_of(by_member, t.rows[r]), column, by.row[r], by_member.adds);
        const operand a = to_operand(by);
        for (int k = 0; k < Form::DEPTH; ++k)
            add_product(by_x[k], a, load_weights(t.matrix + (Form::DEPTH + k) * WEIGHT_WORDS, 0));
    }
    leave_tile(own, t, by_x);
    if (!Form::SUMS) return;
    const int r = lane_index() % 2;
    const number product = spread_sums(products.at, 4);
    if (lane_index() % 4 < 2 && (r ? t.inside[1] : t.inside[0]) && by_weights.pitch)
        add_unawaited(row_of(by_weights, r ? t.rows[1] : t.rows[0]), (number)own.scale * product);
}

/* The warps of one tile share the patches of its members' sums. */
KERNEL_INLINE void add_up_members(const instruction &own, const tile_turns &turns, int32_t tile) {
    const slot &out = own.slots[SLOT_BY_MEMBER];
    ROLLED
    for (int32_t n = turns.warp / turns.tiles; n * PATCH < own.width && out.pitch;
         n += turns.sharers) {
        patch sum = {};
        ROLLED
        for (int32_t k = 0; k < turns.sharers; ++k)
            add_patch(sum, load_patch(member_sums(turns.warp % turns.tiles + k * turns.tiles),
                                      n * WEIGHT_WORDS));
        for (int r = 0; r < 2; ++r)
            if (row_in_tile(tile, r) < turns.g.members)
                deposit(row_of(out, row_in_tile(tile, r)), column_in_patch(n), sum.row[r],
                        out.adds);
    }
}

template <typename Form>
KERNEL_INLINE void pass_back(const instruction &own, const tile_turns &turns) {
    const row_groups &g = turns.g;
    const number threshold = threshold_of(own);
    ROLLED
    for (int32_t first = 0; first < g.tiles; first += turns.tiles) {
        const int32_t tile = first + turns.warp % turns.tiles;
        for (int32_t n = 0; n < WIDEST_PASS && Form::ANGLES; ++n)
            store_patch(member_sums(turns.warp), n * WEIGHT_WORDS, {});
        ROLLED
        for (int32_t group = turns.warp / turns.tiles; group < g.groups && turns.joins(tile);
             group += turns.sharers) {
            turns.fetch<Form>(own, Form::ANGLES ? group + turns.sharers : 0, tile, true);
            take_tile_back<Form>(own, turns, threshold, Form::ANGLES ? group : 0, tile);
        }
        if (!Form::ANGLES) continue;
        __syncthreads();
        if (turns.joins(tile)) add_up_members(own, turns, tile);
        __syncthreads();
    }
}

template <typename Form>
KERNEL_INLINE void run_pass_as(const instruction &own, const tile_turns &turns) {
    const bool back = Form::IN_BACK && own.action == DO_PASS_BACK;
    const slot &members = own.slots[SLOT_MEMBER];
    if (Form::ANGLES) {
        turns.fetch<Form>(own, turns.warp / turns.tiles, turns.warp % turns.tiles, back);
        fetch_soon<PROGRAM_THREADS>(members.rows.at, turns.g.members * members.pitch);
    }
    constexpr int32_t BLOCK = Form::DEPTH * PATCH * PATCH;
    ROLLED
    for (int32_t n = (int32_t)threadIdx.x / WARP; n * PATCH < own.width; n += PROGRAM_WARPS)
        fetch_soon((const number *)own.matrix + 2 * n * BLOCK, back ? 2 * BLOCK : BLOCK);
    if (back)
        pass_back<Form>(own, turns);
    else if (!Form::IN_BACK || !Form::SUMS) /* sums are kept */
        pass_up<Form>(own, turns);
}

template <int DEPTH, bool ANGLES, bool BACK>
KERNEL_INLINE void run_pass_on(const instruction &own, const tile_turns &turns) {
    own.slots[SLOT_WEIGHTS].pitch ? run_pass_as<pass_form<DEPTH, ANGLES, true, BACK>>(own, turns)
                                  : run_pass_as<pass_form<DEPTH, ANGLES, false, BACK>>(own, turns);
}

template <bool BACK>
KERNEL_INLINE void run_pass(const instruction &own, uint32_t &dealt) {
    constexpr int HALF = WIDEST_PASS / 2;
    const tile_turns turns(own.over, dealt);
    if (own.over == DOMAIN_ANGLES)
        own.depth == HALF ? run_pass_on<HALF, true, BACK>(own, turns)
                          : run_pass_on<WIDEST_PASS, true, BACK>(own, turns);
    else
        own.depth == HALF ? run_pass_on<HALF, false, BACK>(own, turns)
                          : run_pass_on<WIDEST_PASS, false, BACK>(own, turns);
}
#endif

#endif
