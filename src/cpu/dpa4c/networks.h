/* The family's table and networks, which are compiled for each number type and instruction set. All
 * that crosses this interface is float64. */
#ifndef ENVMAT_CPU_DPA4C_NETWORKS_H
#define ENVMAT_CPU_DPA4C_NETWORKS_H

#include "cpu/potential/engine.h"
#include "models/dpa4c/prepared.h"

typedef struct dpa4c_networks dpa4c_networks;

typedef struct dpa4c_header {
    packed_header header;
    const dpa4c_networks *networks;
} dpa4c_header;

/* A block takes the last three in their order, with the same scratch. */
struct dpa4c_networks {
    /* These two are as an engine's. */
    dpa4c_header *(*pack)(const prepared_dpa4c *prepared, int64_t *table_bytes);
    size_t (*scratch_bytes)(const packed_header *packed, block_bounds most);
    /* Gives each centre the fitting network's energy. */
    void (*fit)(const engine_call *call, char *scratch);
    /* Goes back as far as the moments. */
    void (*unfit)(const engine_call *call, char *scratch);
    /* The gradient of that energy with respect to each edge's d, padded with zeros to a vector. */
    void (*pull)(const engine_call *call, char *scratch, int32_t centre,
                 double *const gradients[3]);
};

#endif
