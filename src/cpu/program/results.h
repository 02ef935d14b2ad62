/* From a program's last tensors to a centre's results, and to the seeds of the way back. */
#ifndef ENVMAT_CPU_PROGRAM_RESULTS_H
#define ENVMAT_CPU_PROGRAM_RESULTS_H

#include "cpu/potential/values.h"
#include "cpu/program/rows.h"
#include "models/run_head.h"

/* The scratch of run_head. */
INLINE int64_t head_doubles(const program *p) {
    return 2 * (p->tensors[p->outputs].width + 3 * (int64_t)p->nvectors);
}

static void run_head(const row_span *span, int64_t row, double *scratch) {
    const program *p = span->packed->program;
    const job *job = span->call->job;
    const term outputs = {.tensor = p->outputs}, vectors = {.tensor = p->vectors};
    const int32_t count = count_head_outputs(p->head->form, p->head->width, p->nvectors),
                  pitch = padded_width(p->nvectors);
    double *f = scratch, *by_f = f + count, (*v)[3] = (double(*)[3])(by_f + count);
    const head_run run = {p->head,
                          p->head->form,
                          span->nodes->type,
                          p->nvectors,
                          v,
                          v + p->nvectors,
                          weights_of(job, span->nodes->frame),
                          values_of(job, row)};
    for (int32_t k = 0; k < count; ++k)
        f[k] = values_at(span, outputs).at[k];
    for (int32_t k = 0; k < 3 * p->nvectors; ++k)
        v[k / 3][k % 3] = values_at(span, vectors).at[k % 3 * pitch + k / 3];
    span->nodes->energy = evm_run_head(&run, f, by_f);
    for (int32_t k = 0; k < count; ++k)
        gradients_at(span, outputs).at[k] = (real)by_f[k];
    for (int32_t k = 0; k < 3 * p->nvectors; ++k)
        gradients_at(span, vectors).at[k % 3 * pitch + k / 3] = (real)run.by_vectors[k / 3][k % 3];
}

/* For a centre that takes part, whose gradients are zeros. `row` is its number in the batch. */
static void read_out(const row_span *span, int64_t row, double *scratch) {
    const program *p = span->packed->program;
    const job *job = span->call->job;
    const term outputs = {.tensor = p->outputs};
    const int32_t type = span->nodes->type;
    span->nodes->energy = p->energy_bias[type];
    if (p->fitting_of[type] < 0) {
        blank_values(job, row, 0);
    } else if (p->head->width) {
        run_head(span, row, scratch);
    } else {
        span->nodes->energy += (double)*values_at(span, outputs).at;
        *gradients_at(span, outputs).at = 1;
    }
    if (!has(job, OUT_DESCRIPTOR)) return;
    double *to = (double *)row_at(&job->arrays[OUT_DESCRIPTOR], row);
    for (int k = 0; k < 2; ++k)
        for (int32_t n = 0; n < p->described[k].count; ++n)
            *to++ = values_at(span, (term){.tensor = p->described[k].tensor}).at[n];
}

#endif
