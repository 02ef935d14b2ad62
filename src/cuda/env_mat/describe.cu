/* The environment matrix: a warp takes a centre from search to stores, and writes each byte once.
 * Compiled once for each precision. */
#include "cuda/env_mat/statistics.cuh"
#include "cuda/env_mat/write_row.cuh"
#include "cuda/report.cuh"
#include "cuda/search/launch.cuh"

/* When float64 em_deriv is written, memory is the limit and this many warps on a multiprocessor
 * keep it busy. The shared memory that more would take does more good as cache. */
constexpr int WRITING_WARPS = 14;

/* Sets the carveout and the blocks, if WRITING_WARPS leave shared memory to spare. */
static cudaError_t fit_for_writing(int device, occupancy *o) {
    cudaFuncAttributes compiled;
    int processors = 0, available = 0, reserved = 0;
    TRY_CUDA(cudaFuncGetAttributes(&compiled, search_kernel<row_writer, true>(FROM_SEARCH)));
    TRY_CUDA(
        cudaDeviceGetAttribute(&available, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device));
    TRY_CUDA(cudaDeviceGetAttribute(&reserved, cudaDevAttrReservedSharedMemoryPerBlock, device));
    TRY_CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    size_t each = o->search.row_bytes + compiled.sharedSizeBytes + reserved;
    size_t percent = round_up(100 * WRITING_WARPS * each / available + 1, 5);
    if (percent >= 100 || CUDART_VERSION < 13000) return cudaSuccess;
    o->carveout = (int32_t)percent;
    o->blocks = (int32_t)(percent * available / 100 / each) * processors;
    return cudaSuccess;
}

static cudaError_t fit(const descriptor *desc, const struct potential *, int device, occupancy *o) {
    TRY_CUDA(fit_search<row_writer>(desc, device, &o->search));
    return o->search.rows_on_chip ? fit_for_writing(device, o) : cudaSuccess;
}

struct describe_scratch {
    search_scratch search;
    row_writer writer;
};

static describe_scratch carve_scratch(carver *from, const scratch_sizes *sizes) {
    describe_scratch s = {carve_search(from, sizes)};
    s.writer.norm = CARVE(from, real, 2 * norm_items(sizes->descriptor, sizes->norm_types));
    s.writer.moments = CARVE(from, row_moments, sizes->natoms);
    return s;
}

static size_t int_temp_bytes(const scratch_sizes *sizes) {
    carver measure = {};
    carve_scratch(&measure, sizes);
    return measure.used;
}

static describe_scratch scratch_of(const launcher *l) {
    scratch_sizes sizes = sizes_of(l->job);
    carver room = {l->int_temp, 0};
    describe_scratch s = carve_scratch(&room, &sizes);
    share_out_frames(l, &s.search);
    s.writer.cut = cutoff_of(&l->job->descriptor);
    s.writer.bulk = bulk_outputs(l->job);
    return s;
}

static cudaError_t begin(const launcher *l) {
    describe_scratch s = scratch_of(l);
    return begin_search(l, s.search, s.writer, norm_items(&l->job->descriptor, norm_types(l->job)));
}

static cudaError_t rows(const launcher *l, int, int64_t first, int64_t end) {
    describe_scratch s = scratch_of(l);
    if (EVM_REAL_BITS != 64 || l->job->descriptor.ncol != 4 || !has(l->job, OUT_EM_DERIV))
        return start_search(l, s.search, s.writer, first, end);
    /* The carveout is a hint, and fewer blocks enforce it. Batches of small frames, whose atoms
     * stay in any cache, are faster without that. */
    int blocks = s.search.parts > 1 ? l->occupancy->blocks : 0;
    return start_search(l, s.search, s.writer, first, end, blocks, l->occupancy->carveout);
}

static cudaError_t end(const launcher *l) {
    const job *job = l->job;
    describe_scratch s = scratch_of(l);
    TRY_CUDA(start_finish(l, s.search));
    if (!has(job, OUT_STATISTICS) || !job->layout.nrows) return cudaSuccess;
    return start(l, add_statistics, {divide_up(job->layout.nrows, PLAIN_THREADS), PLAIN_THREADS},
                 *job, (report_scratch)s.search, (const row_moments *)s.writer.moments);
}

const kernel_set VARIANT(evm_cuda_describe) = {fit, int_temp_bytes, begin, rows, end};
