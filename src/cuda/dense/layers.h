/* Runs dense layers on the tensor cores, over rows that may be atoms or edges. Compiled for each
 * mode.
 *
 * A network's passes go up through its layers, and then back. A kernel before them writes the
 * inputs as operands. With a readout, all passes run in one go. Without one, the outputs are read
 * after the way up, and the way back starts from seeds. head.cuh does both for a head. */
#ifndef ENVMAT_CUDA_DENSE_LAYERS_H
#define ENVMAT_CUDA_DENSE_LAYERS_H

#include "cuda/dense/network.h"
#include "cuda/groups.h"
#include "cuda/launch.h"
#include "models/head.h"

typedef struct dense_buffers {
    int32_t cluster; /* blocks for a tile's layers, or 0; see cluster_kernel.cuh */
    bool whole;      /* without a cluster, network_kernel.cuh runs all passes */
    void *inputs; /* operands of the first layer, [tile][patch]; later their gradient, as numbers */
    void *hidden[2]; /* operands of the other layers, which take these in turn */
    /* Numbers, [position][output]; later the gradient with respect to the output, if the layer has
     * a skip. A head's layer has its outputs here. */
    void *slopes[MOST_LAYERS];
    void *readouts;   /* numbers, [position][patch of the last layer] */
    double *energies; /* [position]: what a head makes of its values, in place of those; or null */
} dense_buffers;

/* The last layer may be a head's, which is linear. */
typedef struct dense_head {
    bool present;
    head_form form;
    int32_t nvectors;
    input_tiers tiers; /* if its channels are the last vectors; their outputs may be left out */
} dense_head;

typedef struct dense_call {
    const launcher *launcher;
    const packed_network *network;
    device_limits device;
    type_groups groups;
    dense_buffers buffers;
    input_tiers tiers;
    bool short_chunks; /* too short to fill the GPU with tall blocks, however large the call is */
    dense_head head;
} dense_call;

/* What is copied from or to float64 rows, which lie at their positions and are as long as the
 * network says. */
typedef enum dense_transfer {
    PUT_INPUTS,
    GET_OUTPUTS,
    PUT_SEEDS,
    GET_INPUT_GRADIENTS
} dense_transfer;

typedef struct cuda_dense {
    /* Needs the occupancy's can_overlap, and lowers its clusters to what fits. */
    cudaError_t (*fit)(int shared_limit, occupancy *o);
    /* Whether `whole` may be set. All passes then run in one go, or only those of the way up. */
    bool (*fits_whole)(const packed_network *network, device_limits device, int32_t granule);
    void (*carve_buffers)(carver *from, const packed_network *network, type_groups groups,
                          dense_buffers *buffers);
    cudaError_t (*start_passes)(const dense_call *call, int first, int end);
    cudaError_t (*start_transfer)(const dense_call *call, dense_transfer what, double *rows);
} cuda_dense;

C_LINKAGE const cuda_dense evm_cuda_dense_f64;
C_LINKAGE const cuda_dense evm_cuda_dense_mixed;

enum { LARGEST_CLUSTER = 8, MOST_CLUSTERED_TILES = 256 };

/* The largest size of cluster at which all tiles run at once, or 0. With one, the granule is PATCH.
 */
INLINE int cluster_for(const occupancy *o, int64_t tiles) {
    for (int k = 0; k < CLUSTER_SIZES; ++k)
        if (tiles <= MIN(o->clusters[k], MOST_CLUSTERED_TILES)) return LARGEST_CLUSTER >> k;
    return 0;
}

#endif
