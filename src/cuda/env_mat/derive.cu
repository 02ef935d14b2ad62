/* Starts the kernels for forces and gradients. Compiled once for each precision. */
#include "cuda/env_mat/derive.cuh"
#include "cuda/forces/deliver.cuh"
#include "cuda/report.cuh"

static cudaError_t fit(const descriptor *, const struct potential *, int device, occupancy *o) {
    return resident_blocks(derive_rows<true>, device, DERIVE_WARPS * WARP, 0, &o->blocks);
}

static derive_scratch carve_scratch(carver *from, const scratch_sizes *sizes) {
    derive_scratch s = {carve_report(from, sizes)};
    s.norm = CARVE(from, real, 2 * norm_items(sizes->descriptor, sizes->norm_types));
    if (sizes->traits.sums_forces) s.sums = carve_sums(from, sizes);
    return s;
}

static size_t int_temp_bytes(const scratch_sizes *sizes) {
    carver measure = {};
    carve_scratch(&measure, sizes);
    return measure.used;
}

static derive_scratch scratch_of(const launcher *l) {
    scratch_sizes sizes = sizes_of(l->job);
    carver room = {l->int_temp, 0};
    derive_scratch s = carve_scratch(&room, &sizes);
    s.tally = l->tally;
    return s;
}

static cudaError_t begin(const launcher *l) {
    const job *job = l->job;
    int64_t to_clear = job->traits.sums_forces ? 2 * job->layout.natoms : job->layout.nframes;
    int64_t items = MAX(norm_items(&job->descriptor, norm_types(job)), to_clear);
    int64_t blocks = MIN(items / PLAIN_THREADS + 1, l->occupancy->blocks);
    return start(l, prepare_derivatives, {blocks, PLAIN_THREADS, FIRST}, *job, scratch_of(l));
}

static cudaError_t rows(const launcher *l, int pass, int64_t first, int64_t end) {
    const job *job = l->job;
    derive_args args = {cutoff_of(&job->descriptor), summation_of(job, pass), (uint32_t)first,
                        (uint32_t)end};
    launch_shape shape = {divide_up(end - first, DERIVE_WARPS), DERIVE_WARPS * WARP};
    if (!job->traits.sums_forces)
        return start(l, derive_rows<false>, shape, *job, scratch_of(l), args);
    shape.blocks = MIN(shape.blocks, l->occupancy->blocks);
    return start(l, derive_rows<true>, shape, *job, scratch_of(l), args);
}

static cudaError_t end(const launcher *l) {
    derive_scratch s = scratch_of(l);
    return l->job->traits.sums_forces ? start_delivery(l, s.sums, &s) : start_finish(l, s);
}

const kernel_set VARIANT(evm_cuda_derive) = {fit, int_temp_bytes, begin, rows, end};
