/* Launches the kernels. Compiled once for each precision. */
#include "cuda/launch.h"

#include "cuda/kernels/binning.cuh"
#include "cuda/kernels/derive.cuh"
#include "cuda/kernels/describe.cuh"
#include "cuda/kernels/few_rows.cuh"
#include "cuda/kernels/report.cuh"

#define TRY_CUDA(call)                                                                             \
    do {                                                                                           \
        cudaError_t tried = (call);                                                                \
        if (tried != cudaSuccess) return tried;                                                    \
    } while (0)

constexpr int PLAIN_THREADS = 256;
/* When float64 em_deriv is written, memory is the limit and this many warps on a multiprocessor
 * keep it busy. The shared memory that more would take does more good as cache. */
constexpr int WRITING_WARPS = 14;

constexpr size_t LONG_ROWS_BYTES = (size_t)48 << 20;

/* A call's first kernel waits for all that came before; the others may overlap the previous one. */
enum launch_kind { FOLLOWING, FIRST, FIRST_COOPERATIVE };

struct launch_shape {
    int64_t blocks;
    int threads;
    launch_kind kind;
    size_t shared_bytes;
    unsigned carveout; /* percent of on-chip memory to be shared memory; 0 for the default */
};

template <typename... Args>
static cudaError_t start(const launcher *l, void (*kernel)(Args...), launch_shape shape,
                         Args... args) {
    cudaLaunchAttribute attributes[2] = {}, *next = attributes;
    if (shape.kind == FIRST_COOPERATIVE) {
        next->id = cudaLaunchAttributeCooperative;
        next++->val.cooperative = 1;
    } else if (shape.kind == FOLLOWING && l->overlap) {
        next->id = cudaLaunchAttributeProgrammaticStreamSerialization;
        next++->val.programmaticStreamSerializationAllowed = 1;
    }
#if CUDART_VERSION >= 13000
    if (shape.carveout) {
        next->id = cudaLaunchAttributePreferredSharedMemoryCarveout;
        next++->val.sharedMemCarveout = shape.carveout;
    }
#endif
    cudaLaunchConfig_t config = {dim3((unsigned)shape.blocks),
                                 dim3((unsigned)shape.threads),
                                 shape.shared_bytes,
                                 l->stream,
                                 attributes,
                                 (unsigned)(next - attributes)};
    void *pointers[] = {&args...};
    ++*l->launches;
    return cudaLaunchKernelExC(&config, (const void *)kernel, pointers);
}

template <typename Kernel>
static cudaError_t resident_blocks(Kernel kernel, int device, int threads, size_t shared_bytes,
                                   int32_t *blocks) {
    int processors = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    TRY_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes));
    *blocks *= processors;
    return cudaSuccess;
}

/* Sets writing_carveout and writing_blocks, if WRITING_WARPS leave shared memory to spare. */
static cudaError_t fit_for_writing(int device, occupancy *o) {
    cudaFuncAttributes compiled;
    int processors = 0, available = 0, reserved = 0;
    TRY_CUDA(cudaFuncGetAttributes(&compiled, describe_kernel<true>(FROM_SEARCH)));
    TRY_CUDA(
        cudaDeviceGetAttribute(&available, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device));
    TRY_CUDA(cudaDeviceGetAttribute(&reserved, cudaDevAttrReservedSharedMemoryPerBlock, device));
    TRY_CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    size_t each = o->row_bytes + compiled.sharedSizeBytes + reserved;
    size_t percent = round_up(100 * WRITING_WARPS * each / available + 1, 5);
    if (percent >= 100 || CUDART_VERSION < 13000) return cudaSuccess;
    o->writing_carveout = (int32_t)percent;
    o->writing_blocks = (int32_t)(percent * available / 100 / each) * processors;
    return cudaSuccess;
}

/* Sets few_rows to the blocks that run at once, if a row fits on the chip. */
static cudaError_t fit_few_rows(const model *m, int device, int shared_limit, occupancy *o) {
    size_t bytes = lay_out_row(m, true, FEW_THREADS).bytes;
    if (m->nnei > FEW_SLOTS || bytes > (size_t)shared_limit / 2) return cudaSuccess;
    TRY_CUDA(cudaFuncSetAttribute(describe_few_rows, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  shared_limit / 2));
    TRY_CUDA(resident_blocks(describe_few_rows, device, FEW_THREADS, bytes, &o->few_rows));
    o->few_rows = MIN(o->few_rows, SPARE_PARTS);
    return cudaSuccess;
}

static cudaError_t fit(const model *m, int device, occupancy *o) {
    int shared_limit = 0, cooperative = 0;
    TRY_CUDA(
        cudaDeviceGetAttribute(&shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    TRY_CUDA(cudaDeviceGetAttribute(&cooperative, cudaDevAttrCooperativeLaunch, device));
    TRY_CUDA(resident_blocks(bin_atoms, device, BINNING_THREADS, 0, &o->binning_blocks));
    if (!cooperative) o->binning_blocks = 1;
    cudaFuncAttributes compiled;
    TRY_CUDA(cudaFuncGetAttributes(&compiled, finish_call));
    o->can_overlap = compiled.ptxVersion >= 90;
    TRY_CUDA(resident_blocks(derive_rows<true>, device, DERIVE_WARPS * WARP, 0, &o->derive_blocks));
    TRY_CUDA(fit_few_rows(m, device, shared_limit, o));

    o->row_bytes = lay_out_row(m, true).bytes;
    o->rows_on_chip = o->row_bytes <= (size_t)shared_limit / 2;
    if (o->rows_on_chip) {
        for (neighbor_source source : {FROM_SEARCH, FROM_CANDIDATES, FROM_SLOTS})
            TRY_CUDA(cudaFuncSetAttribute(describe_kernel<true>(source),
                                          cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          shared_limit / 2));

        TRY_CUDA(fit_for_writing(device, o));
        return resident_blocks(describe_kernel<true>(FROM_SEARCH), device, WARP, o->row_bytes,
                               &o->describe_blocks);
    }
    o->row_bytes = lay_out_row(m, false).bytes;
    o->describe_blocks = (int32_t)(LONG_ROWS_BYTES / o->row_bytes);
    return cudaSuccess;
}

static size_t int_temp_bytes(const scratch_sizes *sizes, operation op) {
    carver measure = {};
    carve_scratch(&measure, sizes, op);
    return measure.used;
}

static bool has_few_rows(const launcher *l) {
    const layout *frames = &l->job->layout;
    return l->job->op == OP_DESCRIBE && l->job->source == FROM_SEARCH && !frames->starts &&
           frames->nrows && frames->nrows <= l->occupancy->few_rows &&
           frames->frame_atoms <= FEW_ATOMS;
}

static scratch scratch_of(const launcher *l) {
    const layout *frames = &l->job->layout;
    scratch_sizes sizes = sizes_of(l->job);
    carver room = {l->int_temp, 0};
    scratch s = carve_scratch(&room, &sizes, l->job->op);
    s.tally = l->tally;
    if (has_few_rows(l)) {
        s.parts = frames->frame_rows;
    } else if (l->job->op == OP_DESCRIBE) {
        int64_t allowed = MAX(l->occupancy->binning_blocks / frames->nframes, 1);
        s.parts = (int)MIN(frame_parts(frames, BINNING_ATOMS_PER_PART), allowed);
    } else {
        s.parts = frame_parts(frames, DELIVERY_ATOMS_PER_PART);
    }
    return s;
}

/* A list in LAMMPS's form that is still there is on the device, and kernels mark its rows. */
static bool marks_rows(const job *job) {
    return job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS);
}

static cudaError_t begin(const launcher *l) {
    if (has_few_rows(l)) return cudaSuccess;
    const job *job = l->job;
    const layout *frames = &job->layout;
    scratch s = scratch_of(l);
    int64_t table_items = MAX(norm_items(&job->model, norm_types(job)), job->list.inum);
    if (job->op != OP_DESCRIBE) {
        int64_t items = MAX(table_items, s.sums ? 2 * frames->natoms : frames->nframes);
        int64_t blocks = MIN(items / PLAIN_THREADS + 1, l->occupancy->derive_blocks);
        return start(l, prepare_derivatives, {blocks, PLAIN_THREADS, FIRST}, *job, s);
    }
    if (marks_rows(job) && frames->nrows)
        TRY_CUDA(cudaMemsetAsync(s.listing, ROW_OMITTED, (size_t)frames->nrows, l->stream));
    if (s.parts > 1)
        return start(l, bin_atoms, {frames->nframes * s.parts, BINNING_THREADS, FIRST_COOPERATIVE},
                     *job, s);
    /* Most of a small frame's time is one thread's, so many of them want small blocks. */
    int threads = BINNING_THREADS;
    while (threads > 2 * WARP &&
           frames->nframes * threads > (int64_t)l->occupancy->binning_blocks * BINNING_THREADS &&
           frames->frame_atoms < 16 * threads)
        threads /= 2;
    int64_t helpers = MIN(divide_up(table_items, threads), MAX_PARTS);
    return start(l, bin_atoms, {frames->nframes + helpers, threads, FIRST}, *job, s);
}

static cudaError_t rows(const launcher *l, int pass, int64_t first, int64_t end) {
    const occupancy *o = l->occupancy;
    job job = *l->job;
    scratch s = scratch_of(l);
    if (job.op != OP_DESCRIBE) {
        summation sum = !job.deterministic ? SUM_FLOATING : pass ? SUM_FIXED : SUM_MEASURE;
        derive_args args = {cutoff_of(&job.model), sum, (uint32_t)first, (uint32_t)end};
        int64_t blocks = divide_up(end - first, DERIVE_WARPS);
        if (job.op != OP_FORCES)
            return start(l, derive_rows<false>, {blocks, DERIVE_WARPS * WARP}, job, s, args);
        return start(l, derive_rows<true>, {MIN(blocks, o->derive_blocks), DERIVE_WARPS * WARP},
                     job, s, args);
    }
    if (has_few_rows(l)) {
        few_args args = {cutoff_of(&job.model), lay_out_row(&job.model, true, FEW_THREADS),
                         (uint32_t)first};
        return start(l, describe_few_rows, {end - first, FEW_THREADS, FIRST, args.layout.bytes},
                     job, s, args);
    }
    if (marks_rows(&job)) job.list.listing = s.listing;
    describe_args args = {cutoff_of(&job.model), lay_out_row(&job.model, o->rows_on_chip),
                          l->uint64_temp,        (uint32_t)first,
                          (uint32_t)end,         bulk_outputs(&job)};
    launch_shape shape = {describe_blocks(o, end - first), WARP, FOLLOWING,
                          o->rows_on_chip ? o->row_bytes : 0};
    if (EVM_REAL_BITS == 64 && job.model.ncol == 4 && has(&job, OUT_EM_DERIV) &&
        o->writing_carveout) {
        shape.carveout = o->writing_carveout;
        /* The carveout is a hint, and fewer blocks enforce it. Batches of small frames, whose atoms
         * stay in any cache, are faster without that. */
        if (s.parts > 1) shape.blocks = MIN(shape.blocks, o->writing_blocks);
    }
    auto kernel =
        o->rows_on_chip ? describe_kernel<true>(job.source) : describe_kernel<false>(job.source);
    return start(l, kernel, shape, job, s, args);
}

static cudaError_t end(const launcher *l) {
    const job *job = l->job;
    const layout *frames = &job->layout;
    scratch s = scratch_of(l);
    if (job->op == OP_FORCES) {
        int threads = s.parts > 1 ? DELIVERY_THREADS : PLAIN_THREADS;
        TRY_CUDA(start(l, deliver_forces, {frames->nframes * s.parts, threads}, *job, s));
        if (s.parts > 1 && has(job, OUT_VIRIAL))
            TRY_CUDA(start(l, deliver_virials, {frames->nframes, VIRIAL_WIDTH * WARP}, *job, s));
    }
    TRY_CUDA(start(l, finish_call, {1, PLAIN_THREADS}, *job, s, l->record));
    if (!has(job, OUT_STATISTICS) || !frames->nrows) return cudaSuccess;
    return start(l, add_statistics, {divide_up(frames->nrows, PLAIN_THREADS), PLAIN_THREADS}, *job,
                 s);
}

/* Kernel arguments may take 4,096 bytes. */
constexpr int PARCEL_WORDS = 504;
struct parcel {
    uint64_t words[PARCEL_WORDS];
};

static __global__ void unwrap(uint64_t *to, const __grid_constant__ parcel from) {
    to[threadIdx.x] = from.words[threadIdx.x];
}

static cudaError_t write_bytes(const launcher *l, void *to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += sizeof(parcel)) {
        parcel next = {};
        size_t size = MIN(bytes - done, sizeof next);
        memcpy(&next, (const char *)from + done, size);
        TRY_CUDA(start(l, unwrap, {1, (int)(size / sizeof(uint64_t)), FIRST},
                       (uint64_t *)((char *)to + done), next));
    }
    return cudaSuccess;
}

const kernel_set VARIANT(evm_cuda_kernels) = {fit, int_temp_bytes, begin, rows, end, write_bytes};
