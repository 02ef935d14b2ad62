/* One centre's attention on the host. The CPU back end supplies the kernels, and probes use them
 * too. */
#ifndef ENVMAT_MODELS_ATTENTION_KERNELS_H
#define ENVMAT_MODELS_ATTENTION_KERNELS_H

#include "common/attention/slots.h"
#include "models/first_attention.h"

typedef struct attended_slot {
    double terms[SLOT_TERMS];
    /* Its G, and dG/ds, are sums of consecutive rows of channels with these factors. */
    const double *rows;
    double values[SPLINE_ORDER], slopes[SPLINE_ORDER];
    int32_t nrows;
    int32_t spline; /* the first row's number in the task's `first` */
} attended_slot;

typedef struct attention_task {
    const folded_attention *layers;
    const first_attention *first; /* or null */
    int32_t count, idle;          /* neighbours; and other slots that count in the softmax */
    char *tape;                   /* keeps what the way back needs */
    char *room;                   /* serves one call */
} attention_task;

typedef struct attention_sizes {
    size_t tape, room;
} attention_sizes;

typedef struct attention_kernels {
    attention_sizes (*sizes)(const folded_attention *layers, int32_t count);
    /* Adds to A[4][channels]. */
    void (*forward)(const attention_task *task, const attended_slot *slots, double *A);
    void (*backward)(const attention_task *task, const double *by_A, double (*by)[GRADIENT_TERMS]);
} attention_kernels;

/* For the best instruction set that the processor has. */
const attention_kernels *evm_host_attention(bool single);

#endif
