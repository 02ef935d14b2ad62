/* A checked call, as kernels see it. Plain data, so that it can be a CUDA kernel's argument. */
#ifndef ENVMAT_COMMON_JOB_H
#define ENVMAT_COMMON_JOB_H

#include "common/layout.h"
#include "common/view.h"

enum { MAX_TYPES = 1024, MAX_SLOTS = 65535 };

/* The table in api/array_table.c gives each one's shape and role. Their order means nothing,
 * except that the first three index frame_views. */
typedef enum array_id {
    IN_COORD,
    IN_ATYPE,
    IN_CELL,
    IN_PBC,
    IN_DAVG,
    IN_DSTD,
    IN_NLIST,
    IN_SHIFT,
    IN_OFFSETS,
    IN_INDICES,
    IN_RIJ,
    IN_EM_DERIV,
    IN_GRAD_EM,
    IN_GRAD_RIJ,
    IN_GRAD_SW,
    IN_DIRECTION,
    IN_GRAD_FORCE,
    IN_GRAD_VIRIAL,
    IN_FPARAM,
    IN_APARAM,
    IN_VALUE_WEIGHTS,
    IN_MAPPING,
    OUT_EM,
    OUT_EM_DERIV,
    OUT_RIJ,
    OUT_NLIST,
    OUT_SHIFT,
    OUT_SW,
    OUT_NTYPE,
    OUT_STATISTICS,
    OUT_GRAD_EM,
    OUT_GRAD_RIJ,
    OUT_GRAD_SW,
    OUT_GRAD_D,
    OUT_DESCRIPTOR,
    OUT_ENERGY,
    OUT_ATOM_ENERGY,
    OUT_FORCE,
    OUT_VIRIAL,
    OUT_ATOM_VIRIAL,
    OUT_MEMBER_ENERGY,
    OUT_MEMBER_FORCE,
    OUT_MEMBER_VIRIAL,
    OUT_DEVIATION,
    OUT_ATOM_DEVIATION,
    OUT_VALUE,
    OUT_ATOM_VALUE,
    OUT_FRAME_STATUS,
    ARRAY_COUNT
} array_id;

typedef enum operation {
    OP_DESCRIBE,
    OP_FORCES,
    OP_FORCES_GRAD,
    OP_BACKWARD,
    OP_DOUBLE_BACKWARD,
    OP_EVALUATE,
    OPERATION_COUNT
} operation;

/* The code that an operation runs on each row. */
typedef enum row_stage {
    STAGE_DESCRIPTOR,
    STAGE_DERIVATIVES,
    STAGE_POTENTIAL,
    STAGE_COUNT
} row_stage;

/* An entry of the table in api/operations.c. */
typedef struct operation_traits {
    row_stage stage;
    bool searches;    /* the search feeds the stage */
    bool sums_forces; /* the stage feeds the force sink */
} operation_traits;

typedef enum neighbor_source { FROM_SEARCH, FROM_CANDIDATES, FROM_SLOTS } neighbor_source;

/* What fixes a centre's slots and their values. */
typedef struct descriptor {
    double rcut, rcut_smth, protection;
    const int32_t *section_start; /* [nsections + 1]: the first slot of each section */
    int32_t ntypes, nsections, nnei, ncol, selection;
    bool exponential, strict;
    bool open_rows; /* nnei is only the room that a row has at present, and a longer row is not cut
                     */
    bool ties_by_direction; /* see direction_key */
} descriptor;

/* Gives each section of open rows that much room. */
INLINE void resize_open_rows(descriptor *desc, int32_t *section_start, int32_t room) {
    for (int32_t k = 0; k <= desc->nsections; ++k)
        section_start[k] = k * room;
    desc->nnei = desc->nsections * room;
}

/* A block of slots is a warp's worth, and a whole number of vectors. */
enum { BLOCK_SLOTS = 32 };

INLINE int padded_slots(const descriptor *descriptor) {
    return (descriptor->nnei + BLOCK_SLOTS - 1) & -BLOCK_SLOTS;
}

/* Indexed by IN_COORD, IN_ATYPE and IN_CELL. */
enum { FRAME_INPUTS = 3 };
typedef struct frame_views {
    view inputs[FRAME_INPUTS];
} frame_views;

typedef enum row_listing { ROW_OMITTED, ROW_LISTED, ROW_MALFORMED } row_listing;

/* Flat if IN_OFFSETS is there, and LAMMPS's form otherwise. */
typedef struct candidate_list {
    int64_t nindices, inum;
    const int32_t *ilist, *numneigh;
    const int32_t *const *firstneigh;
    const uint8_t *listing; /* a row_listing for each row; null if all are listed */
    uint32_t mask;
} candidate_list;

typedef struct job {
    descriptor descriptor;
    layout layout;
    view arrays[ARRAY_COUNT];
    const frame_views *frames; /* [nframes] if they have arrays of their own */
    candidate_list list;
    const struct potential *potential; /* in host memory; null unless the plan is one */
    operation op;
    operation_traits traits;
    neighbor_source source;
    bool shared_atype, accumulate, deterministic;
    bool refined;     /* the potential was, when the call began */
    int32_t compared; /* all members of the potential, if the call asks for their results; or 0 */
    double relative, relative_virial;
    void (*exchange)(void *context, const envmat_exchange *what);
    void *exchange_context;
    size_t graph_bytes; /* on the CPU, the room that the workspace has for programs */
} job;

INLINE bool has(const job *job, int id) {
    return job->arrays[id].data != NULL;
}

INLINE bool wants_deviation(const job *job) {
    return has(job, OUT_DEVIATION) || has(job, OUT_ATOM_DEVIATION);
}

/* One of coord, atype and cell, with row 0 at the frame's start. */
INLINE view frame_input(const job *job, const frame_span *frame, int id) {
    if (job->frames) return job->frames[frame->index].inputs[id];
    view rows = job->arrays[id];
    if (rows.data && !(id == IN_ATYPE && job->shared_atype))
        rows.data = row_at(&rows, id == IN_CELL ? frame->index : frame->first_atom);
    return rows;
}

/* Bit k is set if axis k of the frame is periodic. */
INLINE int periodic_axes(const job *job, const frame_span *frame) {
    if (!frame_input(job, frame, IN_CELL).data) return 0;
    if (!has(job, IN_PBC)) return 7;
    const int32_t *pbc = (const int32_t *)row_at(&job->arrays[IN_PBC], frame->index);
    return (pbc[0] != 0) | (pbc[1] != 0) << 1 | (pbc[2] != 0) << 2;
}

typedef struct candidate_row {
    const int32_t *entries;
    int32_t count; /* 0 unless listed */
    row_listing listing;
} candidate_row;

INLINE candidate_row candidates_of(const job *job, int64_t row) {
    const candidate_list *list = &job->list;
    candidate_row found = {NULL, 0, list->listing ? (row_listing)list->listing[row] : ROW_LISTED};
    if (found.listing != ROW_LISTED) return found;
    if (has(job, IN_OFFSETS)) {
        int64_t start = read_integer(&job->arrays[IN_OFFSETS], row, 0);
        int64_t end = read_integer(&job->arrays[IN_OFFSETS], row + 1, 0);
        if (start < 0 || end < start || end > list->nindices || end - start > INT32_MAX) {
            found.listing = ROW_MALFORMED;
        } else if (end > start) {
            found.entries = (const int32_t *)job->arrays[IN_INDICES].data + start;
            found.count = (int32_t)(end - start);
        }
    } else if (list->numneigh[row] != 0) {
        found.entries = list->firstneigh[row];
        if (list->numneigh[row] < 0 || !found.entries)
            found.listing = ROW_MALFORMED;
        else
            found.count = list->numneigh[row];
    }
    return found;
}

/* The atom of the frame whose messages atom `i` passes on. */
INLINE int32_t owner_of(const job *job, const frame_span *frame, int32_t i) {
    if (i < frame->nrows || !has(job, IN_MAPPING)) return i;
    return *(const int32_t *)row_at(&job->arrays[IN_MAPPING], frame->first_atom + i);
}

INLINE bool has_sound_owner(const job *job, const frame_span *frame, int32_t ghost) {
    const view atype = frame_input(job, frame, IN_ATYPE);
    const int32_t owner = owner_of(job, frame, ghost), type = read_type(&atype, ghost);
    return type < 0 || (owner >= 0 && owner < frame->nrows && read_type(&atype, owner) == type);
}

/* How often the call goes over its rows; common/forces/accumulator.h says why. */
INLINE int passes_of(const job *job) {
    return job->deterministic ? 2 : 1;
}

/* Whether the call evaluates the switch at all, and whether it then normalises. */
INLINE bool needs_terms(const job *job) {
    if (job->traits.stage == STAGE_DERIVATIVES) return !has(job, IN_EM_DERIV);
    return has(job, OUT_EM) || has(job, OUT_EM_DERIV) || has(job, OUT_SW) ||
           has(job, OUT_STATISTICS);
}

/* Types for which davg and dstd are laid out. Without davg and dstd, all types share one. */
INLINE int norm_types(const job *job) {
    if (!needs_terms(job)) return 0;
    return has(job, IN_DAVG) || has(job, IN_DSTD) ? job->descriptor.ntypes : 1;
}

/* All that the size of scratch depends on. */
typedef struct scratch_sizes {
    const descriptor *descriptor;
    const struct potential *potential;
    operation_traits traits;
    int64_t nframes, natoms;
    int norm_types, compared;
    bool refined;
    size_t graph_bytes;
} scratch_sizes;

INLINE scratch_sizes sizes_of(const job *job) {
    scratch_sizes sizes = {&job->descriptor,    job->potential,     job->traits,
                           job->layout.nframes, job->layout.natoms, norm_types(job),
                           job->compared,       job->refined,       job->graph_bytes};
    return sizes;
}

#endif
