/* From an edge in the list to its geometry and its piece of the table, and from its gradient to the
 * force sink. */
#ifndef ENVMAT_CUDA_DPA4C_MEASURE_CUH
#define ENVMAT_CUDA_DPA4C_MEASURE_CUH

#include "common/dpa4c/edge.h"
#include "cuda/dpa4c/packed.h"
#include "cuda/edges/list.cuh"
#include "cuda/forces/sink.cuh"

constexpr int PIECE_TERMS = MIXED ? COARSE_TERMS : FINE_TERMS;

/* A centre's moments are padded to whole sectors of memory. */
INLINE int32_t moment_pitch(const moment_layout &at) {
    return (count_moments(&at) + 7) / 8 * 8;
}

KERNEL_INLINE quartet load_quartet(const quartet *from) {
    quartet q;
    for (size_t k = 0; k < sizeof q / sizeof(float4); ++k) {
        const float4 part = __ldg((const float4 *)from + k);
        memcpy((char *)&q + k * sizeof part, &part, sizeof part);
    }
    return q;
}

struct sloped_quartet {
    quartet value, slope;
};

template <bool ON_CHIP = false>
KERNEL_INLINE sloped_quartet read_piece(const quartet *terms, uint32_t pitch, number t) {
    auto term_at = [&](int power) {
        return ON_CHIP ? terms[power * pitch] : load_quartet(terms + power * pitch);
    };
    sloped_quartet y = {{}, term_at(PIECE_TERMS - 1)};
    UNROLLED
    for (int power = PIECE_TERMS - 2; power >= 0; --power) {
        const quartet term = term_at(power);
        for (int c = 0; c < QUAD; ++c) {
            if (power < PIECE_TERMS - 2) y.slope[c] = fma(y.slope[c], t, y.value[c]);
            y.value[c] = fma(power < PIECE_TERMS - 2 ? y.value[c] : y.slope[c], t, term[c]);
        }
    }
    return y;
}

/* It is the first to leave the cache, which the table needs. */
KERNEL_INLINE edge stream_edge(const edge *from) {
    const int4 words[] = {__ldcs((const int4 *)from), __ldcs((const int4 *)from + 1)};
    edge e;
    memcpy(&e, words, sizeof e);
    return e;
}

struct measured_edge : edge_geometry {
    number r, t, rate;
    uint32_t piece;
    int32_t atom; /* -1 if it adds nothing */
};

/* Each lane keeps one cell of the table's index: its first piece, and below that their number. */
KERNEL_INLINE uint32_t own_cell(const edge_tables &tables) {
    static_assert(TABLE_CELLS == WARP);
    const int32_t *first = tables.index.first + lane_index();
    return first[0] << 16 | (first[1] - first[0]);
}

/* The whole warp calls this. */
KERNEL_INLINE measured_edge measure_edge(const edge_tables &tables, uint32_t cells, int32_t type,
                                         const edge &e, bool present) {
    const double r2 = fma(e.d[0], e.d[0], fma(e.d[1], e.d[1], fma(e.d[2], e.d[2], LEAST_SQUARE)));
    const double inverse_r = inverse_root(r2), r = r2 * inverse_r;
    bool counts = present && r < tables.rcut;
    if (tables.rules) counts &= tables.rules[type * tables.ntypes + e.type()] == PAIR_NORMAL;
    const double in_cells = counts ? r * tables.index.cells_per_length : 0;
    const int32_t cell = cell_at(in_cells), pieces = (int32_t)__shfl_sync(ALL_LANES, cells, cell);
    const piece_place piece =
        piece_in_cell(&tables.index, in_cells, cell, pieces >> 16, pieces & 0xffff);
    measured_edge own;
    own.inverse_r = (number)inverse_r;
    own.r = (number)r;
    for (int k = 0; k < 3; ++k)
        own.u[k] = (number)(e.d[k] * inverse_r);
    own.envelope = envelope_at(counts ? (number)fma(-r, tables.inverse_rcut, 1.0) : 0);
    own.envelope.slope *= -(number)tables.inverse_rcut;
    own.t = (number)piece.t;
    own.rate = (number)piece.rate;
    own.piece = counts ? piece.piece : tables.pieces;
    own.atom = counts ? e.atom : -1;
    return own;
}

/* What a lane's edges leave for their centre. */
struct centre_share {
    double force[FORCE_WIDTH] = {};
    number virial[VIRIAL_WIDTH] = {};

    /* The whole warp calls this. An edge that adds nothing has a gradient of zero. */
    __device__ __forceinline__ void push(const force_sink &sink, const measured_edge &own,
                                         const number gradient[3]) {
        real share[SHARE_WIDTH];
        for (int a = 0; a < 3; ++a) {
            share[a] = -gradient[a];
            force[a] -= share[a];
            for (int b = 0; b < 3; ++b) {
                const number d = own.u[b] * own.r;
                virial[3 * a + b] = fma(-gradient[a], d, virial[3 * a + b]);
                share[FORCE_WIDTH + 3 * a + b] = -gradient[a] * d;
            }
        }
        add_neighbor_shares(sink, own.atom, share);
    }

    __device__ void write(double *to) const {
        for (int k = 0; k < SHARE_WIDTH; ++k)
            to[k] = k < FORCE_WIDTH ? force[k % FORCE_WIDTH] : virial[max(k - FORCE_WIDTH, 0)];
    }
};

#endif
