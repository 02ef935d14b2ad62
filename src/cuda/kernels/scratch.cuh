/* The pieces of int_temp, and how kernels report a fault. */
#ifndef ENVMAT_CUDA_SCRATCH_CUH
#define ENVMAT_CUDA_SCRATCH_CUH

#include "common/accumulator.h"
#include "common/norm.h"
#include "common/rows.h"
#include "cuda/kernels/warp.cuh"
#include "cuda/launch.h"

/* A row's place in the batch, in 32 bits to spare registers. */
struct row_place {
    int32_t row, frame, index; /* the last within the frame */
    int32_t first_atom, natoms;
};

KERNEL_INLINE row_place place_of(const layout &frames, uint32_t row) {
    frame_span frame = frames.starts ? frame_of_row(&frames, row) : frame_at(&frames, row / (uint32_t)frames.frame_rows);
    return {(int32_t)row, uniform((int32_t)frame.index), uniform((int32_t)(row - frame.first_row)), uniform((int32_t)frame.first_atom), uniform(frame.natoms)};
}

/* Written only for rows that the report or a message may name. */
struct nearest_neighbor {
    real r2;
    int32_t index;
};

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
    nearest_neighbor *nearest;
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
        s.nearest = CARVE(from, nearest_neighbor, natoms);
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
