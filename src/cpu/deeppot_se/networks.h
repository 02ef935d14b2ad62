/* A potential's tables and networks, which take a block of centres of one type at a time. They are
 * compiled for each number type and instruction set; all that crosses this interface is float64.
 *
 * Each centre has a lane of its own in every vector, and no sum's order depends on the others. So
 * its results are the same in any block. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_NETWORKS_H
#define ENVMAT_CPU_DEEPPOT_SE_NETWORKS_H

#include "common/job.h"
#include "models/potential.h"

typedef struct centre_block centre_block;
typedef struct cpu_networks cpu_networks;

/* What a potential's `packed` starts with. All of it is one allocation, for free(). */
typedef struct packed_header {
    const cpu_networks *networks;
    int32_t lanes;    /* centres in a vector */
    int32_t capacity; /* most centres in a block */
} packed_header;

typedef struct block_centre {
    int64_t frame, row;
    double energy; /* out of `fit` */
} block_centre;

/* Some of a centre's used slots, in any order: at most this many more than the search has. */
enum { ANGLES_AT_ONCE = 128 };

typedef struct used_slots {
    int32_t count;
    double (*R)[4];
    int32_t *pieces; /* sections at first; `add` makes them what `pull` needs */
} used_slots;

/* A block takes begin, add, fit and pull. Within a part, centres come in ascending order. */
struct cpu_networks {
    /* Sets `packed`, and adds to `table_bytes`. Returns false if there is no memory. */
    bool (*pack)(potential *p, member *m, const tabulated *tables);
    size_t (*scratch_bytes)(const packed_header *packed);
    centre_block *(*begin)(const packed_header *packed, int32_t type, int32_t count, char *scratch);
    void (*add)(centre_block *b, int part, int32_t centre, const used_slots *slots);
    /* Gives the energies, and with `describe` the job's descriptor. Returns whether there is
     * anything to pull, which needs `derive`. */
    bool (*fit)(centre_block *b, const job *job, block_centre *centres, bool describe, bool derive);
    /* The gradient of the centre's energy with respect to each R. `located` tells that the pieces
     * are as `add` left them. */
    void (*pull)(centre_block *b, int part, int32_t centre, const used_slots *slots, bool located,
                 double (*by_R)[4]);
};

#endif
