/* The reference back end: the definitions, written down plainly. */
#ifndef ENVMAT_REFERENCE_REFERENCE_H
#define ENVMAT_REFERENCE_REFERENCE_H

#include "common/record.h"

/* Scratch for one frame at a time. */
typedef struct reference_scratch {
    void *neighbors; /* room for reference_capacity of them */
    double *sums;    /* [atoms of a frame][12] */
    void *for_model; /* evm_reference_model_bytes */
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

reference_function evm_reference_evaluate;

size_t evm_reference_model_bytes(const scratch_sizes *sizes);

#endif
