/* The values of a model that gives no energy: each centre's row, and their sums. */
#ifndef ENVMAT_CPU_POTENTIAL_VALUES_H
#define ENVMAT_CPU_POTENTIAL_VALUES_H

#include "common/potential/values.h"
#include "cpu/cpu.h"
#include "models/potential.h"

INLINE const head *head_of(const job *job) {
    return &first_model(job->potential)->head;
}

INLINE double *values_of(const job *job, int64_t row) {
    return (double *)row_at(&job->arrays[OUT_ATOM_VALUE], row);
}

/* Those of a type without values can be left out, unless they pass messages. */
INLINE bool needs_centres_of(const envmat_model *m, int32_t type) {
    return !m->head.width || m->head.selected[type] || m->program;
}

/* Engines always find an atom_value to write to. */
INLINE void supply_values(job *job, double *scratch) {
    const view rows = {(char *)scratch, sizeof(double) * head_of(job)->width, ENVMAT_FLOAT64, 0};
    if (head_of(job)->width && !has(job, OUT_ATOM_VALUE)) job->arrays[OUT_ATOM_VALUE] = rows;
}

INLINE void blank_values(const job *job, int64_t row, double value) {
    for (int32_t k = 0; k < head_of(job)->width; ++k)
        values_of(job, row)[k] = value;
}

/* The centre's energy, which is not finite unless all its values are. */
INLINE double weigh_values(const job *job, int64_t frame, int64_t row) {
    const double *weights = weights_of(job, frame), *values = values_of(job, row);
    double energy = 0;
    for (int32_t k = 0; k < head_of(job)->width; ++k)
        energy += (weights ? weights[k] : 0) * values[k];
    return energy;
}

static inline void deliver_values(const worker *self, const job *job) {
    const head *h = head_of(job);
    const range frames = even_share(self, has(job, OUT_VALUE) ? job->layout.nframes : 0);
    for (int64_t f = frames.first; f < frames.end; ++f) {
        const frame_span frame = frame_at(&job->layout, f);
        const view atype = frame_input(job, &frame, IN_ATYPE);
        double *sums = memset(row_at(&job->arrays[OUT_VALUE], f), 0, h->width * sizeof *sums);
        int32_t counted = 0;
        for (int32_t i = 0; i < frame.nrows; ++i) {
            const int32_t type = read_type(&atype, i);
            counted += type >= 0 && type < job->descriptor.ntypes && h->selected[type];
            for (int32_t k = 0; k < h->width; ++k)
                sums[k] += values_of(job, frame.first_row + i)[k];
        }
        for (int32_t k = 0; k < h->width && h->intensive; ++k)
            sums[k] /= MAX(counted, 1);
    }
}

#endif
