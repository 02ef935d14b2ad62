/* A head on the outputs of dense layers. models/head.h has the forms. */
#ifndef ENVMAT_CUDA_DENSE_HEAD_CUH
#define ENVMAT_CUDA_DENSE_HEAD_CUH

#include "cuda/dense/epilogue.cuh"
#include "cuda/dense/plain.cuh"

/* Of one row. Each is the last three numbers of a quartet. A gradient's first is zero. */
struct head_vectors {
    int32_t count;
    quartet *at, *gradients;
};

/* A team makes each call. A lane takes a vector, with its column of the triangle. */
struct head_row {
    team t;
    head_form form;
    int32_t width;
    head_vectors v;
    number *f; /* the outputs; after the way back, the gradient with respect to them */

    __device__ number &output(int32_t k, int32_t l) const {
        return f[form == HEAD_TRIANGLE ? triangle(k) + l : l];
    }
    __device__ int32_t end_of_column(int32_t l) const {
        return form == HEAD_TRIANGLE ? v.count : l + 1;
    }

    __device__ __forceinline__ quartet mix_column(int32_t l) const {
        constexpr int AHEAD = 16; /* loads that are under way */
        quartet sum = {};
        add_multiple(sum, output(l, l), v.at[l]);
        ROLLED
        for (int32_t first = l + 1; first < end_of_column(l); first += AHEAD) {
            number factors[AHEAD];
            for (int n = 0; n < AHEAD; ++n)
                factors[n] = first + n < v.count ? output(first + n, l) : 0;
            for (int n = 0; n < AHEAD; ++n)
                add_multiple(sum, factors[n], v.at[min(first + n, v.count - 1)]);
        }
        return sum;
    }

    /* Some lane calls `give` with each value and its number. */
    template <typename Visitor>
    __device__ __forceinline__ void form_values(const double *scale, const double *shift,
                                                Visitor give) const {
        constexpr int AHEAD = 4;
        ROLLED
        for (int32_t first = t.lane; first < width && form == HEAD_PLAIN; first += AHEAD * t.size) {
            double values[AHEAD];
            for (int n = 0; n < AHEAD; ++n) {
                const int32_t k = min(first + n * t.size, width - 1);
                values[n] = scale[k] * f[k] + shift[k];
            }
            UNROLLED
            for (int n = 0; n < AHEAD; ++n)
                if (first + n * t.size < width) give(first + n * t.size, values[n]);
        }
        if (form == HEAD_PLAIN) return;
        quartet sums[3] = {};
        ROLLED
        for (int32_t l = t.lane; l < v.count; l += t.size) {
            const quartet mixed = mix_column(l), own = v.at[l];
            for (int a = 0; a < 3; ++a)
                add_multiple(sums[a], form == HEAD_VECTOR ? 1 : own[1 + a], mixed);
        }
        double raw = 0;
        UNROLLED
        for (int ab = 0; ab < 9; ++ab) {
            const int a = ab / 3, b = ab % 3;
            if (b < a || ab >= width) continue;
            const double own = sums[a][1 + b];
            const double total = t.sum(form == HEAD_VECTOR ? own : (own + sums[b][1 + a]) / 2);
            if (t.lane == ab || t.lane == 3 * b + a) raw = total;
        }
        if (t.lane < width) give(t.lane, scale[t.lane] * raw + shift[t.lane]);
    }

    /* `seed(k)` is the gradient with respect to raw value k. */
    template <typename Seed>
    __device__ __forceinline__ void unform_values(Seed seed) const {
        t.meet();
        for (int32_t k = t.lane; k < width && form == HEAD_PLAIN; k += t.size)
            f[k] = seed(k);
        if (form == HEAD_VECTOR) unform_vector({{0, seed(0), seed(1), seed(2)}});
        if (form == HEAD_PLAIN || form == HEAD_VECTOR) return;
        quartet symmetric[3] = {};
        for (int ab = 0; ab < 9; ++ab)
            symmetric[ab / 3][1 + ab % 3] = (seed(ab) + seed(ab % 3 * 3 + ab / 3)) / 2;
        unform_tensor(symmetric);
    }

    __device__ __forceinline__ void unform_vector(const quartet &seed) const {
        ROLLED
        for (int32_t l = t.lane; l < v.count; l += t.size) {
            quartet gradient = {};
            add_multiple(gradient, f[l], seed);
            v.gradients[l] = gradient;
            f[l] = inner(seed, v.at[l]);
        }
    }

    __device__ __forceinline__ void unform_tensor(const quartet (&seed)[3]) const {
        auto turn = [&](const quartet &q) -> quartet {
            return {{0, inner(seed[0], q), inner(seed[1], q), inner(seed[2], q)}};
        };
        ROLLED
        for (int32_t l = t.lane; l < v.count; l += t.size) {
            quartet mixed = mix_column(l);
            for (int32_t before = form == HEAD_TRIANGLE ? 0 : l; before <= l; ++before)
                add_multiple(mixed, output(l, before), v.at[before]);
            v.gradients[l] = turn(mixed);
        }
        t.meet();
        ROLLED
        for (int32_t l = t.lane; l < v.count; l += t.size) {
            const quartet turned = turn(v.at[l]);
            for (int32_t k = l; k < end_of_column(l); ++k)
                output(k, l) = inner(turned, v.at[k]);
        }
    }
};

/* Where dense layers that end in a head leave its outputs, and where their way back starts. */
struct head_layer {
    number *outputs; /* [position][patches * PATCH] */
    word *seeds;     /* operands, [tile][pitch] */
    int32_t patches, pitch;

    head_layer(const packed_network &net, const dense_buffers &b)
        : outputs((number *)b.slopes[net.nlayers - 1]),
          seeds((word *)b.hidden[(net.nlayers - 1) % 2]), patches(net.shape.output_patches),
          pitch(net.shape.hidden_patches) {}

    __device__ number *row(int64_t position) const { return outputs + position * patches * PATCH; }

    /* By a block, once the tile's rows have become gradients. Those past `live` are zero. */
    __device__ __forceinline__ void store_seeds(int32_t tile, int32_t live) const {
        ROLLED
        for (int32_t k = (int32_t)threadIdx.x / WARP; k < patches; k += blockDim.x / WARP) {
            const patch_place at = {0, tile, k, lane_index()};
            patch p = {};
            for (int r = 0; r < 2 && at.column() < live; ++r) {
                const quartet own = at.in_rows(outputs, patches, r);
                for (int c = 0; c < 4; ++c)
                    p.row[r][c] = at.column() + c < live ? own[c] : 0;
            }
            store_operand(seeds + ((int64_t)tile * pitch + k) * OPERAND_WORDS, at.lane,
                          to_operand(p));
        }
    }
};

#endif
