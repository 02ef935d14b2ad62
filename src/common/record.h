/* What calls leave for envmat_wait: the first fault, and the numbers of the report. */
#ifndef ENVMAT_COMMON_RECORD_H
#define ENVMAT_COMMON_RECORD_H

#include "common/job.h"

/* Finer than a status, for the message. Of an atom's several faults, the first here is told. */
typedef enum fault_cause {
    CAUSE_NONE,
    CAUSE_DAVG,
    CAUSE_DSTD,
    CAUSE_ILIST,
    CAUSE_CELL_NOT_FINITE,
    CAUSE_CELL_THIN,
    CAUSE_TYPE,
    CAUSE_COORD_NOT_FINITE,
    CAUSE_COORD_FAR,
    CAUSE_LIST_ROW,
    CAUSE_LIST_INDEX,
    CAUSE_LIST_REPEAT,
    CAUSE_COINCIDENT,
    CAUSE_CUT,
    CAUSE_PARAMETER,
    CAUSE_ENERGY
} fault_cause;

INLINE int cause_status(fault_cause cause) {
    switch (cause) {
    case CAUSE_NONE:
        return ENVMAT_OK;
    case CAUSE_DAVG:
    case CAUSE_DSTD:
        return ENVMAT_ERROR_PARAMETER;
    case CAUSE_CELL_NOT_FINITE:
    case CAUSE_CELL_THIN:
        return ENVMAT_ERROR_CELL;
    case CAUSE_TYPE:
        return ENVMAT_ERROR_TYPE;
    case CAUSE_COORD_NOT_FINITE:
    case CAUSE_COORD_FAR:
        return ENVMAT_ERROR_COORDINATE;
    case CAUSE_COINCIDENT:
        return ENVMAT_ERROR_COINCIDENT;
    case CAUSE_CUT:
        return ENVMAT_ERROR_CUT;
    case CAUSE_PARAMETER:
    case CAUSE_ENERGY:
        return ENVMAT_ERROR_NOT_FINITE;
    default:
        return ENVMAT_ERROR_LIST;
    }
}

/* A frame keeps the largest key of its faults, which is that of its lowest atom; 0 is no fault.
 * Atom -1 stands for the cell. */
typedef unsigned long long fault_key;

INLINE fault_key make_fault_key(int32_t atom, fault_cause cause) {
    return cause ? ~((fault_key)((int64_t)atom + 1) << 8 | (fault_key)cause) : 0;
}
INLINE int32_t fault_key_atom(fault_key key) {
    return (int32_t)((int64_t)(~key >> 8) - 1);
}
INLINE fault_cause fault_key_cause(fault_key key) {
    return key ? (fault_cause)(~key & 0xff) : CAUSE_NONE;
}

#define MIN_SEPARATION 1e-6

typedef struct atom_pair {
    int64_t frame;
    int32_t atom, other;
} atom_pair;

/* All zeros is the empty summary. */
typedef struct summary {
    atom_pair fault_at, closest;
    double closest_r2;
    int64_t cut_rows, crowded_rows, list_builds;
    int32_t max_neighbors;
    fault_cause fault;
    bool any_pair;
} summary;

typedef struct record {
    summary summary;
    int32_t max_by_type[MAX_TYPES];
} record;

INLINE void clear_record(record *r, int ntypes) {
    memset(r, 0, offsetof(record, max_by_type) + ntypes * sizeof(int32_t));
}

INLINE bool pair_precedes(atom_pair a, atom_pair b) {
    return a.frame != b.frame ? a.frame < b.frame : a.atom < b.atom;
}

/* Within one call, the lowest frame and atom are told. */
INLINE void note_fault(summary *into, fault_cause cause, atom_pair at) {
    if (cause && (!into->fault || pair_precedes(at, into->fault_at))) {
        into->fault = cause;
        into->fault_at = at;
    }
}

/* Pairs compare as neighbours do, by r2 in float32, so that all back ends name the same one. */
INLINE void note_pair(summary *into, double r2, atom_pair at) {
    float key = (float)r2, best = (float)into->closest_r2;
    if (!into->any_pair || key < best || (key == best && pair_precedes(at, into->closest))) {
        into->any_pair = true;
        into->closest_r2 = r2;
        into->closest = at;
    }
}

/* Adds a later call, or with `same_call` another worker's share of this one. */
INLINE void merge_summary(summary *into, const summary *from, bool same_call) {
    if (same_call || !into->fault) note_fault(into, from->fault, from->fault_at);
    if (from->any_pair) note_pair(into, from->closest_r2, from->closest);
    into->cut_rows += from->cut_rows;
    into->crowded_rows += from->crowded_rows;
    into->list_builds += from->list_builds;
    into->max_neighbors = MAX(into->max_neighbors, from->max_neighbors);
}

INLINE void merge_record(record *into, const record *from, int ntypes, bool same_call) {
    merge_summary(&into->summary, &from->summary, same_call);
    for (int t = 0; t < ntypes; ++t)
        into->max_by_type[t] = MAX(into->max_by_type[t], from->max_by_type[t]);
}

/* The columns of outputs.statistics: sums over the rows of one centre type. */
enum { SUM_ROWS, SUM_RADIAL, SUM_RADIAL_SQUARED, SUM_ANGULAR, SUM_ANGULAR_SQUARED };

#endif
