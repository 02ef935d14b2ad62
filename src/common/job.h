/* A checked call, as kernels see it. Plain data, so that it can be a CUDA kernel's argument. */
#ifndef ENVMAT_COMMON_JOB_H
#define ENVMAT_COMMON_JOB_H

#include "common/portable.h"
#include "envmat.h"

enum { MAX_TYPES = 1024, MAX_SLOTS = 65535 };

/* Rows at a fixed distance. `data` is null when absent; pitch and dtype are never defaults. */
typedef struct table {
    char *data;
    size_t pitch;
    int32_t dtype, memory;
} table;

typedef enum array_id {
    IN_COORD,
    IN_ATYPE,
    IN_CELL,
    IN_PBC,
    IN_DAVG,
    IN_DSTD,
    IN_NLIST,
    IN_SHIFT,
    IN_RIJ,
    IN_EM_DERIV,
    IN_GRAD_EM,
    IN_GRAD_RIJ,
    IN_GRAD_SW,
    IN_DIRECTION,
    IN_GRAD_FORCE,
    IN_GRAD_VIRIAL,
    IN_OFFSETS,
    IN_INDICES,
    /* A row for each centre, written once. Derivatives use the output that has their shape. */
    OUT_EM,
    OUT_EM_DERIV,
    OUT_RIJ,
    OUT_NLIST,
    OUT_SHIFT,
    OUT_SW,
    OUT_NTYPE,
    OUT_GRAD_D,
    /* Known only when every row is done. */
    OUT_FORCE,
    OUT_VIRIAL,
    OUT_ATOM_VIRIAL,
    OUT_STATISTICS,
    OUT_FRAME_STATUS,
    ARRAY_COUNT,
    FIRST_LIST_INPUT = IN_OFFSETS,
    FIRST_OUTPUT = OUT_EM,
    FIRST_TOTAL = OUT_FORCE
} array_id;

typedef enum operation {
    OP_DESCRIBE,
    OP_FORCES,
    OP_FORCES_GRAD,
    OP_BACKWARD,
    OP_DOUBLE_BACKWARD
} operation;

typedef enum neighbor_source { FROM_SEARCH, FROM_CANDIDATES, FROM_SLOTS } neighbor_source;

typedef struct model {
    double rcut, rcut_smth, protection;
    const int32_t *section_start; /* [nsections + 1]: the first slot of each section */
    int32_t ntypes, nsections, nnei, ncol, selection;
    bool exponential, strict;
} model;

typedef struct frame_start {
    int64_t atom, row;
} frame_start;

typedef struct layout {
    int64_t nframes, natoms, nrows;  /* of the batch; natoms includes ghosts */
    int32_t frame_atoms, frame_rows; /* of the largest frame */
    const frame_start *starts;       /* [nframes + 1], or null if all frames are alike */
} layout;

typedef struct frame_span {
    int64_t index, first_atom, first_row;
    int32_t natoms, nrows;
} frame_span;

/* Indexed by IN_COORD, IN_ATYPE and IN_CELL. */
enum { FRAME_INPUTS = 3 };
typedef struct frame_tables {
    table inputs[FRAME_INPUTS];
} frame_tables;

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
    model model;
    layout layout;
    table arrays[ARRAY_COUNT];
    const frame_tables *frames; /* [nframes] if they have arrays of their own */
    candidate_list list;
    operation op;
    neighbor_source source;
    bool shared_atype, accumulate, deterministic;
} job;

INLINE bool has(const job *job, int id) {
    return job->arrays[id].data != NULL;
}
INLINE char *row_at(const table *rows, int64_t row) {
    return rows->data + row * rows->pitch;
}

INLINE size_t dtype_size(int dtype) {
    return dtype == ENVMAT_FLOAT64 || dtype == ENVMAT_INT64 ? 8 : 4;
}

INLINE int64_t read_integer(const table *rows, int64_t row, int column) {
    const char *at = row_at(rows, row);
    return rows->dtype == ENVMAT_INT64 ? ((const int64_t *)at)[column]
                                       : ((const int32_t *)at)[column];
}

/* A type beyond 32 bits stays virtual, or out of range. */
INLINE int32_t read_type(const table *atype, int64_t atom) {
    int64_t type = read_integer(atype, atom, 0);
    return (int32_t)MIN(MAX(type, INT32_MIN), INT32_MAX);
}

INLINE double read_number(const table *rows, int64_t row, int column) {
    const char *at = row_at(rows, row);
    return rows->dtype == ENVMAT_FLOAT64 ? ((const double *)at)[column]
                                         : (double)((const float *)at)[column];
}

INLINE frame_span frame_at(const layout *layout, int64_t index) {
    frame_span frame = {index, index * layout->frame_atoms, index * layout->frame_rows,
                        layout->frame_atoms, layout->frame_rows};
    if (layout->starts) {
        frame_start start = layout->starts[index], end = layout->starts[index + 1];
        frame.first_atom = start.atom;
        frame.first_row = start.row;
        frame.natoms = (int32_t)(end.atom - start.atom);
        frame.nrows = (int32_t)(end.row - start.row);
    }
    return frame;
}

INLINE frame_span frame_of_row(const layout *layout, int64_t row) {
    if (!layout->starts) return frame_at(layout, row / layout->frame_rows);
    int64_t low = 0, high = layout->nframes;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (layout->starts[middle].row <= row)
            low = middle;
        else
            high = middle;
    }
    return frame_at(layout, low);
}

/* Workers share a large frame in parts. Their number depends on the layout alone, so that sums
 * over parts do not depend on the machine. A batch has at most nframes + SPARE_PARTS of them. */
enum { MAX_PARTS = 256, SPARE_PARTS = 1024 };

INLINE int frame_parts(const layout *layout, int atoms_per_part) {
    int64_t wanted = divide_up(layout->frame_atoms, atoms_per_part);
    int64_t allowed = MIN(SPARE_PARTS / MAX(layout->nframes, 1), MAX_PARTS);
    return (int)MAX(MIN(wanted, allowed), 1);
}

INLINE int32_t part_start(int32_t count, int part, int parts) {
    uint32_t each = ((uint32_t)count + parts - 1) / parts;
    return (int32_t)MIN(each * part, (uint32_t)count);
}

/* One of coord, atype and cell, with row 0 at the frame's start. */
INLINE table frame_input(const job *job, const frame_span *frame, int id) {
    if (job->frames) return job->frames[frame->index].inputs[id];
    table rows = job->arrays[id];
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

/* Whether the call evaluates the switch at all, and whether it then normalises. */
INLINE bool needs_terms(const job *job) {
    if (job->op != OP_DESCRIBE) return !has(job, IN_EM_DERIV);
    return has(job, OUT_EM) || has(job, OUT_EM_DERIV) || has(job, OUT_SW) ||
           has(job, OUT_STATISTICS);
}

/* Entries in the table of norm.h. Without davg and dstd, all types share one. */
INLINE int norm_types(const job *job) {
    if (!needs_terms(job)) return 0;
    return has(job, IN_DAVG) || has(job, IN_DSTD) ? job->model.ntypes : 1;
}

/* All that the size of scratch depends on. */
typedef struct scratch_sizes {
    const model *model;
    int64_t nframes, natoms;
    int norm_types;
} scratch_sizes;

INLINE scratch_sizes sizes_of(const job *job) {
    scratch_sizes sizes = {&job->model, job->layout.nframes, job->layout.natoms, norm_types(job)};
    return sizes;
}

#endif
