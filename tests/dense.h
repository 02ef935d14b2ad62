/* Runs the fast paths' dense layers on plain rows, up and then back. */
#ifndef ENVMAT_TESTS_DENSE_H
#define ENVMAT_TESTS_DENSE_H

#include "base/portable.h"
#include "models/network.h"

typedef struct dense_run {
    const network *net;
    int32_t nrows;
    const double *inputs, *seeds;
    double *outputs, *gradients;
} dense_run;

C_LINKAGE void run_on_cpu_f64(const dense_run *run);
C_LINKAGE void run_on_cpu_f32(const dense_run *run);
/* With `general`, no clusters. Returns CUDA's last error. */
C_LINKAGE int run_on_cuda(const dense_run *run, bool mixed, bool general);

#endif
