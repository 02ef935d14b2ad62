/* What becomes of a patch of a layer's product, on the way up and on the way back. */
#ifndef ENVMAT_CUDA_DENSE_EPILOGUE_CUH
#define ENVMAT_CUDA_DENSE_EPILOGUE_CUH

#include "cuda/dense/activation.cuh"
#include "cuda/dense/rows.cuh"

#include <cuda_pipeline_primitives.h>

/* One layer in one direction. */
struct layer_pass {
    packed_layer layer;
    bool backward;
    bool first, last;                    /* of the network; the second only if it has a readout */
    int32_t operand_pitch, result_pitch; /* patches from one tile to the next */
    const word *operands;                /* [tile][steps] */
    const word *weights;                 /* [type][across][steps] */
    int32_t steps, across;               /* patches: of the sum, and of the result */
    word *results;                       /* operands of the next pass, [tile][across] */
    number *own_slopes;                  /* of this layer */
    number *input_slopes;                /* of the layer before */
    bool keeps_gradient;                 /* the layer before has a skip */
    input_tiers tiers;
    dense_head head; /* on the way up through its layer */
    bool reversed; /* blocks start at the last tiles, which the kernel before has left in the cache
                    */
};

/* A lane's part of a patch of results. */
struct patch_place {
    int32_t type, tile, across;
    int lane;

    __device__ int column() const { return across * PATCH + lane % 4 * 4; }
    __device__ int64_t position(int r) const { return (int64_t)tile * PATCH + lane / 4 + 8 * r; }

    /* In an array that has `patches` patches for each position, or for each type. */
    __device__ quartet &in_rows(number *array, int patches, int r) const {
        return *(quartet *)(array + position(r) * patches * PATCH + column());
    }
    __device__ quartet of_type(const void *array, int patches) const {
        return *(const quartet *)((const number *)array + type * patches * PATCH + column());
    }
};

KERNEL_INLINE const word *operand_at(const layer_pass &pass, int32_t tile, int32_t step) {
    return pass.operands + ((int64_t)tile * pass.operand_pitch + step) * OPERAND_WORDS;
}

/* Whether a skip joins like patches. The others are rare, and go number by number. */
KERNEL_INLINE bool has_plain_skip(const layer_pass &pass) {
    return pass.layer.skip && !pass.first && pass.layer.inputs == pass.layer.outputs;
}

/* Starts to bring in the inputs that a plain skip adds, as an operand. */
KERNEL_INLINE void request_skipped(const layer_pass &pass, const patch_place &at, word *to) {
    const word *from = operand_at(pass, at.tile, at.across);
    for (int k = at.lane; k < OPERAND_WORDS; k += WARP)
        __pipeline_memcpy_async(to + k, from + k, sizeof(word));
}

/* The inputs that any other skip adds to these outputs. */
KERNEL_INLINE patch skipped_inputs(const network_shape &f, const layer_pass &pass,
                                   const patch_place &at) {
    const packed_layer &l = pass.layer;
    patch p = {};
    ROLLED
    for (int n = 0; n < 4; ++n) { /* the columns move in from the right */
        int input = (at.column() + n) % l.inputs, k = pass.first ? f.stored_of[input] : input;
        const patch holder = to_patch(
            load_operand(operand_at(pass, at.tile, k / PATCH), at.lane / 4 * 4 + k % PATCH / 4));
        for (int r = 0; r < 2; ++r) {
            const number a = holder.row[r][0], b = holder.row[r][1], c = holder.row[r][2],
                         d = holder.row[r][3];
            const number value = k & 2 ? (k & 1 ? d : c) : (k & 1 ? b : a);
            p.row[r] = {
                {p.row[r][1], p.row[r][2], p.row[r][3], at.column() + n < l.outputs ? value : 0}};
        }
    }
    return p;
}

KERNEL_INLINE void pass_on(const layer_pass &pass, const patch_place &at, const patch &p) {
    store_operand(pass.results + ((int64_t)at.tile * pass.result_pitch + at.across) * OPERAND_WORDS,
                  at.lane, to_operand(p));
}

struct output_terms {
    quartet bias, timestep;
};

KERNEL_INLINE output_terms terms_at(const layer_pass &pass, const patch_place &at) {
    return {at.of_type(pass.layer.bias, pass.across), at.of_type(pass.layer.timestep, pass.across)};
}

/* From a product to the layer's outputs. Returns their slopes. */
template <typename Activation>
KERNEL_INLINE patch finish_layer(Activation activate, const output_terms &terms,
                                 const patch &skipped, patch &values) {
    for (int k = 0; k < 8; ++k)
        values.row[k / 4][k % 4] += terms.bias[k % 4];
    patch slopes = activate(values);
    for (int r = 0; r < 2; ++r)
        for (int c = 0; c < 4; ++c) {
            values.row[r][c] = fma(values.row[r][c], terms.timestep[c], skipped.row[r][c]);
            slopes.row[r][c] *= terms.timestep[c];
        }
    return slopes;
}

/* The last layer leaves its share of the readout, if its tile `exists`, and starts the way back. */
KERNEL_INLINE void turn_back(const network_shape &f, const dense_rows &chunk, const patch_place &at,
                             bool exists, const patch &slopes, patch &values) {
    const quartet readout = at.of_type(f.readout, f.output_patches);
    for (int r = 0; r < 2; ++r) {
        number share = inner(values.row[r], readout);
        share += __shfl_xor_sync(ALL_LANES, share, 1);
        share += __shfl_xor_sync(ALL_LANES, share, 2);
        if (exists && at.lane % 4 == 0)
            ((number *)chunk.readouts)[at.position(r) * f.output_patches + at.across] = share;
        for (int c = 0; c < 4; ++c)
            values.row[r][c] = slopes.row[r][c] * readout[c];
    }
}

KERNEL_INLINE void finish_forward(const network_shape &f, const dense_rows &chunk,
                                  const layer_pass &pass, const patch_place &at,
                                  const output_terms &terms, patch values, const word *requested) {
    for (int r = 0; r < 2 && pass.head.present; ++r) {
        add_multiple(values.row[r], 1, terms.bias);
        at.in_rows(pass.own_slopes, pass.across, r) = values.row[r];
    }
    if (pass.head.present) return;
    const patch skipped = has_plain_skip(pass) ? to_patch(load_operand(requested, at.lane))
                          : pass.layer.skip    ? skipped_inputs(f, pass, at)
                                               : patch{};
    const patch slopes = finish_layer([&](patch &p) { return activate_patch(pass.layer, p); },
                                      terms, skipped, values);
    if (pass.last) turn_back(f, chunk, at, true, slopes, values);
    for (int r = 0; r < 2 && !pass.last; ++r)
        at.in_rows(pass.own_slopes, pass.across, r) = slopes.row[r];
    pass_on(pass, at, values);
}

/* The gradient with respect to the outputs, in row `r`, if it has a skip. */
KERNEL_INLINE const number *output_gradient(const network_shape &f, const layer_pass &pass,
                                            const patch_place &at, int r) {
    return pass.last ? (const number *)f.readout + at.type * pass.steps * PATCH
                     : pass.own_slopes + at.position(r) * pass.steps * PATCH;
}

/* What any other skip hands back to these inputs, in row `r`. */
KERNEL_INLINE quartet skipped_gradient(const network_shape &f, const layer_pass &pass,
                                       const patch_place &at, int r) {
    const packed_layer &l = pass.layer;
    const number *outputs = output_gradient(f, pass, at, r);
    quartet sum = {};
    for (int c = 0; c < 4; ++c) {
        int input = pass.first ? f.input_of[at.column() + c] : at.column() + c;
        if (input >= 0 && input < l.inputs)
            sum[c] = outputs[input] + (l.outputs > l.inputs ? outputs[l.inputs + input] : 0);
    }
    return sum;
}

/* Starts to bring in the slopes of the layer before, a word of every lane at a time. */
KERNEL_INLINE void request_slopes(const layer_pass &pass, const patch_place &at, word *to) {
    constexpr int ROW_WORDS = LANE_WORDS / 2;
    for (int k = 0; k < LANE_WORDS; ++k)
        __pipeline_memcpy_async(
            to + k * WARP + at.lane,
            (const word *)&at.in_rows(pass.input_slopes, pass.across, k / ROW_WORDS) +
                k % ROW_WORDS,
            sizeof(word));
}

KERNEL_INLINE void finish_backward(const network_shape &f, const dense_rows &chunk,
                                   const layer_pass &pass, const patch_place &at, patch gradient,
                                   const word *requested) {
    for (int r = 0; r < 2 && pass.first; ++r)
        *(quartet *)(input_gradient(chunk, f, at.position(r)) + at.column()) = gradient.row[r];
    if (pass.first) return;
    for (int r = 0; r < 2 && pass.keeps_gradient; ++r)
        at.in_rows(pass.input_slopes, pass.across, r) = gradient.row[r];
    const patch slopes = load_patch(requested, at.lane);
    for (int k = 0; k < 8; ++k)
        gradient.row[k / 4][k % 4] *= slopes.row[k / 4][k % 4];
    pass_on(pass, at, gradient);
}

#endif
