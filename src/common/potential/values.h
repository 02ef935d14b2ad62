/* What a call gives a model that has values in place of an energy. */
#ifndef ENVMAT_COMMON_POTENTIAL_VALUES_H
#define ENVMAT_COMMON_POTENTIAL_VALUES_H

#include "common/job.h"

/* Null for zeros. */
INLINE const double *weights_of(const job *job, int64_t frame) {
    if (!has(job, IN_VALUE_WEIGHTS)) return NULL;
    return (const double *)row_at(&job->arrays[IN_VALUE_WEIGHTS], frame);
}

#endif
