/* Starts the search for a consumer: begin_search once a call, then start_search for each range of
 * rows. */
#ifndef ENVMAT_CUDA_SEARCH_LAUNCH_CUH
#define ENVMAT_CUDA_SEARCH_LAUNCH_CUH

#include "cuda/launch.cuh"
#include "cuda/search/binning.cuh"
#include "cuda/search/few_rows.cuh"
#include "cuda/search/rows.cuh"

constexpr size_t LONG_ROWS_BYTES = (size_t)48 << 20;

/* A block for each row has memory to spare, so its consumer gets no overlay. */
template <typename Consumer>
static row_layout lay_out_few(const descriptor *desc) {
    return lay_out_row(desc, {Consumer::room(desc).own, 0}, true, FEW_THREADS);
}

/* Sets few_rows to the blocks that run at once, if a row fits on the chip. */
template <typename Consumer>
static cudaError_t fit_few_rows(const descriptor *desc, int device, int row_limit,
                                search_fit *fit) {
    size_t bytes = lay_out_few<Consumer>(desc).bytes;
    if (desc->nnei > FEW_SLOTS || bytes > (size_t)row_limit) return cudaSuccess;
    TRY_CUDA(cudaFuncSetAttribute(search_few_rows<Consumer>,
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, row_limit));
    TRY_CUDA(
        resident_blocks(search_few_rows<Consumer>, device, FEW_THREADS, bytes, &fit->few_rows));
    fit->few_rows = MIN(fit->few_rows, SPARE_PARTS);
    return cudaSuccess;
}

template <typename Consumer>
static cudaError_t fit_rows(const descriptor *desc, int device, search_fit *fit) {
    int shared_limit = 0;
    TRY_CUDA(
        cudaDeviceGetAttribute(&shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    const int row_limit = shared_limit / 2;
    TRY_CUDA(fit_few_rows<Consumer>(desc, device, row_limit, fit));

    fit->row_bytes = lay_out_row(desc, Consumer::room(desc), true).bytes;
    fit->rows_on_chip = fit->row_bytes <= (size_t)row_limit;
    if (!fit->rows_on_chip) {
        fit->row_bytes = lay_out_row(desc, Consumer::room(desc), false).bytes;
        fit->row_blocks = (int32_t)(LONG_ROWS_BYTES / fit->row_bytes);
        return cudaSuccess;
    }
    for (neighbor_source source : {FROM_SEARCH, FROM_CANDIDATES, FROM_SLOTS})
        TRY_CUDA(cudaFuncSetAttribute(search_kernel<Consumer, true>(source),
                                      cudaFuncAttributeMaxDynamicSharedMemorySize, row_limit));
    TRY_CUDA(cudaFuncSetAttribute(search_kernel<Consumer, true>(FROM_SEARCH, true),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, row_limit));
    return resident_blocks(search_kernel<Consumer, true>(FROM_SEARCH), device, WARP, fit->row_bytes,
                           &fit->row_blocks);
}

template <typename Consumer>
static cudaError_t fit_search(const descriptor *desc, int device, search_fit *fit) {
    int cooperative = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&cooperative, cudaDevAttrCooperativeLaunch, device));
    TRY_CUDA(
        resident_blocks(bin_atoms<Consumer>, device, BINNING_THREADS, 0, &fit->binning_blocks));
    if (!cooperative) fit->binning_blocks = 1;
    return fit_rows<Consumer>(desc, device, fit);
}

static inline bool has_few_rows(const job *job, const occupancy *o, const search_fit &fit) {
    const layout *frames = &job->layout;
    return !o->general_only && job->source == FROM_SEARCH && !frames->starts && frames->nrows &&
           frames->nrows <= fit.few_rows && frames->frame_atoms <= FEW_ATOMS;
}

static inline bool has_few_rows(const launcher *l) {
    return has_few_rows(l->job, l->occupancy, l->occupancy->search);
}

/* Completes what carve_search gave, for the launcher's call. */
static inline void share_out_frames(const launcher *l, search_scratch *s) {
    const layout *frames = &l->job->layout;
    int64_t allowed = MAX(l->occupancy->search.binning_blocks / frames->nframes, 1);
    s->tally = l->tally;
    s->parts = (int)MIN(frame_parts(frames, BINNING_ATOMS_PER_PART), allowed);
    s->faults_per_frame = has_few_rows(l) ? frames->frame_rows : s->parts;
    if (!l->lists || l->job->source != FROM_SEARCH || has_few_rows(l) ||
        !l->occupancy->search.rows_on_chip || !lists_fit(*frames, *s))
        s->skin = 0;
    s->left_behind = s->skin > 0 && l->lists->found;
}

/* A list in LAMMPS's form that is still there is on the device, and kernels mark its rows. */
static inline bool marks_rows(const job *job) {
    return job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS);
}

/* `items` is how many threads the consumer's `prepare` can keep busy. */
template <typename Consumer>
static cudaError_t begin_search(const launcher *l, const search_scratch &s,
                                const Consumer &consumer, int64_t items) {
    if (has_few_rows(l)) return cudaSuccess;
    const job *job = l->job;
    const layout *frames = &job->layout;
    if (marks_rows(job) && frames->nrows)
        TRY_CUDA(cudaMemsetAsync(s.listing, ROW_OMITTED, (size_t)frames->nrows, l->stream));
    if (s.parts > 1)
        return start(l, bin_atoms<Consumer>,
                     {frames->nframes * s.parts, BINNING_THREADS, FIRST_COOPERATIVE}, *job, s,
                     consumer);
    /* Most of a small frame's time is one thread's, so many of them want small blocks. */
    int threads = BINNING_THREADS;
    while (threads > 2 * WARP &&
           frames->nframes * threads >
               (int64_t)l->occupancy->search.binning_blocks * BINNING_THREADS &&
           frames->frame_atoms < 16 * threads)
        threads /= 2;
    int64_t helpers = MIN(divide_up(MAX(items, job->list.inum), threads), MAX_PARTS);
    return start(l, bin_atoms<Consumer>, {frames->nframes + helpers, threads, FIRST}, *job, s,
                 consumer);
}

/* A consumer may ask for at most `blocks` blocks, and for a carveout; 0 leaves each to the search.
 */
template <typename Consumer>
static cudaError_t start_search(const launcher *l, const search_scratch &s,
                                const Consumer &consumer, int64_t first, int64_t end,
                                int blocks = 0, unsigned carveout = 0) {
    const search_fit *fit = &l->occupancy->search;
    job job = *l->job;
    const descriptor *desc = &job.descriptor;
    if (has_few_rows(l)) {
        few_args args = {squared_cutoff(desc->rcut), lay_out_few<Consumer>(desc), (uint32_t)first};
        return start(l, search_few_rows<Consumer>,
                     {end - first, FEW_THREADS, FIRST, args.layout.bytes}, job, s, args, consumer);
    }
    if (marks_rows(&job)) job.list.listing = s.listing;
    search_args args = {squared_cutoff(desc->rcut),
                        lay_out_row(desc, Consumer::room(desc), fit->rows_on_chip), l->uint64_temp,
                        (uint32_t)first, (uint32_t)end};
    launch_shape shape = {row_blocks(fit, end - first), WARP, FOLLOWING,
                          fit->rows_on_chip ? fit->row_bytes : 0, carveout};
    if (blocks) shape.blocks = MIN(shape.blocks, blocks);
    auto kernel = fit->rows_on_chip ? search_kernel<Consumer, true>(job.source, s.skin > 0)
                                    : search_kernel<Consumer, false>(job.source);
    return start(l, kernel, shape, job, s, args, consumer);
}

#endif
