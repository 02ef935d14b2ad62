/* From a record's fault to an error. */
#ifndef ENVMAT_API_FAULTS_H
#define ENVMAT_API_FAULTS_H

#include "base/error.h"
#include "common/record.h"

/* Returns the status of the summary's fault, if any, and forgets that fault. */
int evm_take_fault(summary *summary, const descriptor *descriptor, envmat_error *error);

#endif
