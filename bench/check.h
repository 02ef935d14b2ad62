/* Results against the reference. Each check returns the largest relative error, and dies if that
 * is beyond the library's tolerance or if an index differs. */
#ifndef ENVMAT_BENCH_CHECK_H
#define ENVMAT_BENCH_CHECK_H

#include "trial.h"

/* The outputs that the trial has, for the last row and a seeded sample of others. */
double check_descriptor(const trial *t);

/* Compares two arrays of `count` elements. */
double check_array(const trial *t, const char *name, envmat_array got, const double *expected,
                   int64_t count);

/* A trial of the reference, in host memory. */
void open_reference(trial *reference, const trial *like, const frames *f);

#endif
