/* From the force sink's sums to the caller's arrays. */
#ifndef ENVMAT_CUDA_FORCES_DELIVER_CUH
#define ENVMAT_CUDA_FORCES_DELIVER_CUH

#include "common/forces/accumulator.h"
#include "cuda/report.cuh"

constexpr int DELIVERY_THREADS = 1024, DELIVERY_ATOMS_PER_PART = 256, FEW_FRAMES = 64;

/* Resident on a multiprocessor, which caps the registers. Only data-centre GPUs hold two. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int DELIVERY_BLOCKS = 2;
#else
constexpr int DELIVERY_BLOCKS = 1;
#endif

/* A block takes a part of a frame, and half a warp takes an atom. Given a record, one more block
 * finishes the call meanwhile. */
static __global__ void __launch_bounds__(DELIVERY_THREADS, DELIVERY_BLOCKS)
    deliver_forces(const __grid_constant__ job job, const force_sums sums, int parts,
                   const __grid_constant__ report_scratch report, record *record) {
    constexpr int AHEAD = 4;
    if (record && blockIdx.x == gridDim.x - 1) return finish_report(job, report, record);
    __shared__ double partial[DELIVERY_THREADS];
    follow_previous_kernel();
    frame_span frame = frame_at(&job.layout, blockIdx.x / parts);
    int part = (int)blockIdx.x % parts, component = (int)threadIdx.x % HALF_WARP;
    uint32_t end =
        component < (has(&job, OUT_ENERGY) || has(&job, OUT_ATOM_ENERGY) ? DELIVERED_WIDTH
                                                                         : SHARE_WIDTH)
            ? part_start(frame.natoms, part + 1, parts)
            : 0;
    const delivery to = delivery_of(&job, &frame, component);
    double sum = 0;
    const uint32_t step = blockDim.x / HALF_WARP;
    ROLLED
    for (uint32_t i = part_start(frame.natoms, part, parts) + threadIdx.x / HALF_WARP; i < end;
         i += AHEAD * step) {
        double values[AHEAD];
        for (int k = 0; k < AHEAD; ++k)
            values[k] = accumulated(sums.atoms + frame.first_atom + min(i + k * step, end - 1),
                                    component, job.deterministic);
        for (int k = 0; k < AHEAD; ++k)
            if (i + k * step < end) sum += deliver_value(&job, &to, i + k * step, values[k]);
    }
    partial[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= TOTAL_WIDTH) return;
    sum = 0;
    for (unsigned k = FORCE_WIDTH + threadIdx.x; k < blockDim.x; k += HALF_WARP)
        sum += partial[k];
    if (parts == 1)
        deliver_total(&job, frame.index, (int)threadIdx.x, sum);
    else
        sums.part_totals[blockIdx.x * TOTAL_WIDTH + threadIdx.x] = sum;
}

/* A block takes a frame of several parts, and a warp takes a component. */
static __global__ void deliver_totals(const __grid_constant__ job job, const force_sums sums,
                                      int parts) {
    follow_previous_kernel();
    int component = (int)threadIdx.x / WARP;
    double sum = 0;
    for (int part = lane_index(); part < parts; part += WARP)
        sum += sums.part_totals[(blockIdx.x * parts + part) * TOTAL_WIDTH + component];
    sum = warp_sum(sum);
    if (lane_index() == 0) deliver_total(&job, blockIdx.x, component, sum);
}

/* Given `report`, this also does what start_finish does. */
static inline cudaError_t start_delivery(const launcher *l, const force_sums &sums,
                                         const report_scratch *report = nullptr) {
    const job *job = l->job;
    int64_t nframes = job->layout.nframes;
    int parts = frame_parts(&job->layout, DELIVERY_ATOMS_PER_PART);
    /* More threads end a short call sooner. They round the totals otherwise, so forces from
     * net_deriv do without. */
    const bool hurried = job->potential && nframes <= FEW_FRAMES;
    int threads = parts > 1 || hurried ? DELIVERY_THREADS : PLAIN_THREADS;
    TRY_CUDA(start(l, deliver_forces, {nframes * parts + (report != nullptr), threads}, *job, sums,
                   parts, report ? *report : report_scratch{}, report ? l->record : nullptr));
    if (parts == 1 || !(has(job, OUT_VIRIAL) || has(job, OUT_ENERGY))) return cudaSuccess;
    return start(l, deliver_totals, {nframes, TOTAL_WIDTH * WARP}, *job, sums, parts);
}

#endif
