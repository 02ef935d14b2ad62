/* Starts the tile kernels that suit the layers. Compiled for warps, and for warpgroups. */
#include "cuda/attention/backward.cuh"
#include "cuda/attention/forward.cuh"

/* Weights that are not staged need the rest of a multiprocessor's memory as their cache. */
constexpr int MOST_SHARED_BYTES = (STAGES_WEIGHTS ? 256 : 194) << 10, STATIC_BYTES = 1024;

static auto kernel_for(int32_t patches, bool back) {
    if (patches == NARROW_PATCHES)
        return back ? unattend_tiles<NARROW_PATCHES> : attend_tiles<NARROW_PATCHES>;
    if (patches == USUAL_PATCHES)
        return back ? unattend_tiles<USUAL_PATCHES> : attend_tiles<USUAL_PATCHES>;
    return back ? unattend_tiles<WIDE_PATCHES> : attend_tiles<WIDE_PATCHES>;
}

static bool fit(int shared_limit) {
    constexpr int32_t sizes[] = {NARROW_PATCHES, USUAL_PATCHES, WIDE_PATCHES};
    cudaFuncAttributes compiled;
    bool runs = cudaFuncGetAttributes(&compiled, kernel_for(sizes[0], false)) == cudaSuccess &&
                compiled.ptxVersion >= 75;
    runs &= !STAGES_WEIGHTS || shared_limit >= 227 << 10;
    for (int k = 0; k < 6 && runs; ++k)
        runs = allow_shared_memory(kernel_for(sizes[k / 2], k % 2), shared_limit) == cudaSuccess;
    cudaGetLastError(); /* other GPUs find no code */
    return runs;
}

static size_t tape_bytes(const packed_attention &a, int32_t most) {
    return whole_tape_bytes(a, most / PATCH);
}

static size_t room_bytes(const packed_attention &a, int32_t most) {
    return tile_room_bytes(a, most / PATCH);
}

static cudaError_t start_tiles(const launcher *l, const packed_attention &a,
                               const attention_chunk &chunk, device_limits device, int blocks,
                               bool back) {
    const int tiles = chunk.most / PATCH, staged = staged_bytes(a, back);
    const int wanted =
        back ? rectangle_bytes(a.patches, tiles, tiles) : 2 * tiles * a.patches * CELL_BYTES;
    const int bytes =
        MIN(wanted, MIN(device.shared_limit - STATIC_BYTES, MOST_SHARED_BYTES) - staged);
    return start(l, kernel_for(a.patches, back),
                 {blocks, ATTENTION_THREADS, FOLLOWING, (size_t)(staged + bytes)}, a, chunk, bytes);
}

#ifdef EVM_FOR_WARPGROUPS
const attention_runner evm_cuda_tile_attention_groups = {tape_bytes, room_bytes, 1, start_tiles,
                                                         fit};
#else
const attention_runner evm_cuda_tile_attention_warps = {tape_bytes, room_bytes, 1, start_tiles,
                                                        fit};
#endif
