/* Attention of any size: a block takes a centre. The way back goes up once more, which spares a
 * tape for each centre. Compiled for each mode. */
#include "base/real.h"
#include "cuda/attention/chunk.cuh"
#include "cuda/attention/plain.cuh"

constexpr int PLAIN_BLOCKS = 2;

KERNEL_INLINE void load_records(const attention_work &w, const attention_chunk &chunk,
                                const attended_record *records) {
    const int32_t pitch = w.pitch;
    EACH_COLUMN(i) {
        if (i >= w.count) continue;
        const attended_record r = records[i];
        AT_ROW(w.terms, EM_TERM + first_row()) = records[i].em[first_row()];
        AT_ROW(w.terms, DIRECTION_TERM + first_row()) = records[i].pairing[first_row()];
        EACH_ROW(c, w.f->channels) {
            double value = 0, slope = 0;
            for (int k = 0; k < SPLINE_ORDER; ++k) {
                const double coefficient =
                    chunk.coefficients[(int64_t)(r.first_row + k) * chunk.spline_pitch + c];
                value = fma((double)r.values[k], coefficient, value);
                slope = fma((double)r.slopes[k], coefficient, slope);
            }
            AT_ROW(w.x, c) = value;
            AT_ROW(w.slopes, c) = slope;
        }
    }
}

static __global__ void __launch_bounds__(PLAIN_THREADS, PLAIN_BLOCKS)
    attend_rows(const __grid_constant__ folded_attention f,
                const __grid_constant__ attention_chunk chunk, bool back) {
    __shared__ double by_A[4 * MOST_CHANNELS];
    follow_previous_kernel();
    char *room = chunk.rooms + blockIdx.x * plain_attention_bytes(&f, chunk.most);
    for (int64_t number = blockIdx.x; number < chunk.nrows; number += gridDim.x) {
        const attended_row row = chunk.rows[number];
        if (!row.count) continue;
        const attention_work w = open_plain_attention(&f, row.count, row.idle, room);
        load_records(w, chunk, chunk.records + number * chunk.most);
        attend_plainly(w);
        for (int32_t k = first_worker(); k < 4 * f.channels; k += PLAIN_THREADS) {
            const int64_t at = (int64_t)row.position * chunk.pitch + k / 4;
            if (back)
                by_A[k % 4 * f.channels + k / 4] = chunk.by_A[at][k % 4];
            else
                chunk.A[at][k % 4] += sum_attended(w, k % 4, k / 4);
        }
        if (back) unattend_plainly(w, by_A);
        for (int32_t i = first_worker(); i < row.count && back; i += PLAIN_THREADS) {
            record_gradient &to = chunk.gradients[number * chunk.most + i];
            for (int k = 0; k < 4; ++k) {
                to.em[k] = w.by_terms[(EM_TERM + k) * w.pitch + i];
                to.pairing[k] = w.by_terms[(DIRECTION_TERM + k) * w.pitch + i];
            }
            to.s = w.by_terms[ARGUMENT_TERM * w.pitch + i];
        }
        meet();
    }
}

static size_t tape_bytes(const packed_attention &, int32_t) {
    return 0;
}

static size_t room_bytes(const packed_attention &a, int32_t most) {
    return plain_attention_bytes(&a.layers, most);
}

static cudaError_t start_rows(const launcher *l, const packed_attention &a,
                              const attention_chunk &chunk, device_limits, int blocks, bool back) {
    return start(l, attend_rows, {blocks, PLAIN_THREADS}, a.layers, chunk, back);
}

const attention_runner VARIANT(evm_cuda_plain_attention) = {tape_bytes, room_bytes, PLAIN_BLOCKS,
                                                            start_rows};
