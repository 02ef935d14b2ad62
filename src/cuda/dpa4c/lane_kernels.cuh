/* The edges of a narrow model without modes or high degrees, in a large call. A lane takes an edge
 * with all its channels, and eight lanes take a centre.
 *
 * A block has a multiprocessor to itself, and the table in its shared memory. Each row there is
 * eight quartets, repeated if need be. The eight lanes go through them in different orders, and so
 * never meet in a bank. If the table is too large, its first pieces, for close pairs, stay outside.
 */
#ifndef ENVMAT_CUDA_DPA4C_LANE_KERNELS_CUH
#define ENVMAT_CUDA_DPA4C_LANE_KERNELS_CUH

#include "cuda/dpa4c/chunk.cuh"
#include "cuda/dpa4c/measure.cuh"
#include "cuda/edges/energies.cuh"

constexpr int CENTRE_LANES = 8, WARP_CENTRES = WARP / CENTRE_LANES;
constexpr int HELD_TYPES = 2; /* of centres, whose pairs' coefficients are on the chip */

/* A block has as many threads as the registers allow. */
template <int CHANNELS, bool BACK>
struct narrow_shape {
    static constexpr bool COUNTS = !BACK;
    static constexpr int QUADS = CHANNELS / QUAD,
                         THREADS = (CHANNELS <= 16 ? 512 : 384) - (BACK && CHANNELS > 8 ? 128 : 0);
    static constexpr int VECTOR_QUADS = CHANNELS <= 16 ? 1 : 2,
                         ANGULAR_QUADS = 3 * VECTOR_QUADS + 5;
    static __device__ moment_layout layout() { return {CHANNELS, VECTOR_QUADS * QUAD, QUAD, 2, 0}; }
    /* A lane's quad number k has the channels of this one. */
    static __device__ int quad_at(int k) { return k ^ lane_index() % QUADS; }
};

constexpr size_t PIECE_BYTES = sizeof(quartet[PIECE_TERMS][CENTRE_LANES]);

/* These follow the table. */
INLINE size_t pair_bytes(const edge_tables &t) {
    return HELD_TYPES * t.ntypes * sizeof(quartet[FIRST_MODE_ROW][CENTRE_LANES]);
}

KERNEL_INLINE quartet *narrow_memory() {
    extern __shared__ __align__(BLOCK_ALIGNMENT) char memory[];
    return (quartet *)memory;
}

template <typename Shape>
KERNEL_INLINE void repeat_rows(quartet *to, const quartet *from, int rows) {
#pragma unroll 4
    for (int k = (int)threadIdx.x; k < rows * CENTRE_LANES; k += Shape::THREADS)
        to[k] = load_quartet(from + k / CENTRE_LANES * Shape::QUADS + k % Shape::QUADS);
}

/* A centre, as its lanes see it. One that is not `present` stands in for a missing one. */
struct narrow_centre {
    int32_t position, type, rank;
    bool present;
    uint32_t pairs;       /* the first quartet of its type's coefficients */
    uint32_t first_piece; /* on the chip */
    uint32_t cells;
};

/* Each block takes an equal run of positions. The first kernel COUNTS them for the others. */
template <typename Shape, typename Visitor>
KERNEL_INLINE void each_narrow_centre(const edge_tables &t, const dpa4c_chunk &chunk,
                                      uint32_t first_piece, Visitor visit) {
    __shared__ int32_t starts[MOST_MODEL_TYPES + 1];
    const int rows = (t.pieces + 1 - first_piece) * PIECE_TERMS, pairs = rows * CENTRE_LANES,
              pair_rows = t.ntypes * FIRST_MODE_ROW;
    repeat_rows<Shape>(narrow_memory(),
                       (const quartet *)t.channels + first_piece * PIECE_TERMS * Shape::QUADS,
                       rows);
    const uint32_t cells = own_cell(t);
    follow_previous_kernel();
    for (int first = 0, before = 0; first <= t.ntypes && threadIdx.x < WARP; first += WARP) {
        const int type = first + lane_index(),
                  count = type < t.ntypes ? (int)chunk.counts[type] : 0;
        const int end = before + inclusive_sum(count);
        if (type <= t.ntypes) starts[type] = end - count;
        before = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    __syncthreads();
    const int32_t total = uniform(starts[t.ntypes]),
                  each = ((total - 1) / (int32_t)gridDim.x + WARP_CENTRES) & -WARP_CENTRES;
    if (Shape::COUNTS && blockIdx.x == 0 && threadIdx.x == 0) *chunk.total = total;
    ROLLED
    for (int32_t first = (int32_t)blockIdx.x * each, end = min(first + each, total), held = 0;
         first < end;) {
        while (uniform(starts[held + 1]) <= first)
            ++held;
        const int32_t last = min(held + HELD_TYPES, t.ntypes),
                      stop = min(uniform(starts[last]), end);
        __syncthreads();
        repeat_rows<Shape>(narrow_memory() + pairs,
                           (const quartet *)t.pairs + held * pair_rows * Shape::QUADS,
                           (last - held) * pair_rows);
        __syncthreads();
        ROLLED
        for (int32_t base = first + uniform((int32_t)threadIdx.x / WARP) * WARP_CENTRES;
             base < stop; base += Shape::THREADS / CENTRE_LANES) {
            const int32_t wanted = base + lane_index() / CENTRE_LANES,
                          position = min(wanted, stop - 1);
            const int32_t later = position >= starts[held + 1];
            visit(narrow_centre{position, held + later, position - starts[held + later],
                                wanted < stop, (uint32_t)(pairs + later * pair_rows * CENTRE_LANES),
                                first_piece, cells});
        }
        first = stop;
    }
    static_assert(HELD_TYPES == 2);
}

/* An edge with the amplitudes of its first channels. */
template <typename Shape>
struct narrow_edge : measured_edge {
    sloped_quartet first[Shape::VECTOR_QUADS];
};

/* The whole warp goes over its centres' edges. `each_quad` gets a lane's quads in its own order,
 * and `each_edge` follows. Slopes are along t. */
template <typename Shape, typename QuadVisitor, typename EdgeVisitor>
KERNEL_INLINE void each_narrow_edge(const edge_tables &t, const narrow_centre &c, const edge *row,
                                    int32_t count, QuadVisitor each_quad, EdgeVisitor each_edge) {
    const int own_lane = lane_index() % CENTRE_LANES, longest = warp_max(count);
    edge next = {{1}};
    if (own_lane < count) next = stream_edge(row + own_lane);
    ROLLED
    for (int32_t n = own_lane; n - own_lane < longest; n += CENTRE_LANES) {
        narrow_edge<Shape> e = {measure_edge(t, c.cells, c.type, next, n < count)};
        const uint32_t terms = (e.piece - c.first_piece) * PIECE_TERMS * CENTRE_LANES + own_lane;
        const uint32_t pair = c.pairs + next.type() * FIRST_MODE_ROW * CENTRE_LANES + own_lane;
        if (n + CENTRE_LANES < count) next = stream_edge(row + n + CENTRE_LANES);
        const number slope_of_e = e.envelope.slope * reciprocal(e.rate);
        auto read_quads = [&](auto read) {
            UNROLLED
            for (int k = 0; k < Shape::QUADS; ++k) {
                sloped_quartet a = read(k);
                const quartet *rows = narrow_memory() + (pair ^ k);
                const quartet scale = rows[SCALE_ROW * CENTRE_LANES],
                              shift = rows[SHIFT_ROW * CENTRE_LANES];
                sloped_quartet &kept = e.first[k % Shape::VECTOR_QUADS];
                const bool keeps =
                    k < Shape::VECTOR_QUADS || Shape::quad_at(k) < Shape::VECTOR_QUADS;
                for (int i = 0; i < QUAD; ++i) {
                    a.value[i] = fma(a.value[i], scale[i], e.envelope.value * shift[i]);
                    a.slope[i] = fma(a.slope[i], scale[i], slope_of_e * shift[i]);
                    kept.value[i] = keeps ? a.value[i] : kept.value[i];
                    kept.slope[i] = keeps ? a.slope[i] : kept.slope[i];
                }
                each_quad(k, a);
            }
        };
        if (__all_sync(ALL_LANES, e.piece >= c.first_piece))
            read_quads([&](int k) {
                return read_piece<true>(narrow_memory() + (terms ^ k), CENTRE_LANES, e.t);
            });
        else
            read_quads([&](int k) {
                return read_piece((const quartet *)t.channels +
                                      e.piece * PIECE_TERMS * Shape::QUADS + Shape::quad_at(k),
                                  Shape::QUADS, e.t);
            });
        if (Shape::VECTOR_QUADS == 2 && own_lane % 2) {
            const sloped_quartet other = e.first[0];
            e.first[0] = e.first[Shape::VECTOR_QUADS - 1];
            e.first[Shape::VECTOR_QUADS - 1] = other;
        }
        each_edge(e);
    }
}

template <typename Shape>
KERNEL_INLINE void write_narrow_moments(quartet (&scalars)[Shape::QUADS],
                                        const quartet (&angular)[Shape::ANGULAR_QUADS],
                                        const number (&squares)[2], bool present, quartet *to) {
    const int own_lane = lane_index() % CENTRE_LANES;
    const quartet divisors = {{sqrt(lane_sum<CENTRE_LANES>(squares[0]) + (number)DIVISOR_FLOOR),
                               sqrt(lane_sum<CENTRE_LANES>(squares[1]) + (number)DIVISOR_FLOOR)}};
    UNROLLED
    for (int step = CENTRE_LANES / 2; step; step /= 2) {
        UNROLLED
        for (int k = 0; k < QUAD * Shape::QUADS; ++k)
            if (k / QUAD < step)
                scalars[k / QUAD][k % QUAD] += __shfl_xor_sync(
                    ALL_LANES, scalars[(k / QUAD + step) % Shape::QUADS][k % QUAD], step);
    }
    quartet own = {};
    add_multiple(own, reciprocal(divisors[0]), scalars[0]);
    if (present && own_lane < Shape::QUADS) to[own_lane] = own;
    UNROLLED
    for (int first = 0; first < Shape::ANGULAR_QUADS; first += CENTRE_LANES) {
        UNROLLED
        for (int i = 0; i < QUAD; ++i) {
            number values[CENTRE_LANES];
            for (int k = 0; k < CENTRE_LANES; ++k)
                values[k] = first + k < Shape::ANGULAR_QUADS
                                ? angular[(first + k) % Shape::ANGULAR_QUADS][i]
                                : 0;
            own[i] = spread_sums(values, CENTRE_LANES) * reciprocal(divisors[1]);
        }
        if (present && first + own_lane < Shape::ANGULAR_QUADS)
            to[Shape::QUADS + first + own_lane] = own;
    }
    if (present && own_lane == 0) to[Shape::QUADS + Shape::ANGULAR_QUADS] = divisors;
}

template <typename Shape>
static __global__ void __launch_bounds__(Shape::THREADS, 1)
    sum_narrow_edges(const __grid_constant__ edge_tables t,
                     const __grid_constant__ dpa4c_chunk chunk, uint32_t first_piece) {
    each_narrow_centre<Shape>(t, chunk, first_piece, [&](const narrow_centre &own) {
        const placed_centre c = place_centre(chunk, own.type, own.rank);
        if (own.present && lane_index() % CENTRE_LANES == 0) chunk.placed[own.position] = c;
        quartet scalars[Shape::QUADS] = {}, angular[Shape::ANGULAR_QUADS] = {};
        number squares[2] = {};
        each_narrow_edge<Shape>(
            t, own, edges_of(chunk, c.number), c.overflows ? 0 : c.count,
            [&](int k, const sloped_quartet &a) { add_multiple(scalars[k], 1, a.value); },
            [&](const narrow_edge<Shape> &e) {
                const direction d = direction_of(e.u);
                const number square = e.envelope.value * e.envelope.value;
                number Y[MOST_HARMONICS];
                harmonics_up_to(&d, 2, e.envelope.value, Y);
                constexpr int OF_VECTORS = 3 * Shape::VECTOR_QUADS;
                UNROLLED
                for (int k = 0; k < Shape::ANGULAR_QUADS; ++k)
                    add_multiple(angular[k],
                                 Y[k < OF_VECTORS ? k / Shape::VECTOR_QUADS : 3 + k - OF_VECTORS],
                                 e.first[k < OF_VECTORS ? k % Shape::VECTOR_QUADS : 0].value);
                squares[0] += square;
                squares[1] = fma(square, square, squares[1]);
            });
        write_narrow_moments<Shape>(
            scalars, angular, squares, own.present,
            (quartet *)(chunk.moments + (int64_t)own.position * chunk.pitch));
    });
}

/* Each lane gets all the gradients with respect to the centre's sums, the scalars' in its own
 * order. */
template <typename Shape>
KERNEL_INLINE void read_narrow_gradients(const quartet *moments, const quartet *by_moments,
                                         quartet *by_sums) {
    constexpr int COUNT = Shape::QUADS + Shape::ANGULAR_QUADS;
    const quartet divisors = moments[COUNT], by_divisors = by_moments[COUNT];
    number weighted[2] = {};
    UNROLLED
    for (int first = 0; first < COUNT; first += CENTRE_LANES) {
        const int k = first + lane_index() % CENTRE_LANES;
        const number product = inner(moments[min(k, COUNT)], by_moments[min(k, COUNT)]);
        weighted[0] += k < Shape::QUADS ? product : 0;
        weighted[1] += k >= Shape::QUADS && k < COUNT ? product : 0;
    }
    UNROLLED
    for (int k = 0; k < COUNT; ++k) {
        const quartet gradient = by_moments[k < Shape::QUADS ? Shape::quad_at(k) : k];
        for (int i = 0; i < QUAD; ++i)
            by_sums[k][i] = gradient[i] * reciprocal(divisors[k >= Shape::QUADS]);
    }
    for (int k = 0; k < 2; ++k)
        by_sums[COUNT][k] =
            pull_divisor(divisors[k], by_divisors[k], lane_sum<CENTRE_LANES>(weighted[k]));
}

/* In the usual case each lane adds what it has of the totals. */
KERNEL_INLINE void add_narrow_share(const force_sink &sink, int32_t atom, const centre_share &own) {
    if (sink.summation != SUM_FLOATING) {
        double share[SHARE_WIDTH];
        own.write(share);
        return add_own_share<CENTRE_LANES>(sink, atom, share);
    }
    const int lane = sink.lane % CENTRE_LANES;
    double first[QUAD] = {own.force[0], own.force[1], own.force[2], own.virial[0]};
    number rest[CENTRE_LANES];
    memcpy(rest, own.virial + 1, sizeof rest);
    const double totals[] = {spread_sums(first, CENTRE_LANES), spread_sums(rest, CENTRE_LANES)};
    const bool takes_virial = centre_takes_virial(sink);
    if (atom >= 0 && lane < FORCE_WIDTH + takes_virial)
        atomicAdd(&sink.sums[atom].sum.floating[lane], totals[0]);
    if (atom >= 0 && takes_virial) atomicAdd(&sink.sums[atom].sum.floating[QUAD + lane], totals[1]);
}

/* The warps' sink buffers come last in shared memory. */
template <typename Shape>
static __global__ void __launch_bounds__(Shape::THREADS, 1)
    pull_narrow_edges(const __grid_constant__ job job, const __grid_constant__ edge_tables t,
                      const __grid_constant__ dpa4c_chunk chunk,
                      const __grid_constant__ settle_args args, uint32_t first_piece) {
    sink_buffer *buffers =
        (sink_buffer *)((char *)narrow_memory() + (t.pieces + 1 - first_piece) * PIECE_BYTES +
                        pair_bytes(t));
    const force_sink sink = {job, args.sums.atoms, args.summation, buffers[threadIdx.x / WARP],
                             lane_index()};
    each_narrow_centre<Shape>(t, chunk, first_piece, [&](const narrow_centre &own) {
        const placed_centre c = chunk.placed[own.position];
        const bool pulls = own.present && c.sound && c.fitted;
        const int64_t first = (int64_t)own.position * chunk.pitch;
        quartet by_sums[Shape::QUADS + Shape::ANGULAR_QUADS + 1];
        read_narrow_gradients<Shape>((const quartet *)(chunk.moments + first),
                                     (const quartet *)(chunk.by_moments + first), by_sums);
        centre_share on_centre;
        number by_t = 0;
        each_narrow_edge<Shape>(
            t, own, edges_of(chunk, c.number), pulls ? c.count : 0,
            [&](int k, const sloped_quartet &a) {
                by_t = (k ? by_t : 0) + inner(by_sums[k], a.slope);
            },
            [&](const narrow_edge<Shape> &e) {
                const moment_layout at = Shape::layout();
                number amplitudes[WIDEST_VECTORS], slopes[WIDEST_VECTORS], gradient[3];
                for (int k = 0; k < QUAD * Shape::VECTOR_QUADS; ++k) {
                    amplitudes[k] = e.first[k / QUAD].value[k % QUAD];
                    slopes[k] = e.first[k / QUAD].slope[k % QUAD] * e.rate;
                }
                pull_edge(&at, &e, by_sums->at, by_t * e.rate, amplitudes, slopes, 1, gradient);
                for (number &component : gradient)
                    component = e.atom < 0 ? 0 : component;
                on_centre.push(sink, e, gradient);
            });
        add_narrow_share(sink, pulls ? c.atom : -1, on_centre);
    });
}

#endif
