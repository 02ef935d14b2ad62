/* A warp takes a centre's edges in batches of one for each lane. For the amplitudes its lanes
 * regroup: a team reads one edge's piece of the table, four channels to a lane, which takes whole
 * cache lines. The rate at which the first-level cache delivers those is what bounds these kernels.
 */
#ifndef ENVMAT_CUDA_DPA4C_BATCH_CUH
#define ENVMAT_CUDA_DPA4C_BATCH_CUH

#include "cuda/dpa4c/measure.cuh"

/* What the kernels are compiled for. With 0 channels they take any number, and without MODES none.
 */
template <int CHANNELS, bool MODES>
struct edge_shape {
    static constexpr bool HAS_MODES = MODES;
    /* Edges that a team takes in one turn. */
    static constexpr int TURN = !CHANNELS ? 1 : MIN(CHANNELS / QUAD, 4);

    static __host__ __device__ moment_layout of(const moment_layout &any) {
        if (!CHANNELS) return any;
        return {CHANNELS, vector_width(CHANNELS), tensor_width(CHANNELS), any.lmax,
                MODES ? QUAD : 0};
    }
};

/* What a team needs of an edge. Slopes are along t. */
struct alignas(16) staged_edge {
    number t, e, slope_of_e;
    uint32_t code; /* its piece, and below that its type as in an edge's labels */
};

/* A warp's shared memory. Arrays of quartets are [quad][edge], at this pitch. */
struct batch_room {
    staged_edge *edges;
    quartet *modes, *amplitudes; /* on the way back, their slopes follow them */
    quartet *harmonics;          /* on the way up, times the envelope */
    number *by_t;                /* on the way back, through the scalars */
    int pitch;
};

INLINE batch_room carve_batch(carver *from, const moment_layout &at, bool back) {
    batch_room room;
    room.pitch = at.lmax == 2 ? WARP + 4 : WARP + 2; /* which spreads the reads over the banks */
    room.edges = CARVE(from, staged_edge, WARP);
    room.modes = CARVE(from, quartet, (1 + back) * at.modes / QUAD * WARP);
    room.amplitudes = CARVE(from, quartet, (1 + back) * at.vectors / QUAD * room.pitch);
    room.harmonics =
        CARVE(from, quartet, back ? 0 : (count_harmonics(at.lmax) + 3) / QUAD * room.pitch);
    room.by_t = CARVE(from, number, back ? WARP : 0);
    return room;
}

/* A place for each lane, such that equal keys lie together, in the order in which they first occur.
 */
KERNEL_INLINE int place_by_key(uint32_t key) {
    const unsigned peers = __match_any_sync(ALL_LANES, key);
    const int leader = __ffs((int)peers) - 1, size = __popc(peers);
    const int end = inclusive_sum(lane_index() == leader ? size : 0);
    return __shfl_sync(ALL_LANES, end, leader) - size + count_below(peers, lane_index());
}

struct lane_edge : measured_edge {
    int place; /* in the room */
};

template <typename Shape, bool BACK>
struct edge_batch {
    const edge_tables &tables;
    const moment_layout at;
    const batch_room room;
    const int32_t type;
    const uint32_t cells = own_cell(tables);
    /* The coefficients for the latest type of neighbour. */
    uint32_t held = ~0U;
    quartet pair[FIRST_MODE_ROW + QUAD];

    __device__ edge_batch(const edge_tables &tables, char *memory, int32_t type)
        : tables(tables), at(Shape::of(tables.layout)), room(room_in(memory, at)), type(type) {}

    static __device__ batch_room room_in(char *memory, const moment_layout &at) {
        carver from = {memory, 0};
        return carve_batch(&from, at, BACK);
    }

    __device__ int team_size() const { return at.channels / QUAD; }
    __device__ int own_quad() const { return lane_index() & (team_size() - 1); }

    /* Edges of one type go together, so that teams seldom need other coefficients. */
    __device__ __forceinline__ lane_edge stage(const edge *edges, int32_t count) const {
        const bool present = lane_index() < count;
        const edge e = stream_edge(edges + min(lane_index(), count - 1));
        lane_edge own = {measure_edge(tables, cells, type, e, present)};
        own.place = Shape::HAS_MODES ? place_by_key(present ? e.type() : ~0U) : lane_index();
        const uint32_t index = own.piece, pitch = tables.pieces + 1;
        room.edges[own.place] = {own.t, own.envelope.value,
                                 BACK ? own.envelope.slope * reciprocal(own.rate) : 0,
                                 index << edge::TYPE_BITS | e.type()};
        for (int k = 0; k < at.modes / QUAD; ++k) {
            const sloped_quartet q = read_piece(
                (const quartet *)tables.modes + k * PIECE_TERMS * pitch + index, pitch, own.t);
            room.modes[k * WARP + own.place] = q.value;
            if (BACK) room.modes[(at.modes / QUAD + k) * WARP + own.place] = q.slope;
        }
        return own;
    }

    /* This lane's channels of the edge at `place`. */
    __device__ __forceinline__ sloped_quartet amplitudes_at(int place) {
        const staged_edge e = room.edges[place];
        const uint32_t quads = team_size(), other = e.code % (1 << edge::TYPE_BITS);
        const sloped_quartet g =
            read_piece((const quartet *)tables.channels +
                           ((e.code >> edge::TYPE_BITS) * PIECE_TERMS * quads + own_quad()),
                       quads, e.t);
        const quartet *rows =
            (const quartet *)tables.pairs +
            ((type * tables.ntypes + other) * (FIRST_MODE_ROW + at.modes) * quads + own_quad());
        if (!Shape::HAS_MODES || other != held) {
            UNROLLED
            for (int k = 0; k < FIRST_MODE_ROW + QUAD; ++k)
                if (k < FIRST_MODE_ROW + at.modes) pair[k] = load_quartet(rows + k * quads);
        }
        held = other;
        sloped_quartet a;
        for (int c = 0; c < QUAD; ++c) {
            a.value[c] = fma(g.value[c], pair[SCALE_ROW][c], e.e * pair[SHIFT_ROW][c]);
            a.slope[c] = fma(g.slope[c], pair[SCALE_ROW][c], e.slope_of_e * pair[SHIFT_ROW][c]);
        }
        for (int k = 0; k < at.modes / QUAD; ++k) {
            const quartet q = room.modes[k * WARP + place];
            const quartet slope =
                BACK ? room.modes[(at.modes / QUAD + k) * WARP + place] : quartet{};
            UNROLLED
            for (int m = 0; m < QUAD; ++m) {
                const quartet mix = k ? load_quartet(rows + (FIRST_MODE_ROW + k * QUAD + m) * quads)
                                      : pair[FIRST_MODE_ROW + m];
                add_multiple(a.value, q[m], mix);
                add_multiple(a.slope, slope[m], mix);
            }
        }
        if (own_quad() < at.vectors / QUAD) {
            room.amplitudes[own_quad() * room.pitch + place] = a.value;
            if (BACK)
                room.amplitudes[(at.vectors / QUAD + own_quad()) * room.pitch + place] = a.slope;
        }
        return a;
    }

    /* Calls `visit` with the first place of each of this team's turns. Together they cover `count`
     * edges, and may go past them. */
    template <typename Visitor>
    __device__ __forceinline__ void each_turn(int32_t count, Visitor visit) {
        const int together = WARP / team_size() * Shape::TURN;
        const int each = (count + together - 1) / together * Shape::TURN;
        const int first = lane_index() / team_size() * each;
        __syncwarp();
        ROLLED
        for (int k = 0; k < each; k += Shape::TURN)
            visit(first + k);
        __syncwarp();
    }
};

#endif
