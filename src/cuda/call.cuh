/* What the kernels of every stage share: a row's place, and how they report a fault. */
#ifndef ENVMAT_CUDA_CALL_CUH
#define ENVMAT_CUDA_CALL_CUH

#include "cuda/launch.h"
#include "cuda/warp.cuh"

/* From Hopper on, a kernel starts while the one before it still runs, which hides the launch. Each
 * calls this before it touches what an earlier kernel wrote. */
KERNEL_INLINE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Before that, a kernel may call this and then read what the kernel before the previous one wrote.
 * That one is complete, since a kernel lets the next start only when it has waited itself. */
KERNEL_INLINE void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

/* For a kernel that nearly always has nothing to do, so that the next one's launch is hidden too.
 * It must still follow the previous kernel, and the next must not call follow_earlier_kernels. */
KERNEL_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* A row's place in the batch, in 32 bits to spare registers. */
struct row_place {
    int32_t row, frame, index; /* the last within the frame */
    int32_t first_atom, natoms;
};

/* The whole warp calls this, and searches frames of unequal size 32 ways at a time. */
KERNEL_INLINE row_place place_of(const layout &frames, uint32_t row, int lane) {
    uint32_t low = frames.starts ? 0 : row / (uint32_t)frames.frame_rows;
    ROLLED
    for (uint32_t count = frames.starts ? (uint32_t)frames.nframes : 1; count > 1;) {
        count = (count + WARP - 1) / WARP;
        uint32_t own = low + lane * count;
        bool begun = own < frames.nframes && frames.starts[own].row <= row;
        low += (__popc(__ballot_sync(ALL_LANES, begun)) - 1) * count;
    }
    frame_span frame = frame_at(&frames, low);
    return {(int32_t)row, (int32_t)low, (int32_t)(row - frame.first_row), (int32_t)frame.first_atom,
            frame.natoms};
}

/* The start of a row of the caller's slots, or of the nlist that derivatives read. */
KERNEL_INLINE void prefetch_nlist(const job &job, uint32_t row, int lane) {
    const view &nlist = job.arrays[IN_NLIST];
    uint32_t start = lane * 64;
    if (start < job.descriptor.nnei * dtype_size(nlist.dtype))
        prefetch(row_at(&nlist, row) + start);
}

/* What a call's kernels leave for finish_call. */
struct report_scratch {
    struct tally *tally;
    /* Each frame has this many entries, for workers that check it side by side and would rather
     * store than clear and raise one. report_row_fault raises the first. */
    int faults_per_frame;
    fault_key *faults;
    /* With a search, for the rows that the report or a message may name. */
    double *nearest_r2;
    int32_t *nearest;
};

static inline report_scratch carve_report(carver *from, const scratch_sizes *sizes) {
    report_scratch s = {nullptr, 1, CARVE(from, fault_key, sizes->nframes + SPARE_PARTS)};
    s.nearest_r2 = CARVE(from, double, sizes->traits.searches ? sizes->natoms : 0);
    s.nearest = CARVE(from, int32_t, sizes->traits.searches ? sizes->natoms : 0);
    return s;
}

KERNEL_INLINE void report_faulty_frame(const report_scratch &s, int64_t frame) {
    raise_to(&s.tally->faulty_frame, ~(unsigned long long)frame);
}

KERNEL_INLINE void report_row_fault(const report_scratch &s, int64_t frame, int32_t i,
                                    fault_cause cause) {
    atomicMax(&s.faults[frame * s.faults_per_frame], make_fault_key(i, cause));
    report_faulty_frame(s, frame);
}

KERNEL_INLINE void report_call_fault(const report_scratch &s, fault_cause cause) {
    if (cause) raise_to(&s.tally->call_fault, (int32_t)(uint16_t)~cause);
}

#endif
