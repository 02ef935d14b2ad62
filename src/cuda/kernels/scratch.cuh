/* The pieces of int_temp, and how kernels report a fault. */
#ifndef ENVMAT_CUDA_SCRATCH_CUH
#define ENVMAT_CUDA_SCRATCH_CUH

#include "common/accumulator.h"
#include "common/norm.h"
#include "common/rows.h"
#include "cuda/kernels/warp.cuh"
#include "cuda/launch.h"

/* From Hopper on, a kernel starts while the one before it still runs, which hides the launch. Each
 * calls this before it touches what an earlier kernel wrote. */
KERNEL_INLINE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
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
    const table &nlist = job.arrays[IN_NLIST];
    uint32_t start = lane * 64;
    if (start < job.model.nnei * dtype_size(nlist.dtype)) prefetch(row_at(&nlist, row) + start);
}

struct scratch {
    struct tally *tally;
    int parts;         /* of each frame */
    fault_key *faults; /* [nframes][parts]; those of rows go to part 0 */
    real *norm;
    /* The environment matrix. */
    grid *grids;
    extent *extents;
    int32_t *part_totals, *starts;
    atom *atoms;
    home *homes;
    atom *binned;
    int4 *binned_wraps; /* and in w the tag and type */
    uint8_t *listing;
    real *nearest_r2; /* these two only for rows that the report or a message may name */
    int32_t *nearest;
    row_moments *moments;
    /* Forces. */
    accumulator *sums;
    double *part_virials;
};

static scratch carve_scratch(carver *from, const scratch_sizes *sizes, operation op) {
    int64_t natoms = sizes->natoms, items = sizes->nframes + SPARE_PARTS;
    scratch s = {};
    s.faults = CARVE(from, fault_key, items);
    s.norm = CARVE(from, real, 2 * norm_items(sizes->model, sizes->norm_types));
    if (op == OP_DESCRIBE) {
        s.grids = CARVE(from, grid, sizes->nframes);
        s.extents = CARVE(from, extent, items);
        s.part_totals = CARVE(from, int32_t, items);
        s.starts = CARVE(from, int32_t, table_start(natoms, sizes->nframes));
        s.atoms = CARVE(from, atom, natoms);
        s.homes = CARVE(from, home, natoms);
        s.binned = CARVE(from, atom, natoms);
        s.binned_wraps = CARVE(from, int4, natoms);
        s.listing = CARVE(from, uint8_t, natoms);
        s.nearest_r2 = CARVE(from, real, natoms);
        s.nearest = CARVE(from, int32_t, natoms);
        s.moments = CARVE(from, row_moments, natoms);
    } else if (op == OP_FORCES) {
        s.sums = CARVE(from, accumulator, natoms);
        s.part_virials = CARVE(from, double, items *VIRIAL_WIDTH);
    }
    return s;
}

KERNEL_INLINE void report_faulty_frame(const scratch &s, int64_t frame) {
    raise_to(&s.tally->faulty_frame, ~(unsigned long long)frame);
}

KERNEL_INLINE void report_row_fault(const scratch &s, int64_t frame, int32_t i, fault_cause cause) {
    atomicMax(&s.faults[frame * s.parts], make_fault_key(i, cause));
    report_faulty_frame(s, frame);
}

KERNEL_INLINE void report_call_fault(const scratch &s, fault_cause cause) {
    if (cause) raise_to(&s.tally->call_fault, (int32_t)(uint16_t)~cause);
}

KERNEL_INLINE void share_out_norm(const job &job, const scratch &s, int64_t first, int64_t step) {
    int plane = padded_slots(&job.model), ncol = job.model.ncol;
    for (int64_t k = first; k < norm_items(&job.model, norm_types(&job)); k += step) {
        int column = (int)k / plane;
        report_call_fault(s, fill_norm(&job, s.norm, column / ncol, column % ncol, (int)k % plane));
    }
}

#endif
