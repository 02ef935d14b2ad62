/* What the CPU back end's driver shares with its kernels, which are compiled for each precision
 * and instruction set. */
#ifndef ENVMAT_CPU_CPU_H
#define ENVMAT_CPU_CPU_H

#include "common/record.h"

#include <stdatomic.h>

/* Why a call must start again. It has then added to none of the caller's arrays. */
enum { NEEDS_LONGER_ROWS = 1, NEEDS_REFINED_MEMBERS = 2, NEEDS_GRAPH_ROOM = 4 };

typedef struct cpu_call {
    const job *job;
    char *shared;                    /* the kernel's part of int_temp */
    _Atomic fault_key *frame_faults; /* [nframes], zero at the start */
    bool streaming;                  /* the outputs are too large for the cache */
    bool merges_streams; /* the processor joins streamed parts of a line, however late they come */
    atomic_uint needs;
    size_t graph_bytes;                  /* that it needs */
    alignas(64) atomic_llong claimed[2]; /* work handed out so far, in each pass over the rows */
} cpu_call;

typedef struct worker {
    cpu_call *call;
    record *record;
    char *scratch; /* its part of uint64_temp */
    int index, count;
} worker;

typedef struct cpu_kernel {
    size_t (*shared_bytes)(const scratch_sizes *sizes);
    size_t (*worker_bytes)(const scratch_sizes *sizes); /* whatever the batch */
    void (*work)(const worker *self);                   /* every worker of the call runs this */
} cpu_kernel;

/* A lone worker has no parallel region of its own, and must not touch the caller's. */
INLINE void barrier(const worker *self) {
    if (self->count == 1) return;
#pragma omp barrier
}

typedef struct range {
    int64_t first, end;
} range;

INLINE range even_share(const worker *self, int64_t count) {
    return (range){count * self->index / self->count, count * (self->index + 1) / self->count};
}

/* The next few of `count` items that no worker has taken in this pass; empty when none is left. */
INLINE range claim(const worker *self, int pass, int64_t count) {
    int64_t step = MAX(MIN(count / (16 * (int64_t)self->count), 256), 1);
    int64_t first =
        atomic_fetch_add_explicit(&self->call->claimed[pass], step, memory_order_relaxed);
    return (range){MIN(first, count), MIN(first + step, count)};
}

static inline void report_fault(const worker *self, fault_cause cause, atom_pair at) {
    note_fault(&self->record->summary, cause, at);
    _Atomic fault_key *kept = &self->call->frame_faults[at.frame];
    fault_key key = make_fault_key(at.atom, cause), seen = *kept;
    while (seen < key && !atomic_compare_exchange_weak(kept, &seen, key)) {
    }
}

#endif
