/* The model that the table of potentials runs, and its frames. */
#ifndef ENVMAT_BENCH_SUBJECT_H
#define ENVMAT_BENCH_SUBJECT_H

#include "options.h"
#include "support/frames.h"

typedef struct subject {
    char name[64];  /* of the system */
    frames frames;  /* with the model's types */
    int32_t *types; /* the model's numbers for those of the frames */
    envmat_model *model;
    envmat_plan *reference;
    double rcut, read_seconds;
} subject;

/* Dies with the cause if the model and the system do not fit together. */
subject open_subject(const options *o);
void close_subject(subject *s);

#endif
