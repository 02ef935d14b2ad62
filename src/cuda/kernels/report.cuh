/* The last kernels of a call: from the tally to the record that the host reads, and statistics. */
#ifndef ENVMAT_CUDA_REPORT_CUH
#define ENVMAT_CUDA_REPORT_CUH

#include "cuda/kernels/scratch.cuh"

KERNEL_INLINE summary summarize(const job &job, const scratch &s) {
    const tally *t = s.tally;
    summary call = {};
    call.cut_rows = (int64_t)t->cut_rows;
    call.max_neighbors = t->max_neighbors;
    if (t->call_fault) note_fault(&call, (fault_cause)(uint16_t)~t->call_fault, {-1, -1, -1});
    if (t->faulty_frame) {
        frame_span frame = frame_at(&job.layout, (int64_t)~t->faulty_frame);
        fault_key key = s.faults[frame.index * s.parts];
        atom_pair at = {frame.index, fault_key_atom(key), -1};
        if (fault_key_cause(key) == CAUSE_COINCIDENT)
            at.other = s.nearest[frame.first_row + at.atom];
        note_fault(&call, fault_key_cause(key), at);
    }
    if (t->closest) {
        int64_t row = (uint32_t)~t->closest;
        frame_span frame = frame_of_row(&job.layout, row);
        note_pair(&call, s.nearest_r2[row],
                  {frame.index, (int32_t)(row - frame.first_row), s.nearest[row]});
    }
    return call;
}

/* One block. It leaves each frame's fault in its part 0, and the tally zero. */
static __global__ void finish_call(const __grid_constant__ job job,
                                   const __grid_constant__ scratch s, record *record) {
    /* The record lies in host memory, so the reads start before the wait. */
    summary kept = {};
    if (threadIdx.x == 0) kept = record->summary;
    int32_t first_most = (int)threadIdx.x < job.model.ntypes ? record->max_by_type[threadIdx.x] : 0;
    follow_previous_kernel();
    tally *t = s.tally;
    bool faulty = t->faulty_frame != 0;
    for (int64_t f = threadIdx.x; f < job.layout.nframes && (faulty || has(&job, OUT_FRAME_STATUS));
         f += blockDim.x) {
        fault_key key = 0;
        for (int part = 0; part < s.parts && faulty; ++part)
            key = MAX(s.faults[f * s.parts + part], key);
        s.faults[f * s.parts] = key;
        if (has(&job, OUT_FRAME_STATUS))
            *(int32_t *)row_at(&job.arrays[OUT_FRAME_STATUS], f) =
                cause_status(fault_key_cause(key));
    }
    __syncthreads();
    if (threadIdx.x == 0 && (job.op == OP_DESCRIBE || faulty || t->call_fault)) {
        summary call = summarize(job, s);
        merge_summary(&kept, &call, false);
        record->summary = kept;
        t->closest = t->faulty_frame = t->cut_rows = 0;
        t->call_fault = t->max_neighbors = 0;
    }
    for (int type = (int)threadIdx.x; type < job.model.ntypes; type += blockDim.x) {
        int32_t most = t->max_by_type[type];
        if (most > (type == (int)threadIdx.x ? first_most : record->max_by_type[type]))
            record->max_by_type[type] = most;
        t->max_by_type[type] = 0;
    }
}

/* A thread takes a row, and its warp adds up one type at a time. */
static __global__ void add_statistics(const __grid_constant__ job job,
                                      const __grid_constant__ scratch s) {
    follow_previous_kernel();
    int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    row_moments own = {{}, VIRTUAL_ATOM};
    if (row < job.layout.nrows && !s.faults[frame_of_row(&job.layout, row).index * s.parts])
        own = s.moments[row];
    for (int32_t type; (type = warp_max(own.type)) >= 0;) {
        double *sums = (double *)row_at(&job.arrays[OUT_STATISTICS], type);
        for (int k = 0; k < ENVMAT_STATISTICS_WIDTH; ++k) {
            double share = k == SUM_ROWS ? 1 : (double)own.sums[k - SUM_RADIAL];
            double sum = warp_sum(own.type == type ? share : 0);
            if (lane_index() == 0) atomicAdd(&sums[k], sum);
        }
        if (own.type == type) own.type = VIRTUAL_ATOM;
    }
}

#endif
