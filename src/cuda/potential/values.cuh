/* What the driver does for a model that gives values, whatever its engine: before that runs, it
 * takes the centres of other types out of the chunk, and at the end it adds up each frame. */
#ifndef ENVMAT_CUDA_POTENTIAL_VALUES_CUH
#define ENVMAT_CUDA_POTENTIAL_VALUES_CUH

#include "cuda/edges/energies.cuh"
#include "cuda/forces/deliver.cuh"
#include "cuda/potential/value_sink.cuh"

constexpr int VALUE_ROWS_PER_PART = 512, LEAST_VALUE_ROWS = 32, VALUES_PER_PART = 8192;

struct value_scratch : value_sink {
    double *part_sums; /* for each part of a frame: its count, and then its values */

    __host__ __device__ int32_t pitch() const { return 1 + head.width; }
};

static inline value_scratch carve_values(carver *from, const scratch_sizes *sizes, const head &h) {
    value_scratch s = {{h}};
    if (!h.width) return s;
    s.counted = CARVE(from, double, sizes->natoms);
    s.copy = CARVE(from, double, sizes->natoms *h.width);
    s.part_sums = CARVE(from, double, (int64_t)SPARE_PARTS *s.pitch());
    return s;
}

/* Half a warp takes a centre. One of another type becomes virtual, unless it is at fault or
 * `passes_messages`. Those that no engine will see get their results here, and the counts leave the
 * tally. */
static __global__ void __launch_bounds__(PLAIN_THREADS)
    select_centres(const __grid_constant__ job job, const __grid_constant__ edge_chunk chunk,
                   const __grid_constant__ value_sink sink,
                   const __grid_constant__ settle_args args, bool passes_messages) {
    follow_previous_kernel();
    for (int t = (int)threadIdx.x; t < job.descriptor.ntypes && blockIdx.x == 0;
         t += PLAIN_THREADS) {
        chunk.counts[t] = !sink.head.selected[t] ? 0
                          : chunk.tallied        ? chunk.tallied[t]
                                                 : chunk.counts[t];
        if (chunk.tallied) chunk.tallied[t] = 0;
    }
    const int32_t own =
        (int32_t)(blockIdx.x * (PLAIN_THREADS / HALF_WARP) + threadIdx.x / HALF_WARP);
    const int lane = lane_index() % HALF_WARP;
    const chunk_centre c = chunk.centres[min(own, chunk.nrows - 1)];
    const frame_span frame = frame_at(&job.layout, c.frame);
    const view atype = frame_input(&job, &frame, IN_ATYPE);
    const bool selected =
        c.count >= 0 && sink.head.selected[read_type(&atype, c.atom - frame.first_atom)];
    const bool dropped = own < chunk.nrows && c.count >= 0 && !selected && !passes_messages;
    const bool sound = settle_energy(job, args, c, 0, dropped);
    __syncwarp();
    if (own >= chunk.nrows) return;
    if (lane == 0) sink.counted[c.row] = selected;
    if (selected) return;
    const bool faulty = dropped ? !sound : c.count == FAULTY_ATOM;
    sink.blank(job, c.row, faulty ? (double)NAN : 0, lane, HALF_WARP);
    if (lane == 0 && dropped) chunk.centres[own].count = VIRTUAL_ATOM;
    if (lane == 0 && !dropped && faulty) spoil_atom(&args.sums.atoms[c.atom], args.summation);
}

/* Follows the search. An engine then finds the counts in `chunk.counts`. */
static inline cudaError_t start_selection(const launcher *l, edge_chunk &chunk,
                                          const value_sink &sink, const settle_args &results) {
    const edge_chunk given = chunk;
    chunk.tallied = nullptr;
    return start(l, select_centres,
                 {divide_up(chunk.nrows, PLAIN_THREADS / HALF_WARP), PLAIN_THREADS}, *l->job, given,
                 sink, results, l->graphs != nullptr);
}

/* By a block, in a fixed order. `column` gives each one's view. One thread calls `give` with each
 * column's number and sum, and a barrier follows the sum of column 0. */
template <typename Source, typename Visitor>
KERNEL_INLINE void sum_columns(Source column, int32_t count, int32_t pitch, Visitor give) {
    constexpr int AHEAD = 16; /* loads that are under way */
    __shared__ double partial[PLAIN_THREADS];
    const int across = min(pitch, PLAIN_THREADS), down = PLAIN_THREADS / across;
    const int thread = (int)threadIdx.x;
    ROLLED
    for (int32_t first = 0; first < pitch; first += across) {
        const int32_t k = first + thread % across;
        const int32_t end = k < pitch && thread < across * down ? count : 0;
        const view rows = column(k);
        double sum = 0;
        ROLLED
        for (int64_t i = thread / across; i < end; i += AHEAD * down) {
            double terms[AHEAD];
            for (int n = 0; n < AHEAD; ++n)
                terms[n] = i + n * down < end ? *(const double *)row_at(&rows, i + n * down) : 0;
            for (int half = AHEAD / 2; half; half /= 2)
                for (int n = 0; n < half; ++n)
                    terms[n] += terms[n + half];
            sum += terms[0];
        }
        partial[thread] = sum;
        __syncthreads();
        for (int n = 1; n < down && thread < across; ++n)
            sum += partial[n * across + thread];
        if (k == 0 && thread == 0) give(k, sum);
        __syncthreads();
        if (k > 0 && k < pitch && thread < across) give(k, sum);
    }
}

/* A block takes one of a frame's `parts`; or, if `of_parts`, all their sums. Given a record, one
 * more block finishes the call meanwhile. */
static __global__ void __launch_bounds__(PLAIN_THREADS)
    sum_values(const __grid_constant__ job job, const __grid_constant__ value_scratch s, int parts,
               bool of_parts, const __grid_constant__ report_scratch report, record *record) {
    if (record && blockIdx.x == gridDim.x - 1) return finish_report(job, report, record);
    __shared__ double counted;
    follow_previous_kernel();
    const int64_t block = blockIdx.x, pitch = s.pitch();
    const frame_span frame = frame_at(&job.layout, of_parts ? block : block / parts);
    const int part = (int)(block % parts);
    const int32_t first = part_start(frame.nrows, part, parts);
    const view values =
        s.copy ? view{(char *)s.copy, s.head.width * sizeof(double)} : job.arrays[OUT_ATOM_VALUE];
    const auto column = [&](int32_t k) -> view {
        if (of_parts)
            return {(char *)(s.part_sums + block * parts * pitch + k), pitch * sizeof(double)};
        if (!k) return {(char *)(s.counted + frame.first_row + first), sizeof(double)};
        return {row_at(&values, frame.first_row + first) + (k - 1) * sizeof(double), values.pitch};
    };
    sum_columns(column, of_parts ? parts : part_start(frame.nrows, part + 1, parts) - first,
                s.pitch(), [&](int32_t k, double sum) {
                    if (parts > 1 && !of_parts)
                        s.part_sums[block * pitch + k] = sum;
                    else if (k == 0)
                        counted = s.head.intensive ? MAX(sum, 1) : 1;
                    else
                        ((double *)row_at(&job.arrays[OUT_VALUE], frame.index))[k - 1] =
                            sum / counted;
                });
}

/* In place of start_delivery, which it leaves out if the call wants only values. */
static inline cudaError_t start_value_delivery(const launcher *l, const force_sums &sums,
                                               const value_scratch &s,
                                               const report_scratch &report) {
    const job *job = l->job;
    if (wants_forces(job) || has(job, OUT_ENERGY) || has(job, OUT_ATOM_ENERGY))
        TRY_CUDA(start_delivery(l, sums));
    if (!has(job, OUT_VALUE)) return start_finish(l, report);
    const int64_t nframes = job->layout.nframes;
    const int rows = MAX(MIN(VALUES_PER_PART / s.pitch(), VALUE_ROWS_PER_PART), LEAST_VALUE_ROWS);
    const int parts = frame_parts(&job->layout, rows);
    TRY_CUDA(start(l, sum_values, {nframes * parts + 1, PLAIN_THREADS}, *job, s, parts, false,
                   report, l->record));
    if (parts == 1) return cudaSuccess;
    return start(l, sum_values, {nframes, PLAIN_THREADS}, *job, s, parts, true, report,
                 (record *)nullptr);
}

#endif
