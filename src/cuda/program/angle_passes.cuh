/* Passes on angles. A group is a first arm, and its members are the second arms. */
#ifndef ENVMAT_CUDA_PROGRAM_ANGLE_PASSES_CUH
#define ENVMAT_CUDA_PROGRAM_ANGLE_PASSES_CUH

#include "cuda/program/pass_tile.cuh"

/* On the way up, a warp takes so many first arms, of any centres. Its tiles have as many angles of
 * each, so the sums stay in their lanes until the end. */
constexpr int FIRST_ARMS = 4, SECOND_ARMS = PATCH / FIRST_ARMS;

template <typename Shape>
KERNEL_INLINE void take_arms_up(const pass_args &args, const pass_constants<false> &c,
                                int32_t task) {
    constexpr int DEPTH = Shape::MOST_DEPTH, SUMS = Shape::MOST_SUMS,
                  ALL = SUMS + Shape::MOST_MIXES;
    constexpr int TERMS_AHEAD = DEPTH > 2 ? 4 : 6; /* patches */
    const instruction &own = args.own;
    const Shape shape(own);
    const int32_t wanted = task * FIRST_ARMS + lane_index() / 8, odd = lane_index() / 4 % 2;
    const int32_t arm = min(wanted, args.arms - 1);
    const graph_node &node = args.nodes[args.centres[arm]];
    const int32_t arms = node.arms, first_arm = (int32_t)(node.first_arm - args.nodes->first_arm);
    const int32_t first =
        (int32_t)(node.first_angle - args.nodes->first_angle) + (arm - first_arm) * arms;
    quartet of_group[ALL], sums[MAX(SUMS, 1)] = {};
    for (int n = 0; n < ALL; ++n)
        if (shape.makes(n))
            of_group[n] =
                quartet_at(row_of(own.slots[SLOT_GROUP], arm), column_in_patch(shape.place_of(n)));
    ROLLED
    for (int32_t k = 0, most = warp_max(arms); k < most; k += SECOND_ARMS) {
        const int32_t soon = min(k + SECOND_ARMS + lane_index() % SECOND_ARMS, arms - 1);
        if (2 * odd < shape.depth)
            prefetch(row_of(own.slots[SLOT_X], first + soon) + 2 * odd * PATCH);
        if (own.count && odd) prefetch(row_of(own.slots[SLOT_WEIGHTS], first + soon));
        for (int n = odd; 2 * n < ALL; n += 2)
            if (2 * n * PATCH < own.width)
                prefetch(row_of(own.slots[SLOT_MEMBER], first_arm + soon) + 2 * n * PATCH);
        int32_t rows[2];
        bool inside[2];
        const number *of_members[2];
        for (int r = 0; r < 2; ++r) {
            const int32_t member = min(k + 2 * r + odd, arms - 1);
            inside[r] = wanted == arm && k + 2 * r + odd < arms;
            rows[r] = first + member;
            of_members[r] = row_of(own.slots[SLOT_MEMBER], first_arm + member) + column_in_patch();
        }
        patch x[DEPTH], terms[ALL];
        const auto load_terms = [&](int last) {
            for (int n = last; n > last - TERMS_AHEAD && n >= 0; --n)
                for (int r = 0; r < 2 && shape.makes(n); ++r)
                    terms[n].row[r] = quartet_at(of_members[r], shape.place_of(n) * PATCH);
        };
        load_tile(x, own.slots[SLOT_X], rows, shape.depth);
        load_terms(ALL - 1);
        const duo weights = weights_in(own, rows, inside);
        const tile_input<DEPTH> input(x, own.matrix_scale);
        UNROLLED
        for (int n = ALL - 1; n >= 0; --n) {
            if (n < ALL - 1 && (ALL - 1 - n) % TERMS_AHEAD == 0) load_terms(n);
            if (!shape.makes(n)) continue;
            patch &y = terms[n];
            input.make(c, args.silut, shape.place_of(n), of_group[n], y);
            for (int r = 0; r < 2; ++r) {
                if (n < SUMS) {
                    add_multiple(sums[n], weights[r], y.row[r]);
                    continue;
                }
                quartet mix = x[n - SUMS].row[r] * c.mix(OF_X, n - SUMS);
                add_product(mix, y.row[r], c.mix(OF_Y, n - SUMS));
                if (inside[r])
                    store_quartet(row_of(own.slots[SLOT_OUT], rows[r]), column_in_patch(n - SUMS),
                                  mix);
            }
        }
    }
    for (int n = 0; n < SUMS; ++n) {
        for (number &sum : sums[n].at)
            sum += __shfl_xor_sync(ALL_LANES, sum, 4);
        if (n < shape.sums && wanted == arm && odd)
            store_quartet(row_of(own.slots[SLOT_SUMS], arm), column_in_patch(n), sums[n]);
    }
}

template <typename Shape>
constexpr int ANGLE_WARPS_UP = Shape::MOST_DEPTH > 2 ? 8 : 12;

template <typename Shape>
static __global__ void __launch_bounds__(ANGLE_WARPS_UP<Shape> *WARP, 1)
    pass_angles_up(const __grid_constant__ pass_args args) {
    const pass_constants<false> c(args.own, Shape(args.own).depth);
    for_each_task(args, [&](int32_t task) { take_arms_up<Shape>(args, c, task); });
}

template <typename Shape>
constexpr int ANGLE_WARPS_BACK = Shape::MOST_DEPTH > 2 ? 8 : 12;

/* What a warp keeps in shared memory on the way back. */
template <typename Shape>
struct angle_terms {
    static constexpr int ALL = Shape::MOST_SUMS + Shape::MOST_MIXES;
    word of_members[ALL][WEIGHT_WORDS];
    quartet of_group[WARP], by_sums[WARP];
};

/* On the way back, a warp keeps a tile of second arms and goes through half of the first ones. */
template <typename Shape>
KERNEL_INLINE void take_members_back(const pass_args &args, const pass_constants<true> &c,
                                     angle_terms<Shape> &terms, const graph_node &node,
                                     int32_t tile, bool half) {
    constexpr int DEPTH = Shape::MOST_DEPTH, SUMS = Shape::MOST_SUMS,
                  ALL = SUMS + Shape::MOST_MIXES;
    constexpr int AHEAD = 2; /* first arms */
    const instruction &own = args.own;
    const Shape shape(own);
    const slot &by_group = own.slots[SLOT_BY_GROUP], &by_member = own.slots[SLOT_BY_MEMBER];
    const int32_t arms = node.arms, first_arm = (int32_t)(node.first_arm - args.nodes->first_arm);
    const int32_t members[2] = {min(row_in_tile(tile, 0), arms - 1),
                                min(row_in_tile(tile, 1), arms - 1)};
    const bool inside[2] = {row_in_tile(tile, 0) < arms, row_in_tile(tile, 1) < arms};
    const int32_t start = half ? (arms + 1) / 2 : 0, end = half ? arms : (arms + 1) / 2;
    int32_t first = (int32_t)(node.first_angle - args.nodes->first_angle) + start * arms;
    for (int n = 0; n < ALL; ++n) {
        patch found;
        for (int r = 0; r < 2 && shape.makes(n); ++r)
            found.row[r] = passing_quartet(row_of(own.slots[SLOT_MEMBER], first_arm + members[r]),
                                           column_in_patch(shape.place_of(n)));
        if (shape.makes(n)) store_patch(terms.of_members[n], lane_index(), found);
    }
    patch by_members[ALL] = {};
    ROLLED
    for (int32_t j = start; j < end; ++j, first += arms) {
        if (j + AHEAD < end) {
            const int32_t soon = first + AHEAD * arms + tile * PATCH;
            const int32_t count = min(arms - tile * PATCH, PATCH);
            fetch_rows(own.slots[SLOT_X], soon, count);
            if (shape.mixes) fetch_rows(own.slots[SLOT_BY_OUT], soon, count);
            if (shape.sums) fetch_rows(own.slots[SLOT_WEIGHTS], soon, count);
            fetch_rows(own.slots[SLOT_GROUP], first_arm + j + AHEAD, 1);
            if (shape.sums) fetch_rows(own.slots[SLOT_SUMS], first_arm + j + AHEAD, 1);
        }
        const int32_t rows[2] = {first + members[0], first + members[1]};
        patch x[DEPTH], by_out[DEPTH];
        load_tile(x, own.slots[SLOT_X], rows, shape.depth);
        load_tile(by_out, own.slots[SLOT_BY_OUT], rows, shape.mixes);
        duo weights = weights_in(own, rows, inside), products = {};
        quartet of_group = {}, by_sums = {};
        if (lane_index() < 4 * (shape.sums + shape.mixes))
            of_group =
                passing_quartet(row_of(own.slots[SLOT_GROUP], first_arm + j), 4 * lane_index());
        if (lane_index() < 4 * shape.sums)
            by_sums =
                passing_quartet(row_of(own.slots[SLOT_SUMS], first_arm + j), 4 * lane_index());
        __syncwarp();
        terms.of_group[lane_index()] = of_group;
        terms.by_sums[lane_index()] = by_sums;
        __syncwarp();
        const tile_input<DEPTH> input(x, own.matrix_scale);
        const float heaviest = fmaxf(fabsf(weights[0]), fabsf(weights[1]));
        tile_return<DEPTH> back(largest_in_warp(
            fmaxf(heaviest * largest_in_warp(largest_in(by_sums)), bound_of_mix(c, by_out))));
        const duo kept = {{inside[0] ? back.inverse : 0, inside[1] ? back.inverse : 0}};
        weights = {{weights[0] * back.inverse, weights[1] * back.inverse}};
        number by_first[ALL];
        UNROLLED
        for (int n = 0; n < ALL; ++n) {
            if (!shape.makes(n)) continue;
            const int32_t at = column_in_patch(shape.place_of(n)) / 4;
            patch y = load_patch(terms.of_members[n], lane_index());
            patch by = input.make(c, args.silut, shape.place_of(n), terms.of_group[at], y);
            if (n < SUMS)
                take_sum_back(by, y, terms.by_sums[at], weights, products);
            else
                take_mix_back(by, by_out[n - SUMS], c.mix(OF_Y, n - SUMS), kept);
            by_first[n] = back.scale * sum_of_column(both_rows(by));
            for (int r = 0; r < 2; ++r)
                add_multiple(by_members[n].row[r], back.scale, by.row[r]);
            back.add(c, shape.place_of(n), by);
        }
        for (int n = 0; n < ALL && by_group.pitch && has_column(); ++n)
            if (shape.makes(n))
                add_unawaited(row_of(by_group, first_arm + j) + summed_column(shape.place_of(n)),
                              by_first[n]);
        if (shape.sums) leave_products(own, products, rows, inside);
        back.store(own, c, by_out, rows, inside);
    }
    for (int n = 0; n < ALL; ++n)
        for (int r = 0; r < 2; ++r)
            if (shape.makes(n) && inside[r] && by_member.pitch)
                add_unawaited(row_of(by_member, first_arm + members[r]) +
                                  column_in_patch(shape.place_of(n)),
                              by_members[n].row[r]);
}

/* A centre's tasks: two tiles, times two halves. They add to gradients that start from zeros, and
 * the order of two numbers does not matter. With more tiles than that, a task takes them all. */
constexpr int ANGLE_TASKS = 4;

template <typename Shape>
static __global__ void __launch_bounds__(ANGLE_WARPS_BACK<Shape> *WARP, 1)
    pass_angles_back(const __grid_constant__ pass_args args) {
    static_assert(4 * sizeof(angle_terms<Shape>) < ANGLE_PASS_BYTES);
    const pass_constants<true> c(args.own, Shape(args.own).depth);
    angle_terms<Shape> &terms = c.template rest<angle_terms<Shape>>(args.own)[threadIdx.x / WARP];
    for_each_task(args, [&](int32_t task) {
        const graph_node &node = args.nodes[task / ANGLE_TASKS];
        const int32_t tiles = (node.arms + PATCH - 1) / PATCH;
        const int32_t end = tiles == 2 ? task % 2 + 1 : task % 2 ? 0 : tiles;
        ROLLED
        for (int32_t tile = task % 2; tile < end; ++tile)
            take_members_back(args, c, terms, node, tile, task & 2);
    });
}

#endif
