/* Timing, and the plain fills and copies that envmat is measured against. */
#ifndef ENVMAT_BENCH_MACHINE_H
#define ENVMAT_BENCH_MACHINE_H

#include "options.h"

typedef void timed_step(void *context);

typedef struct timing {
    double seconds; /* the median */
    int calls;
} timing;

/* Repeats `step` for about `budget` seconds, and three times or more. The caller warms up. */
timing measure(timed_step *step, void *context, double budget);

/* Bytes a second, at which a large buffer is filled on the plan's device or threads. */
double fill_rate(const envmat_plan *plan, const options *o);

/* The time of one cudaMemcpy from the device to the kind of host memory in `o`. */
double plain_copy_seconds(const envmat_plan *plan, const options *o, size_t bytes);

/* Dies with the message unless `status` is ENVMAT_OK. */
void must(int status, const envmat_error *error);

#endif
