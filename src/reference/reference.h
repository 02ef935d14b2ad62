/* The reference back end: the definitions, written down plainly. */
#ifndef ENVMAT_REFERENCE_REFERENCE_H
#define ENVMAT_REFERENCE_REFERENCE_H

#include "api/workspace.h"

/* Scratch for one frame at a time. */
typedef struct reference_scratch {
    void *neighbors;       /* room for reference_capacity of them */
    double *sums;          /* [atoms of a frame][12] */
    double *member_forces; /* [atoms of a frame][3][members] */
    double *values;        /* of one centre, and then their sums over the frame */
} reference_scratch;

enum { NEIGHBOR_BYTES = 64 };

INLINE int reference_capacity(const descriptor *desc) {
    return 2 * desc->nnei + 256;
}

/* Each handles one frame, adds to the record, and returns the frame's lowest fault. */
typedef fault_cause reference_function(const job *job, const frame_span *frame,
                                       const reference_scratch *scratch, record *record);

reference_function evm_reference_describe_f64, evm_reference_describe_f32;
reference_function evm_reference_derive_f64, evm_reference_derive_f32;

/* The same for a potential, whose rows hold all neighbours and so may have to grow. */
int evm_reference_evaluate(envmat_workspace *ws, const job *job, const frame_span *frame,
                           const reference_scratch *scratch, record *record, fault_cause *fault,
                           envmat_error *error);

int evm_grow_reference_rows(envmat_workspace *ws, int64_t neighbors, envmat_error *error);

#endif
