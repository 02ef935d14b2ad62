/* Passes on edges. A team of warps takes a centre, which is the group, and goes through its tiles.
 */
#ifndef ENVMAT_CUDA_PROGRAM_EDGE_PASSES_CUH
#define ENVMAT_CUDA_PROGRAM_EDGE_PASSES_CUH

#include "cuda/program/pass_tile.cuh"

struct centre_edges {
    const graph_edge *edges;
    int32_t number, first, count, arms, first_arm, first_atom;

    __device__ __forceinline__ centre_edges(const pass_args &args, int32_t number)
        : number(number) {
        const graph_node &node = args.nodes[number];
        edges = args.edges + node.first_edge;
        first = (int32_t)(node.first_edge - args.nodes->first_edge);
        count = node.edges;
        arms = node.arms;
        first_arm = (int32_t)(node.first_arm - args.nodes->first_arm);
        first_atom = (int32_t)(node.first_atom - args.first_atom);
    }

    /* The rows of the tile after this one. */
    __device__ __forceinline__ void fetch(const slot &s, int32_t tile) const {
        fetch_rows(s, first + (tile + 1) * PATCH, min(count - (tile + 1) * PATCH, PATCH));
    }
};

/* Calls `work` with each tile and with a row for its sums, which then go to the centre's row of
 * `to` in the order of the tiles. */
template <bool BACK, typename Work>
KERNEL_INLINE void for_each_tile(const pass_args &args, const pass_constants<BACK> &c,
                                 const centre_edges &e, const slot &to, int32_t width, Work work) {
    const int32_t warp = uniform((int32_t)threadIdx.x / WARP),
                  tiles = (e.count + PATCH - 1) / PATCH;
    const int32_t members = args.team, member = warp % members;
    number *sums = c.template rest<number>(args.own) + (warp - member) * width;
    const auto meet = [&] {
        if (members > 1)
            asm volatile("bar.sync %0, %1;" ::"r"(1 + warp / members), "r"(members * WARP)
                         : "memory");
        __syncwarp();
    };
    const int32_t start = to.pitch ? member * WARP + lane_index() : width;
    for (int32_t k = start; k < width && !to.adds; k += members * WARP)
        row_of(to, e.number)[k] = 0;
    ROLLED
    for (int32_t first = 0; first < tiles; first += members) {
        if (first + member < tiles) work(first + member, sums + member * width);
        meet();
        ROLLED
        for (int32_t n = 0; n < min(tiles - first, members); ++n)
            ROLLED
        for (int32_t k = start; k < width; k += members * WARP)
            add_unawaited(row_of(to, e.number) + k, sums[n * width + k]);
        meet();
    }
}

KERNEL_INLINE void keep_column_sums(number *sums, int32_t n, const quartet &own, float scale = 1) {
    const number sum = scale * sum_of_column(own);
    if (has_column()) sums[summed_column(n)] = sum;
}

/* It has the terms of the next patch under way. Mixed patches come first. */
struct edge_tile {
    int32_t rows[2], sources[2];
    bool inside[2];
    const number *group_term, *member_terms[2];
    quartet of_group;
    patch of_members;

    __device__ __forceinline__ edge_tile(const instruction &own, const centre_edges &e,
                                         int32_t tile)
        : group_term(row_of(own.slots[SLOT_GROUP], e.number) + column_in_patch()) {
        for (int r = 0; r < 2; ++r) {
            const int32_t member = min(row_in_tile(tile, r), e.count - 1);
            inside[r] = row_in_tile(tile, r) < e.count;
            rows[r] = e.first + member;
            sources[r] = e.first_atom + e.edges[member].source;
            member_terms[r] = row_of(own.slots[SLOT_MEMBER], sources[r]) + column_in_patch();
        }
        if ((tile + 1) * PATCH + lane_index() < e.count && lane_index() < PATCH)
            prefetch(&e.edges[(tile + 1) * PATCH + lane_index()].source);
        e.fetch(own.slots[SLOT_X], tile);
        if (own.count) e.fetch(own.slots[SLOT_WEIGHTS], tile);
        request(own, own.count / PATCH);
    }

    __device__ __forceinline__ void request(const instruction &own, int32_t n) {
        const int32_t place = n * PATCH < own.width ? n * PATCH : 0;
        of_group = quartet_at(group_term, place);
        for (int r = 0; r < 2; ++r)
            of_members.row[r] = quartet_at(member_terms[r], place);
    }

    template <int DEPTH, bool BACK>
    __device__ __forceinline__ patch make(const pass_args &args, const pass_constants<BACK> &c,
                                          const tile_input<DEPTH> &input, int32_t n, patch &y) {
        const quartet group = of_group;
        y = of_members;
        request(args.own, n + 1);
        return input.make(c, args.silut, n, group, y);
    }
};

/* Adds the third term of a mix to patch n. */
KERNEL_INLINE void add_third(const instruction &own, const pass_constants<false> &c,
                             const centre_edges &e, const edge_tile &t, int n, patch &mix) {
    const slot &third = own.slots[SLOT_THIRD];
    const bool on_arms = third.reading == READ_ON_ARMS;
    for (int r = 0; r < 2 && third.pitch; ++r) {
        quartet term = c.mix(OFF_ARMS, n);
        if (!on_arms || t.rows[r] - e.first < e.arms)
            term = passing_quartet(row_of(third, t.rows[r] + (on_arms ? e.first_arm - e.first : 0)),
                                   column_in_patch(n));
        add_product(mix.row[r], term, c.mix(OF_THIRD, n));
    }
}

template <typename Shape>
KERNEL_INLINE void take_edges_up(const pass_args &args, const pass_constants<false> &c,
                                 int32_t task) {
    constexpr int DEPTH = Shape::MOST_DEPTH;
    const instruction &own = args.own;
    const Shape shape(own);
    const centre_edges e(args, task);
    const slot &third = own.slots[SLOT_THIRD];
    ROLLED
    for (int32_t k = 0; k < e.arms && third.reading == READ_ON_ARMS; k += PATCH)
        fetch_rows(third, e.first_arm + k, min(e.arms - k, PATCH));
    for_each_tile(args, c, e, own.slots[SLOT_SUMS], own.count, [&](int32_t tile, number *sums) {
        edge_tile t(own, e, tile);
        patch x[DEPTH], y;
        load_tile(x, own.slots[SLOT_X], t.rows, shape.depth);
        const duo weights = weights_in(own, t.rows, t.inside);
        const tile_input<DEPTH> input(x, own.matrix_scale);
        UNROLLED
        for (int n = 0; n < DEPTH; ++n) {
            if (n >= shape.mixes) continue;
            for (quartet &row : x[n].row)
                row = row * c.mix(OF_X, n);
            add_third(own, c, e, t, n, x[n]);
        }
        UNROLLED
        for (int n = 0; n < DEPTH; ++n) {
            if (n >= shape.mixes) continue;
            t.make(args, c, input, shape.sums + n, y);
            for (int r = 0; r < 2; ++r) {
                add_product(x[n].row[r], y.row[r], c.mix(OF_Y, n));
                if (t.inside[r])
                    store_quartet(row_of(own.slots[SLOT_OUT], t.rows[r]), column_in_patch(n),
                                  x[n].row[r]);
            }
        }
        ROLLED
        for (int32_t n = 0; n < shape.sums; ++n) {
            t.make(args, c, input, n, y);
            quartet sum = {};
            for (int r = 0; r < 2; ++r)
                add_multiple(sum, weights[r], y.row[r]);
            keep_column_sums(sums, n, sum);
        }
    });
}

template <typename Shape>
KERNEL_INLINE void take_edges_back(const pass_args &args, const pass_constants<true> &c,
                                   int32_t task) {
    constexpr int DEPTH = Shape::MOST_DEPTH;
    const instruction &own = args.own;
    const Shape shape(own);
    const centre_edges e(args, task);
    const slot &by_group = own.slots[SLOT_BY_GROUP], &by_member = own.slots[SLOT_BY_MEMBER];
    const number *by_sums = row_of(own.slots[SLOT_SUMS], task);
    float largest = 0;
    ROLLED
    for (int32_t k = 4 * lane_index(); k < own.count; k += 4 * WARP)
        largest = fmaxf(largest_in(quartet_at(by_sums, k)), largest);
    largest = largest_in_warp(largest);
    for_each_tile(args, c, e, by_group, own.width, [&](int32_t tile, number *sums) {
        edge_tile t(own, e, tile);
        if (shape.mixes) e.fetch(own.slots[SLOT_BY_OUT], tile);
        patch x[DEPTH], by_out[DEPTH], y;
        quartet next = shape.sums ? quartet_at(by_sums, column_in_patch()) : quartet{};
        load_tile(x, own.slots[SLOT_X], t.rows, shape.depth);
        load_tile(by_out, own.slots[SLOT_BY_OUT], t.rows, shape.mixes);
        duo weights = weights_in(own, t.rows, t.inside), products = {};
        const tile_input<DEPTH> input(x, own.matrix_scale);
        const float heaviest = fmaxf(fabsf(weights[0]), fabsf(weights[1]));
        tile_return<DEPTH> back(
            largest_in_warp(fmaxf(heaviest * largest, bound_of_mix(c, by_out))));
        const duo kept = {{t.inside[0] ? back.inverse : 0, t.inside[1] ? back.inverse : 0}};
        weights = {{weights[0] * back.inverse, weights[1] * back.inverse}};
        number *by_members[2];
        for (int r = 0; r < 2; ++r)
            by_members[r] =
                row_of(by_member, by_member.reading == READ_NEIGHBOR ? t.sources[r] : t.rows[r]);
        const auto take = [&](int32_t n, const patch &by) {
            keep_column_sums(sums, n, both_rows(by), back.scale);
            for (int r = 0; r < 2; ++r) {
                quartet share = by.row[r];
                for (number &value : share.at)
                    value *= back.scale;
                if (t.inside[r] && by_member.pitch)
                    deposit_for(by_member, by_members[r], column_in_patch(n), share);
            }
            back.add(c, n, by);
        };
        UNROLLED
        for (int n = 0; n < DEPTH; ++n) {
            if (n >= shape.mixes) continue;
            patch by = t.make(args, c, input, shape.sums + n, y);
            take_mix_back(by, by_out[n], c.mix(OF_Y, n), kept);
            take(shape.sums + n, by);
        }
        ROLLED
        for (int32_t n = 0; n < shape.sums; ++n) {
            const quartet by_sum = next;
            if (n + 1 < shape.sums) next = quartet_at(by_sums, column_in_patch(n + 1));
            patch by = t.make(args, c, input, n, y);
            take_sum_back(by, y, by_sum, weights, products);
            take(n, by);
        }
        if (shape.sums) leave_products(own, products, t.rows, t.inside);
        back.store(own, c, by_out, t.rows, t.inside);
    });
}

template <bool BACK>
constexpr int EDGE_WARPS = BACK ? 8 : 16;

template <typename Shape, bool BACK>
static __global__ void __launch_bounds__(EDGE_WARPS<BACK> *WARP, 1)
    pass_edges(const __grid_constant__ pass_args args) {
    const pass_constants<BACK> c(args.own, Shape(args.own).depth);
    for_each_task(args, [&](int32_t task) {
        if constexpr (BACK)
            take_edges_back<Shape>(args, c, task);
        else
            take_edges_up<Shape>(args, c, task);
    });
}

#endif
