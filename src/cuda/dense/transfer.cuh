/* Between plain rows of float64 and the layers' own form. A warp takes a patch. */
#ifndef ENVMAT_CUDA_DENSE_TRANSFER_CUH
#define ENVMAT_CUDA_DENSE_TRANSFER_CUH

#include "cuda/dense/epilogue.cuh"

struct transfer_args {
    dense_transfer what;
    double *rows;
    int32_t width, patches; /* of a plain row, and of its stored form */
    word *operands;
    int32_t pitch;  /* patches from one tile of those to the next */
    number *slopes; /* of the last layer */
    bool skip;      /* that layer has one */
};

/* Calls `visit` with each of a lane's numbers that a plain row has, and its place there. */
template <typename Visitor>
KERNEL_INLINE void each_plain(const network_shape &f, const transfer_args &t, const patch_place &at,
                              int32_t rows, patch &p, Visitor visit) {
    const bool of_inputs = t.what == PUT_INPUTS || t.what == GET_INPUT_GRADIENTS;
    for (int k = 0; k < 8; ++k) {
        const int32_t column = of_inputs ? f.input_of[at.column() + k % 4] : at.column() + k % 4;
        if (column >= 0 && column < t.width && at.position(k / 4) % PATCH < rows)
            visit(p.row[k / 4][k % 4], t.rows[at.position(k / 4) * t.width + column]);
    }
}

static __global__ void __launch_bounds__(CENTRE_THREADS)
    transfer_rows(const __grid_constant__ network_shape f, const __grid_constant__ dense_rows chunk,
                  const __grid_constant__ transfer_args t) {
    follow_previous_kernel();
    const int32_t tile = warp_in_grid() / t.patches;
    const type_span span = span_at({chunk.counts, f.ntypes}, chunk.granule, tile * PATCH);
    if (span.count <= 0) return;
    const patch_place at = {span.type, tile, warp_in_grid() % t.patches, lane_index()};
    word *stored = t.operands + ((int64_t)tile * t.pitch + at.across) * OPERAND_WORDS;
    patch p = {};
    if (t.what == GET_OUTPUTS) p = to_patch(load_operand(stored, at.lane));
    for (int r = 0; r < 2 && t.what == GET_INPUT_GRADIENTS; ++r)
        p.row[r] = *(const quartet *)(input_gradient(chunk, f, at.position(r)) + at.column());
    if (t.what == GET_OUTPUTS || t.what == GET_INPUT_GRADIENTS)
        return each_plain(f, t, at, span.count, p, [](number &own, double &plain) { plain = own; });
    each_plain(f, t, at, span.count, p, [](number &own, double &plain) { own = (number)plain; });
    for (int r = 0; r < 2 && t.what == PUT_SEEDS; ++r) {
        const quartet slopes = at.in_rows(t.slopes, t.patches, r);
        if (t.skip) at.in_rows(t.slopes, t.patches, r) = p.row[r];
        for (int c = 0; c < 4; ++c)
            p.row[r][c] *= slopes[c];
    }
    store_operand(stored, at.lane, to_operand(p));
}

#endif
