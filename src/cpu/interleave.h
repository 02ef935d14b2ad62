/* Between a vector for each column and the slot-major order of the arrays, in registers. */
#ifndef ENVMAT_CPU_INTERLEAVE_H
#define ENVMAT_CPU_INTERLEAVE_H

#include "cpu/simd.h"

/* Lane k of the result is element index(k, part) of `a` followed by `b`. */
#ifdef __clang__
#define SHUFFLE(a, b, index, part) __builtin_shufflevector(a, b, EACH_LANE(index, part))
#else
#define SHUFFLE(a, b, index, part) __builtin_shuffle(a, b, (wide_mask){EACH_LANE(index, part)})
#endif

#define AT(k, part) ((part)*LANES + (k))
#define ZIP(k, part) (AT(k, part) / 2 + (k) % 2 * LANES)
#define UNZIP(k, part) (2 * (k) + (part))
/* Three sources take two steps: the first two, and then the third into the gaps. */
#define ZIP_FIRST(k, part) (AT(k, part) / 3 + AT(k, part) % 3 % 2 * LANES)
#define ZIP_THIRD(k, part) (AT(k, part) % 3 == 2 ? LANES + AT(k, part) / 3 : (k))
#define UNZIP_FIRST(k, part) ((3 * (k) + (part)) % (2 * LANES))
#define UNZIP_THIRD(k, part) (3 * (k) + (part) < 2 * LANES ? (k) : 3 * (k) + (part)-LANES)

/* Four lanes by four are turned with the cheapest shuffles: within halves, and of whole halves. */
#define PAIRS(k, part) ((k) / 2 * 2 + (part) + (k) % 2 * LANES)
#define HALVES(k, part) ((k) % 2 + (part)*2 + (k) / 2 % 2 * LANES)

/* Only if LANES is 4. Writes every `step`th vector of `out`. */
INLINE void turn4(wide a, wide b, wide c, wide d, wide *out, int step) {
    wide low[2] = {SHUFFLE(a, b, PAIRS, 0), SHUFFLE(a, b, PAIRS, 1)};
    wide high[2] = {SHUFFLE(c, d, PAIRS, 0), SHUFFLE(c, d, PAIRS, 1)};
    for (int k = 0; k < 2; ++k) {
        out[k * step] = SHUFFLE(low[k], high[k], HALVES, 0);
        out[(k + 2) * step] = SHUFFLE(low[k], high[k], HALVES, 1);
    }
}

INLINE void zip2(wide a, wide b, wide out[2]) {
    out[0] = SHUFFLE(a, b, ZIP, 0);
    out[1] = SHUFFLE(a, b, ZIP, 1);
}

INLINE void zip3(wide a, wide b, wide c, wide out[3]) {
    out[0] = SHUFFLE(SHUFFLE(a, b, ZIP_FIRST, 0), c, ZIP_THIRD, 0);
    out[1] = SHUFFLE(SHUFFLE(a, b, ZIP_FIRST, 1), c, ZIP_THIRD, 1);
    out[2] = SHUFFLE(SHUFFLE(a, b, ZIP_FIRST, 2), c, ZIP_THIRD, 2);
}

INLINE void zip4(wide a, wide b, wide c, wide d, wide out[4]) {
    if (LANES == 4) {
        turn4(a, b, c, d, out, 1);
        return;
    }
    wide even[2], odd[2];
    zip2(a, c, even);
    zip2(b, d, odd);
    zip2(even[0], odd[0], out);
    zip2(even[1], odd[1], out + 2);
}

/* These write every `step`th vector of `out`. */
INLINE void unzip2(wide a, wide b, wide *out, int step) {
    out[0] = SHUFFLE(a, b, UNZIP, 0);
    out[step] = SHUFFLE(a, b, UNZIP, 1);
}

INLINE void unzip3(const wide in[3], wide *out, int step) {
    out[0] = SHUFFLE(SHUFFLE(in[0], in[1], UNZIP_FIRST, 0), in[2], UNZIP_THIRD, 0);
    out[step] = SHUFFLE(SHUFFLE(in[0], in[1], UNZIP_FIRST, 1), in[2], UNZIP_THIRD, 1);
    out[2 * step] = SHUFFLE(SHUFFLE(in[0], in[1], UNZIP_FIRST, 2), in[2], UNZIP_THIRD, 2);
}

INLINE void unzip4(const wide in[4], wide *out, int step) {
    wide halves[4];
    unzip2(in[0], in[1], halves, 2);
    unzip2(in[2], in[3], halves + 1, 2);
    unzip2(halves[0], halves[1], out, 2 * step);
    unzip2(halves[2], halves[3], out + step, 2 * step);
}

#define EXCHANGE(k, step) (((k) ^ (step)) % LANES)

/* Of the lanes, by halves. */
INLINE real tree_sum(wide v) {
    if (LANES > 8) v += SHUFFLE(v, v, EXCHANGE, 8);
    if (LANES > 4) v += SHUFFLE(v, v, EXCHANGE, 4);
    if (LANES > 2) v += SHUFFLE(v, v, EXCHANGE, 2);
    return v[0] + v[1];
}

/* `width` is 1, 3, 4 or 12. */
INLINE void interleave(const wide *in, int width, wide *out) {
    if (width == 1) out[0] = in[0];
    if (width == 3) zip3(in[0], in[1], in[2], out);
    if (width == 4) zip4(in[0], in[1], in[2], in[3], out);
    for (int k = 0; k < 3 && width == 12 && LANES == 4; ++k)
        turn4(in[4 * k], in[4 * k + 1], in[4 * k + 2], in[4 * k + 3], out + k, 3);
    if (width != 12 || LANES == 4) return;
    wide axes[3][4];
    for (int k = 0; k < 3; ++k)
        zip4(in[k], in[k + 3], in[k + 6], in[k + 9], axes[k]);
    for (int k = 0; k < 4; ++k)
        zip3(axes[0][k], axes[1][k], axes[2][k], out + 3 * k);
}

INLINE void deinterleave(const wide *in, int width, wide *out) {
    if (width == 1) out[0] = in[0];
    if (width == 3) unzip3(in, out, 1);
    if (width == 4) unzip4(in, out, 1);
    if (width != 12) return;
    wide axes[12];
    for (int k = 0; k < 4; ++k)
        unzip3(in + 3 * k, axes + k, 4);
    for (int k = 0; k < 3; ++k)
        unzip4(axes + 4 * k, out + k, 3);
}

#endif
