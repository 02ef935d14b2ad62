/* A workspace's memory: regions that are allocated once and grow on demand. */
#ifndef ENVMAT_API_WORKSPACE_H
#define ENVMAT_API_WORKSPACE_H

#include "api/backend.h"

typedef enum region_id {
    REGION_STATE,       /* host: the back end's bookkeeping, which releasing the others needs */
    REGION_FRAMES,      /* host: where each frame of the request starts, and its own arrays */
    REGION_INT_TEMP,    /* by the number of atoms */
    REGION_UINT64_TEMP, /* by the number of workers and nnei */
    /* The rest are the CUDA back end's. */

    REGION_FIXED,     /* device: sections, and the running call's tally */
    REGION_RECORD,    /* pinned: the record, which kernels write */
    REGION_LISTS,     /* device: a host candidate list */
    REGION_LIST_PACK, /* pinned: that list on its way */
    REGION_MIRROR,    /* device: host inputs */
    REGION_STAGING,   /* device: chunks of host outputs */
    REGION_PINNED,    /* inputs and outputs on their way */
    REGION_GRAPHS,    /* device: the edges and tapes of programs */
    REGION_COUNTS,    /* pinned: their nodes */
    REGION_EXCHANGE,  /* pinned: what the caller exchanges for them */
    REGION_COUNT
} region_id;

typedef struct region {
    char *data; /* aligned, inside `block` */
    size_t capacity;
    void *block;
    int32_t memory;
    bool in_graph; /* a CUDA graph uses it, so it must outlive its replacement */
} region;

typedef struct retired_region retired_region;

struct envmat_workspace {
    envmat_plan plan;
    envmat_workspace_options options;
    envmat_counters counters; /* without the sizes of regions */
    region regions[REGION_COUNT];
    retired_region *retired;
    record *record;  /* own_record, unless the back end keeps it elsewhere */
    void *stream;    /* that of the latest call */
    bool capturing;  /* the running call is being captured */
    bool holds_list; /* REGION_LISTS has the list of the latest call that had one */
    /* The nlist and rij of the latest envmat_compute, if it divided em by a dstd. */
    const void *scaled_nlist, *scaled_rij;
    size_t graph_bytes; /* that the CPU's largest call of a program has needed */
    record own_record;
};

/* Makes the region hold at least `bytes` of that kind of memory. Growth loses its contents. */
int evm_grow(envmat_workspace *workspace, region_id id, int memory, size_t bytes,
             envmat_error *error);

void evm_release_regions(envmat_workspace *workspace);

INLINE char *region_data(const envmat_workspace *workspace, region_id id) {
    return workspace->regions[id].data;
}

/* Room for a request's frame_start and frame_views arrays. */
INLINE size_t frame_region_bytes(int64_t nframes) {
    return round_up((size_t)(nframes + 1) * sizeof(frame_start), BLOCK_ALIGNMENT) +
           round_up((size_t)nframes * sizeof(frame_views), BLOCK_ALIGNMENT);
}

/* Counts beyond this are refused, so that no size computed from them overflows. */
#define LARGEST_COUNT ((int64_t)1 << 40)

#endif
