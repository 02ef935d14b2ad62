/* The message for a frame's fault. */
#include "api/faults.h"

#include "models/bounds.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const explanations[] = {
    [CAUSE_DAVG] = "davg holds a value that is not finite",
    [CAUSE_DSTD] = "dstd holds a value that is zero or not finite",
    [CAUSE_ILIST] = "candidates.ilist holds an index that is not a centre's",
    [CAUSE_CELL_NOT_FINITE] = "the cell holds a value that is not finite",
    [CAUSE_CELL_THIN] = ("the cell is singular, or so thin that over 2^20 images lie within rcut; "
                         "reduce the cell, or mark axes without periodicity in pbc"),
    [CAUSE_COORD_NOT_FINITE] = "a coordinate is not finite",
    [CAUSE_COORD_FAR] = ("a coordinate is over 2^28 (float64) or 2^10 (float32) cells outside the "
                         "cell; wrap it"),
    [CAUSE_LIST_ROW] = "its offsets, numneigh or firstneigh do not describe a row of candidates",
    [CAUSE_LIST_INDEX] = "its list holds an index that is not an atom of the frame",
    [CAUSE_LIST_REPEAT] = "its list names one neighbour twice",
    [CAUSE_CUT] = "it has more neighbours than sel allows; the report gives the largest counts",
    [CAUSE_PARAMETER] = "its fparam or aparam is not finite",
    [CAUSE_ENERGY] = "the model gives it an energy that is not finite",
};

int evm_take_fault(summary *summary, const descriptor *descriptor, envmat_error *error) {
    fault_cause cause = summary->fault;
    atom_pair at = summary->fault_at;
    int status = cause_status(cause);
    summary->fault = CAUSE_NONE;
    if (!cause || !error) return status;

    char place[64] = "";
    if (at.atom >= 0)
        snprintf(place, sizeof place, "frame %" PRId64 ", atom %d: ", at.frame, at.atom);
    else if (at.frame >= 0)
        snprintf(place, sizeof place, "frame %" PRId64 ": ", at.frame);
    if (cause == CAUSE_COINCIDENT)
        evm_set_error(error, status, "%sit is within 1e-6 of atom %d or of an image of it", place,
                      at.other);
    else if (cause == CAUSE_TYPE)
        evm_set_error(error, status, "%sits type is not below ntypes, which is %d", place,
                      descriptor->ntypes);
    else if (cause == CAUSE_ENERGY && summary->max_neighbors > MOST_ATTENDED)
        evm_set_error(error, status,
                      "%s%s; a row has %d neighbours, and attention layers take at most %d", place,
                      explanations[cause], summary->max_neighbors, MOST_ATTENDED);
    else
        evm_set_error(error, status, "%s%s", place, explanations[cause]);
    error->frame = at.frame;
    error->atom = at.atom;
    error->other_atom = cause == CAUSE_COINCIDENT ? at.other : -1;
    return status;
}
