#include "cuda/dense/pack_patches.h"

enum { LANES = 32, WORD_BYTES = 16 };

float evm_weight_scale(bool mixed, double largest) {
    int exponent = 0;
    frexp(largest, &exponent);
    return mixed ? ldexpf(1, MAX(MIN(exponent - 15, 100), -100)) : 1;
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* Returns the nearest float16, and leaves in `value` what that misses. */
static uint16_t take_half(double *value) {
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    int last_place = MAX((int)(bits >> 52 & 0x7ff) - 1023 - 10, -24);
    if (last_place > 5) return 0x7c00; /* infinite, which a call then reports */
    int32_t units = (int32_t)(fabs(*value) * power_of_two(-last_place) + 0.5);
    *value -= copysign(units * power_of_two(last_place), *value);
    return (uint16_t)((bits >> 63 << 15) + ((last_place + 24) << 10) + units);
}

/* A lane holds four terms of the sum for each of two columns. Each word has all lanes side by side.
 */
static void write_lanes(bool mixed, const plain_patch *patch, double factor, bool transpose,
                        char *to) {
    for (int lane = 0; lane < LANES; ++lane) {
        double values[8];
        for (int n = 0; n < 8; ++n) {
            int k = lane % 4 * 4 + n % 4, column = lane / 8 * 4 + n / 4 * 2 + lane / 4 % 2;
            values[n] = factor * (transpose ? patch->at[column][k] : patch->at[k][column]);
        }
        for (int word = 0; word < (mixed ? 2 : 4); ++word) {
            uint16_t halves[8];
            for (int n = 0; n < 8 && mixed; ++n)
                halves[n] = take_half(&values[n]);
            memcpy(to + (word * LANES + lane) * WORD_BYTES,
                   mixed ? (void *)halves : (void *)&values[2 * word], WORD_BYTES);
        }
    }
}

void evm_write_patch(bool mixed, const plain_patch *patch, double scale, char *to,
                     char *transposed) {
    write_lanes(mixed, patch, 1 / scale, false, to);
    if (transposed) write_lanes(mixed, patch, 1 / scale, true, transposed);
}
