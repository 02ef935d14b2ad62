/* The kernels in which a warp takes a centre. */
#ifndef ENVMAT_CUDA_DPA4C_EDGE_KERNELS_CUH
#define ENVMAT_CUDA_DPA4C_EDGE_KERNELS_CUH

#include "cuda/dpa4c/chunk.cuh"
#include "cuda/dpa4c/pull_edges.cuh"
#include "cuda/dpa4c/sum_edges.cuh"
#include "cuda/dpa4c/zbl_row.cuh"
#include "cuda/edges/energies.cuh"

/* Resident on a multiprocessor, which caps the registers. */
constexpr int EDGE_BLOCKS = MIXED ? 4 : 2;

KERNEL_INLINE char *warp_memory(uint32_t bytes) {
    extern __shared__ __align__(BLOCK_ALIGNMENT) char memory[];
    return memory + uniform((int32_t)threadIdx.x / WARP) * bytes;
}

KERNEL_INLINE const edge *fetch_row(const dpa4c_chunk &chunk, const placed_centre &c) {
    const edge *row = edges_of(chunk, c.number);
    constexpr int IN_A_LINE = 128 / sizeof(edge);
    if (WARP + lane_index() * IN_A_LINE < c.count) prefetch(row + WARP + lane_index() * IN_A_LINE);
    return row;
}

template <typename Shape>
static __global__ void __launch_bounds__(CENTRE_THREADS, EDGE_BLOCKS)
    sum_edges(const __grid_constant__ edge_tables t, const __grid_constant__ dpa4c_chunk chunk,
              uint32_t warp_bytes) {
    follow_previous_kernel();
    const int32_t position = warp_in_grid();
    if (position == 0) {
        int32_t total = 0;
        for (int k = lane_index(); k < t.ntypes; k += WARP)
            total += (int32_t)chunk.counts[k];
        total = warp_sum(total);
        if (lane_index() == 0) *chunk.total = total;
    }
    const type_span span = span_at({chunk.counts, t.ntypes}, 1, position);
    if (span.count <= 0) return;
    const placed_centre c = place_centre(chunk, span.type, span.first_rank);
    if (lane_index() == 0) chunk.placed[position] = c;
    moment_sums<Shape> sums(t, warp_memory(warp_bytes), span.type);
    sums.add(fetch_row(chunk, c), uniform(c.overflows ? 0 : c.count));
    sums.finish(chunk.moments + (int64_t)position * chunk.pitch);
}

template <typename Shape>
static __global__ void __launch_bounds__(CENTRE_THREADS, EDGE_BLOCKS)
    pull_edges(const __grid_constant__ job job, const __grid_constant__ edge_tables t,
               const __grid_constant__ dpa4c_chunk chunk, const __grid_constant__ settle_args args,
               uint32_t warp_bytes) {
    follow_previous_kernel();
    /* The last centres' gradients are still in the cache. */
    const int32_t position = (int32_t)*chunk.total - 1 - warp_in_grid();
    if (position < 0) return;
    const placed_centre c = chunk.placed[position];
    if (!uniform(c.sound && c.fitted)) return;
    const edge *row = fetch_row(chunk, c);
    edge_puller<Shape> puller(t, warp_memory(warp_bytes), c.type, job, args.sums, args.summation);
    puller.begin(chunk.moments + (int64_t)position * chunk.pitch,
                 chunk.by_moments + (int64_t)position * chunk.pitch);
    puller.pull(row, uniform(c.count));
    puller.finish(c.atom);
}

static __global__ void __launch_bounds__(CENTRE_THREADS)
    add_repulsion(const __grid_constant__ job job, const __grid_constant__ zbl_term z,
                  const __grid_constant__ dpa4c_chunk chunk,
                  const __grid_constant__ settle_args args) {
    __shared__ sink_buffer buffers[CENTRE_WARPS];
    follow_previous_kernel();
    const int32_t position = warp_in_grid();
    if (position >= (int32_t)*chunk.total || !chunk.placed[position].sound) return;
    const placed_centre c = chunk.placed[position];
    const force_sink sink = {job, args.sums.atoms, args.summation, buffers[threadIdx.x / WARP],
                             lane_index()};
    const double energy = add_zbl(z, c.type, edges_of(chunk, c.number), c.count,
                                  wants_forces(&job) ? &sink : nullptr, c.atom);
    if (sink.lane == 0) args.sums.atoms[c.atom].energy += energy;
}

#endif
