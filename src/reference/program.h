/* A program on one frame, step by step and row by row. */
#ifndef ENVMAT_REFERENCE_PROGRAM_H
#define ENVMAT_REFERENCE_PROGRAM_H

#include "common/job.h"
#include "reference/engine.h"

/* A centre whose type is negative takes no part. Sets the energies, and the gradients of the
 * whole system's energy with respect to each neighbour's d. */
int evm_plain_program(const envmat_model *model, const job *job, const frame_span *frame,
                      const plain_centre *centres, double *energies, envmat_error *error);

#endif
