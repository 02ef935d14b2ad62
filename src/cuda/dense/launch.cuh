/* Starts the layers of a member's fitting network, each in the shape of block that suits it. */
#ifndef ENVMAT_CUDA_DENSE_LAUNCH_CUH
#define ENVMAT_CUDA_DENSE_LAUNCH_CUH

#include "common/potential/inputs.h"
#include "cuda/deeppot_se/scratch.cuh"
#include "cuda/dense/cluster_kernel.cuh"
#include "cuda/launch.cuh"

template <typename Shape>
static cudaError_t allow_layers(int shared_limit) {
    if (Shape::BYTES > (size_t)shared_limit) return cudaSuccess;
    TRY_CUDA(allow_shared_memory(run_layer<Shape, false>, shared_limit));
    return allow_shared_memory(run_layer<Shape, true>, shared_limit);
}

/* Those that have work, if there were one type; or 0 if the shape does not fit. */
template <typename Shape>
static int64_t blocks_of(const packed_member *packed, const work_chunk &c, const layer_pass &pass) {
    const int64_t height = Shape::TILES * PATCH;
    if (height > c.granule || Shape::BYTES > (size_t)packed->shared_limit) return 0;
    return divide_up(c.nrows, height) * divide_up(pass.across, Shape::PATCHES);
}

/* The time of the busiest multiprocessor, in patches at the large block's rate. A block that runs
 * alone has nothing to fill its waits, which costs part of one more. */
template <typename Shape>
static double cost_of(const packed_member *packed, const work_chunk &c, const layer_pass &pass,
                      double slowness) {
    const int64_t blocks = blocks_of<Shape>(packed, c, pass);
    if (!blocks) return INFINITY;
    return slowness * ((double)divide_up(blocks, packed->processors) + 0.6) * Shape::TILES *
           Shape::PATCHES;
}

template <typename Shape, bool BACKWARD>
static cudaError_t start_shaped(const launcher *l, const packed_member *packed, const work_chunk &c,
                                const layer_pass &pass) {
    int64_t blocks = positions_for(packed->fitting.ntypes, c) / (Shape::TILES * PATCH) *
                     divide_up(pass.across, Shape::PATCHES);
    return start(l, run_layer<Shape, BACKWARD>,
                 {blocks, Shape::WARPS * WARP, FOLLOWING, Shape::BYTES}, packed->fitting, c, pass);
}

/* Smaller blocks load more for each product, but spread a small chunk more evenly. */
template <bool BACKWARD>
static cudaError_t start_layer(const launcher *l, const packed_member *packed, const work_chunk &c,
                               const layer_pass &pass) {
    const int64_t lone = blocks_of<lone_block>(packed, c, pass);
    const int64_t padding =
        (packed->fitting.ntypes - 1) * divide_up(pass.across, lone_block::PATCHES);
    if (lone > packed->processors / 2 && lone + padding <= packed->processors &&
        !(pass.first && BACKWARD))
        return start_shaped<lone_block, BACKWARD>(l, packed, c, pass);
    /* The last product has many short sums, which suit medium blocks. */
    const double medium_slowness = MIXED ? 1.3 : pass.first && BACKWARD ? 1 : 1.1;
    const double large = cost_of<large_block>(packed, c, pass, 1),
                 medium = cost_of<medium_block>(packed, c, pass, medium_slowness),
                 small = cost_of<small_block>(packed, c, pass, MIXED ? 1.78 : 1.5);
    if (large <= MIN(medium, small)) return start_shaped<large_block, BACKWARD>(l, packed, c, pass);
    if (medium <= small) return start_shaped<medium_block, BACKWARD>(l, packed, c, pass);
    return start_shaped<small_block, BACKWARD>(l, packed, c, pass);
}

/* Counts the clusters of each size that can run at once. */
static inline cudaError_t fit_clusters(int shared_limit, occupancy *o) {
    if (!o->can_overlap || sizeof(chain_memory) > (size_t)shared_limit) return cudaSuccess;
    TRY_CUDA(allow_shared_memory(run_chain, shared_limit));
    for (unsigned k = 0; k < CLUSTER_SIZES; ++k) {
        cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
        size.val.clusterDim = {LARGEST_CLUSTER >> k, 1, 1};
        const cudaLaunchConfig_t config = {
            dim3(LARGEST_CLUSTER), dim3(CHAIN_THREADS), sizeof(chain_memory), nullptr, &size, 1};
        if (cudaOccupancyMaxActiveClusters(&o->clusters[k], run_chain, &config) == cudaSuccess)
            continue;
        cudaGetLastError(); /* a part of a GPU may be too small for them */
        o->clusters[k] = 0;
    }
    return cudaSuccess;
}

/* The largest size of cluster at which all tiles run at once, or 0. */
static inline int cluster_for(const occupancy *o, int64_t tiles) {
    for (int k = 0; k < CLUSTER_SIZES; ++k)
        if (tiles <= o->clusters[k]) return (int)LARGEST_CLUSTER >> k;
    return 0;
}

static inline input_tiers tiers_of(const packed_member *packed) {
    const packed_tables &part = packed->parts[packed->nparts - 1];
    return {part.onsets, part.channels, part.padded_axis, part.first_stored / PATCH};
}

/* The passes go up through the layers, and then back. */
static inline layer_pass pass_at(const packed_member *packed, const work_chunk &c, int index) {
    const int last = packed->nlayers - 1, k = index > last ? 2 * last + 1 - index : index;
    const packed_layer &layer = packed->layers[k];
    layer_pass pass = {layer, index > last, k == 0, k == last};
    pass.result_pitch = packed->fitting.hidden_patches;
    pass.operand_pitch = index ? pass.result_pitch : layer.input_patches;
    pass.operands = index ? c.hidden[(index - 1) % 2] : c.inputs;
    pass.results = c.hidden[index % 2];
    pass.weights = (const word *)(pass.backward ? layer.backward : layer.forward);
    pass.steps = pass.backward ? layer.output_patches : layer.input_patches;
    pass.across = pass.backward ? layer.gradient_patches : layer.output_patches;
    pass.own_slopes = c.slopes[k];
    pass.input_slopes = k ? c.slopes[k - 1] : nullptr;
    pass.keeps_gradient = k && packed->layers[k - 1].skip;
    pass.reversed = index % 2;
    if (k == 0) pass.tiers = tiers_of(packed);
    return pass;
}

static inline cudaError_t start_chain(const launcher *l, const packed_member *packed,
                                      const work_chunk &c, int first, int end) {
    pass_chain chain = {};
    for (int index = first; index < end; ++index)
        chain.at[chain.count++] = pass_at(packed, c, index);
    launch_shape shape = {positions_for(packed->fitting.ntypes, c) / PATCH * c.cluster,
                          CHAIN_THREADS, FOLLOWING, sizeof(chain_memory)};
    shape.cluster = c.cluster;
    return start(l, run_chain, shape, packed->fitting, c, chain, tiers_of(packed), c.cluster);
}

static inline cudaError_t start_fitting(const launcher *l, const packed_member *packed,
                                        const work_chunk &c) {
    const int passes = packed->nlayers * (wants_forces(l->job) ? 2 : 1);
    for (int first = 0; first < passes && c.cluster; first += LONGEST_CHAIN)
        TRY_CUDA(start_chain(l, packed, c, first, MIN(first + LONGEST_CHAIN, passes)));
    for (int index = 0; index < passes && !c.cluster; ++index) {
        const layer_pass pass = pass_at(packed, c, index);
        TRY_CUDA((pass.backward ? start_layer<true> : start_layer<false>)(l, packed, c, pass));
    }
    return cudaSuccess;
}

#endif
