/* The last kernel of a call: from the tally to the record that the host reads. */
#ifndef ENVMAT_CUDA_REPORT_CUH
#define ENVMAT_CUDA_REPORT_CUH

#include "cuda/call.cuh"
#include "cuda/launch.cuh"

KERNEL_INLINE summary summarize(const job &job, const report_scratch &s) {
    const tally *t = s.tally;
    summary call = {};
    call.cut_rows = (int64_t)t->cut_rows;
    call.crowded_rows = (int64_t)t->crowded_rows;
    call.list_builds = (int64_t)t->list_builds;
    call.max_neighbors = t->max_neighbors;
    if (t->call_fault) note_fault(&call, (fault_cause)(uint16_t)~t->call_fault, {-1, -1, -1});
    if (t->faulty_frame) {
        frame_span frame = frame_at(&job.layout, (int64_t)~t->faulty_frame);
        fault_key key = s.faults[frame.index * s.faults_per_frame];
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

/* All that one block does. It leaves each frame's fault in its first entry, and the tally zero. */
KERNEL_INLINE void finish_report(const job &job, const report_scratch &s, record *record) {
    /* The record lies in host memory, so the reads start before the wait. */
    summary kept = {};
    if (threadIdx.x == 0) kept = record->summary;
    int32_t first_most =
        (int)threadIdx.x < job.descriptor.ntypes ? record->max_by_type[threadIdx.x] : 0;
    follow_previous_kernel();
    tally *t = s.tally;
    bool faulty = t->faulty_frame != 0;
    for (int64_t f = threadIdx.x; f < job.layout.nframes && (faulty || has(&job, OUT_FRAME_STATUS));
         f += blockDim.x) {
        fault_key key = 0;
        for (int k = 0; k < s.faults_per_frame && faulty; ++k)
            key = MAX(s.faults[f * s.faults_per_frame + k], key);
        s.faults[f * s.faults_per_frame] = key;
        if (has(&job, OUT_FRAME_STATUS))
            *(int32_t *)row_at(&job.arrays[OUT_FRAME_STATUS], f) =
                cause_status(fault_key_cause(key));
    }
    __syncthreads();
    if (threadIdx.x == 0 && (job.traits.searches || faulty || t->call_fault)) {
        summary call = summarize(job, s);
        merge_summary(&kept, &call, false);
        record->summary = kept;
        t->closest = t->faulty_frame = t->cut_rows = t->crowded_rows = t->list_builds = 0;
        t->call_fault = t->max_neighbors = 0;
    }
    for (int type = (int)threadIdx.x; type < job.descriptor.ntypes; type += blockDim.x) {
        int32_t most = t->max_by_type[type];
        if (most > (type == (int)threadIdx.x ? first_most : record->max_by_type[type]))
            record->max_by_type[type] = most;
        t->max_by_type[type] = 0;
    }
}

static __global__ void finish_call(const __grid_constant__ job job,
                                   const __grid_constant__ report_scratch s, record *record) {
    finish_report(job, s, record);
}

static inline cudaError_t start_finish(const launcher *l, const report_scratch &s) {
    return start(l, finish_call, {1, PLAIN_THREADS}, *l->job, s, l->record);
}

#endif
