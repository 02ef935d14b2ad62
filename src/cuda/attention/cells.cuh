/* A warp's rows in registers and in memory.
 *
 * A tile is 16 neighbours. A cell is a patch of a tile in the order of the instructions, and
 * `halves` is one as two float16 numbers each, as in dense/patch.cuh. One factor brings a whole row
 * into their range, which costs nothing for numbers down to 2^-17 of the largest. */
#ifndef ENVMAT_CUDA_ATTENTION_CELLS_CUH
#define ENVMAT_CUDA_ATTENTION_CELLS_CUH

#include "cuda/attention/instructions.cuh"

constexpr float UNIT = 0x1p14F; /* what 1 becomes in halves, where that bounds their numbers */
constexpr int CELL_BYTES = PATCH * PATCH * sizeof(float), CELL_NUMBERS = 8;

struct cell {
    float at[CELL_NUMBERS];
};

struct halves {
    word high, low;
};

/* A lane has rows lane / 4 and 8 more, and in each the channels from 4 (lane % 4) on. */
KERNEL_INLINE int row_of(int k) {
    return k / 2 % 2;
}
KERNEL_INLINE int column_of(int k) {
    return k / 4 * 2 + k % 2;
}
KERNEL_INLINE int row_in_cell(int r) {
    return lane_index() / 4 + 8 * r;
}
/* Where the columns are neighbours, a lane has these. */
KERNEL_INLINE int key_in_cell(int column) {
    return lane_index() % 4 * 2 + column % 2 + column / 2 * 8;
}

KERNEL_INLINE quartet channels_at(const float *vector, int patch) {
    const float4 own = __ldg((const float4 *)vector + patch * 4 + lane_index() % 4);
    return {{own.x, own.y, own.z, own.w}};
}

/* Over the four lanes that share each of the two rows. */
KERNEL_INLINE duo row_sums(duo x) {
    return {{lane_sum<4>(x[0]), lane_sum<4>(x[1])}};
}

/* Sums a quartet for each of the lane's columns over all rows. A lane gets numbers lane / 4 % 2 * 2
 * and the next, of its column lane / 8. */
KERNEL_INLINE float2 column_sums(const quartet (&terms)[4]) {
    float values[16];
    UNROLLED
    for (int k = 0; k < 16; ++k)
        values[k] = terms[k / 4][k % 4];
    UNROLLED
    for (int step = 8; step > 1; step /= 2) {
        const bool upper = lane_index() & 2 * step;
        UNROLLED
        for (int k = 0; k < 8; ++k)
            if (k < step)
                values[k] =
                    (upper ? values[k + step] : values[k]) +
                    __shfl_xor_sync(ALL_LANES, upper ? values[k] : values[k + step], 2 * step);
    }
    return {values[0], values[1]};
}

template <int P>
KERNEL_INLINE duo squared_lengths(const cell (&x)[P]) {
    float sums[4] = {};
    UNROLLED
    for (int k = 0; k < P * CELL_NUMBERS; ++k)
        sums[k % 4] = fmaf(x[k / 8].at[k % 8], x[k / 8].at[k % 8], sums[k % 4]);
    return row_sums({{sums[0] + sums[1], sums[2] + sums[3]}});
}

/* What makes rows of these squared lengths UNIT long. */
KERNEL_INLINE duo unit_factors(duo squares) {
    return {{UNIT * reciprocal_root(fmaxf(squares[0], 1e-30F)),
             UNIT * reciprocal_root(fmaxf(squares[1], 1e-30F))}};
}

KERNEL_INLINE halves split(const cell &x, duo factors) {
    __half2 high[4], low[4];
    UNROLLED
    for (int m = 0; m < 4; ++m) {
        const float a = x.at[2 * m], b = x.at[2 * m + 1], factor = factors[m % 2];
        high[m] = __floats2half2_rn(a * factor, b * factor);
        low[m] = __floats2half2_rn(fmaf(a, factor, -__low2float(high[m])),
                                   fmaf(b, factor, -__high2float(high[m])));
    }
    halves h;
    memcpy(&h.high, high, sizeof high);
    memcpy(&h.low, low, sizeof low);
    return h;
}

template <int P>
KERNEL_INLINE void split(halves (&to)[P], const cell (&x)[P], duo factors) {
    UNROLLED
    for (int p = 0; p < P; ++p)
        to[p] = split(x[p], factors);
}

KERNEL_INLINE cell join(const halves &h) {
    uint32_t bits[8];
    memcpy(bits, &h, sizeof bits);
    cell x;
    UNROLLED
    for (int m = 0; m < 4; ++m) {
        const float2 high = unpack_halves(bits[m]), low = unpack_halves(bits[4 + m]);
        x.at[2 * m] = high.x + low.x;
        x.at[2 * m + 1] = high.y + low.y;
    }
    return x;
}

/* These patches in global memory are read only by the lanes that wrote them. They pass the first
 * cache by, which so keeps the vectors and the records. */
template <typename Patch>
KERNEL_INLINE void store(char *to, const Patch &x) {
    word words[2];
    memcpy(words, &x, sizeof x);
    for (int k = 0; k < 2; ++k)
        __stcg((word *)to + k * WARP + lane_index(), words[k]);
}

template <typename Patch>
KERNEL_INLINE void load(Patch &x, const char *from) {
    const word words[2] = {__ldcg((const word *)from + lane_index()),
                           __ldcg((const word *)from + WARP + lane_index())};
    memcpy(&x, words, sizeof x);
}

template <typename Patch, int P>
KERNEL_INLINE void store_row(char *to, const Patch (&x)[P]) {
    UNROLLED
    for (int p = 0; p < P; ++p)
        store(to + p * CELL_BYTES, x[p]);
}

template <typename Patch, int P>
KERNEL_INLINE void load_row(Patch (&x)[P], const char *from) {
    UNROLLED
    for (int p = 0; p < P; ++p)
        load(x[p], from + p * CELL_BYTES);
}

/* A tile that the tensor cores read is matrices of 8 x 8: [half of the rows][high, low][columns].
 * This is where register m of a patch's halves goes. */
constexpr int MATRIX_BYTES = 128;

template <int P>
KERNEL_INLINE int matrix_place(int patch, int m) {
    return ((m % 2 * 2 + m / 4) * 2 * P + 2 * patch + m / 2 % 2) * MATRIX_BYTES;
}

template <bool GLOBAL, int P>
KERNEL_INLINE void store_matrices(char *tile, const halves (&x)[P]) {
    UNROLLED
    for (int p = 0; p < P; ++p) {
        uint32_t bits[8];
        memcpy(bits, &x[p], sizeof bits);
        UNROLLED
        for (int m = 0; m < 8; ++m) {
            uint32_t *to = (uint32_t *)(tile + matrix_place<P>(p, m)) + lane_index();
            if (GLOBAL)
                __stcg(to, bits[m]);
            else
                *to = bits[m];
        }
    }
}

/* From global memory. */
template <int P>
KERNEL_INLINE void load_matrices(halves (&x)[P], const char *tile) {
    UNROLLED
    for (int p = 0; p < P; ++p) {
        uint32_t bits[8];
        UNROLLED
        for (int m = 0; m < 8; ++m)
            bits[m] = __ldcg((const uint32_t *)(tile + matrix_place<P>(p, m)) + lane_index());
        memcpy(&x[p], bits, sizeof bits);
    }
}

/* How a product takes a patch of such a tile from shared memory. */
enum reading {
    AS_RIGHT,        /* summing over its rows */
    AS_TURNED_RIGHT, /* over its columns */
    AS_TURNED_LEFT
};

template <reading HOW, int P>
KERNEL_INLINE halves read_halves(const char *tile, int patch) {
    const int named = lane_index() / 8, m = HOW == AS_RIGHT ? named : named % 2 * 2 + named / 2;
    const char *row = tile + matrix_place<P>(patch, m) + lane_index() % 8 * sizeof(word);
    constexpr bool TURNED = HOW != AS_TURNED_RIGHT;
    return {read_matrices<TURNED>(row), read_matrices<TURNED>(row + matrix_place<P>(0, 4))};
}

#endif
