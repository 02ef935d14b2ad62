/* The family's tables and networks, which take a block of centres of one type at a time. They are
 * compiled for each number type and instruction set; all that crosses this interface is float64. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_NETWORKS_H
#define ENVMAT_CPU_DEEPPOT_SE_NETWORKS_H

#include "cpu/moments/slots.h"
#include "cpu/potential/engine.h"
#include "models/attention_kernels.h"
#include "models/deeppot_se/tabulated.h"

typedef struct centre_block centre_block;
typedef struct cpu_networks cpu_networks;

typedef struct packed_networks {
    packed_header header;
    const cpu_networks *networks;
    const crowding_limit *limits[MOST_PARTS]; /* [type] */
    const attention_kernels *attention;
    const type_tables *attended[MOST_PARTS]; /* [type], for a part with attention layers */
} packed_networks;

/* Slots come at most this many more at a time than a centre has edges. */
enum { ANGLES_AT_ONCE = 128 };

/* A block takes these in their order. Within a part, centres come in ascending order. */
struct cpu_networks {
    /* As an engine's. */
    packed_networks *(*pack)(const tabulated *tables, int64_t *table_bytes);
    size_t (*scratch_bytes)(const packed_networks *packed, block_bounds most);
    centre_block *(*begin)(const packed_networks *packed, const row_block *rows, block_bounds most,
                           char *scratch);
    void (*add)(centre_block *b, int part, int32_t centre, const used_slots *slots);
    /* In place of `add` and `pull`, these take A[4][channels] and give dE/dA. */
    void (*put_A)(centre_block *b, int part, int32_t centre, const double *A);
    void (*get_by_A)(const centre_block *b, int part, int32_t centre, double *by_A);
    /* Gives the energies or the values, and with `describe` the job's descriptor. */
    void (*fit)(centre_block *b, const job *job, block_centre *centres, bool describe);
    /* Goes back as far as A. Returns whether there is anything to pull. */
    bool (*unfit)(centre_block *b, const job *job);
    /* The gradient of the centre's energy with respect to each R. `located` tells that the pieces
     * are as `add` left them. */
    void (*pull)(centre_block *b, int part, int32_t centre, const used_slots *slots, bool located,
                 double (*by_R)[4]);
};

#endif
