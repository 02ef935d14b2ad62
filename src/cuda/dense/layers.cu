/* Starts each layer in the shape of block that suits it. */
#include "base/real.h"
#include "cuda/dense/cluster_kernel.cuh"
#include "cuda/dense/network_kernel.cuh"
#include "cuda/dense/transfer.cuh"
#include "cuda/dense/warpgroups.h"

static dense_rows rows_of(const dense_call *call) {
    return {call->groups, call->buffers};
}

template <typename Shape>
static cudaError_t allow_layers(int shared_limit) {
    if (Shape::BYTES > (size_t)shared_limit) return cudaSuccess;
    TRY_CUDA(allow_shared_memory(run_layer<Shape, false>, shared_limit));
    return allow_shared_memory(run_layer<Shape, true>, shared_limit);
}

/* Those that have work, if there were one type; or 0 if the shape does not fit. */
template <typename Shape>
static int64_t blocks_of(const dense_call *call, const layer_pass &pass) {
    const int64_t height = Shape::TILES * PATCH;
    if (height > call->groups.granule || Shape::BYTES > (size_t)call->device.shared_limit) return 0;
    return divide_up(call->groups.nrows, height) * divide_up(pass.across, Shape::PATCHES);
}

/* The time of the busiest multiprocessor, in patches at the large block's rate. A block that runs
 * alone has nothing to fill its waits, which costs part of one more. */
template <typename Shape>
static double cost_of(const dense_call *call, const layer_pass &pass, double slowness) {
    const int64_t blocks = blocks_of<Shape>(call, pass);
    if (!blocks) return INFINITY;
    return slowness * ((double)divide_up(blocks, call->device.processors) + 0.6) * Shape::TILES *
           Shape::PATCHES;
}

template <typename Shape, bool BACKWARD>
static cudaError_t start_shaped(const dense_call *call, const layer_pass &pass) {
    int64_t blocks = positions_for(call->network->shape.ntypes, call->groups) /
                     (Shape::TILES * PATCH) * divide_up(pass.across, Shape::PATCHES);
    return start(call->launcher, run_layer<Shape, BACKWARD>,
                 {blocks, Shape::WARPS * WARP, FOLLOWING, Shape::BYTES}, call->network->shape,
                 rows_of(call), pass);
}

/* Smaller blocks load more for each product, but spread a small chunk more evenly. */
template <bool BACKWARD>
static cudaError_t start_layer(const dense_call *call, const layer_pass &pass) {
    const int64_t lone = blocks_of<lone_block>(call, pass);
    const int64_t padding =
        (call->network->shape.ntypes - 1) * divide_up(pass.across, lone_block::PATCHES);
    if (lone > call->device.processors / 2 && lone + padding <= call->device.processors &&
        !(pass.first && BACKWARD))
        return start_shaped<lone_block, BACKWARD>(call, pass);
    /* The last product has many short sums, which suit medium blocks. */
    const double medium_slowness = MIXED ? 1.3 : pass.first && BACKWARD ? 1 : 1.1;
    const double large = cost_of<large_block>(call, pass, 1),
                 medium = cost_of<medium_block>(call, pass, medium_slowness),
                 small = cost_of<small_block>(call, pass, MIXED ? 1.78 : 1.5);
    if (large <= MIN(medium, small)) return start_shaped<large_block, BACKWARD>(call, pass);
    if (medium <= small) return start_shaped<medium_block, BACKWARD>(call, pass);
    return start_shaped<small_block, BACKWARD>(call, pass);
}

/* Lowers the counts of clusters of each size to what can run at once. */
static cudaError_t fit_clusters(int shared_limit, occupancy *o) {
    const bool possible = o->can_overlap && sizeof(chain_memory) <= (size_t)shared_limit;
    if (possible) TRY_CUDA(allow_shared_memory(run_chain, shared_limit));
    for (unsigned k = 0; k < CLUSTER_SIZES; ++k) {
        cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
        size.val.clusterDim = {(unsigned)LARGEST_CLUSTER >> k, 1, 1};
        const cudaLaunchConfig_t config = {
            dim3(LARGEST_CLUSTER), dim3(CHAIN_THREADS), sizeof(chain_memory), nullptr, &size, 1};
        int count = 0;
        if (possible && cudaOccupancyMaxActiveClusters(&count, run_chain, &config) != cudaSuccess) {
            cudaGetLastError(); /* a part of a GPU may be too small for them */
            count = 0;
        }
        o->clusters[k] = MIN(count, o->clusters[k]);
    }
    return cudaSuccess;
}

static cudaError_t fit(int shared_limit, occupancy *o) {
    TRY_CUDA(allow_layers<large_block>(shared_limit));
    TRY_CUDA(allow_layers<medium_block>(shared_limit));
    TRY_CUDA(allow_layers<small_block>(shared_limit));
    TRY_CUDA(allow_layers<lone_block>(shared_limit));
    TRY_CUDA(allow_shared_memory(run_network, shared_limit));
#ifdef EVM_WITH_WARPGROUPS
    if (MIXED && o->can_overlap) evm_cuda_fit_warpgroups(o);
#endif
    return fit_clusters(shared_limit, o);
}

static bool fits_network_kernel(const packed_network *net, device_limits device, int32_t granule) {
    return net->shape.readout && runs_in_one_go(net, MOST_NETWORK_WARPS * WARP_PATCHES) &&
           network_bytes(*net) <= (size_t)device.shared_limit &&
           granule % (NETWORK_TILES * PATCH) == 0;
}

static bool fits_whole(const packed_network *net, device_limits device, int32_t granule) {
    return !STREAMS && fits_network_kernel(net, device, granule);
}

/* Whether blocks of `height` rows, one on a multiprocessor, leave so few idle that they win. This
 * goes by the whole call, since the ways round differently and chunks must not matter. */
static bool fills_device(const dense_call *call, int64_t height, double least_share) {
    const int64_t nrows = call->launcher->job->layout.nrows,
                  wave = height * call->device.processors;
    const int64_t waves = divide_up(nrows + (call->network->shape.ntypes - 1) * height, wave);
    return call->launcher->occupancy->general_only ||
           (!call->short_chunks && (double)nrows >= least_share * (double)(waves * wave));
}

static void carve_buffers(carver *from, const packed_network *net, type_groups groups,
                          dense_buffers *b) {
    const network_shape &f = net->shape;
    const int64_t positions = positions_for(f.ntypes, groups), tiles = positions / PATCH;
    b->inputs = CARVE(from, word, tiles * f.input_patches * OPERAND_WORDS);
    const int64_t stored = b->whole ? MIN(tiles, MOST_CLUSTERED_TILES) : tiles;
    for (int k = 0; k < net->nlayers - (f.readout_bias != nullptr); ++k)
        b->slopes[k] = CARVE(from, number, stored * net->layers[k].output_patches * PATCH * PATCH);
    for (void *&hidden : b->hidden)
        hidden = CARVE(from, word, stored * f.hidden_patches * OPERAND_WORDS);
    b->readouts = CARVE(from, number, positions * f.output_patches);
}

static layer_pass pass_at(const dense_call *call, int index) {
    const packed_network *net = call->network;
    const dense_buffers &b = call->buffers;
    const int last = net->nlayers - 1, k = index > last ? 2 * last + 1 - index : index;
    const packed_layer &layer = net->layers[k];
    layer_pass pass = {layer, index > last, k == 0, k == last && net->shape.readout};
    pass.result_pitch = net->shape.hidden_patches;
    pass.operand_pitch = index ? pass.result_pitch : layer.input_patches;
    pass.operands = (const word *)(index ? b.hidden[(index - 1) % 2] : b.inputs);
    pass.results = (word *)b.hidden[index % 2];
    pass.weights = (const word *)(pass.backward ? layer.backward : layer.forward);
    pass.steps = pass.backward ? layer.output_patches : layer.input_patches;
    pass.across = pass.backward ? layer.gradient_patches : layer.output_patches;
    pass.own_slopes = (number *)b.slopes[k];
    pass.input_slopes = k ? (number *)b.slopes[k - 1] : nullptr;
    pass.keeps_gradient = k && net->layers[k - 1].skip;
    pass.reversed = index % 2;
    if (k == 0) pass.tiers = call->tiers;
    if (index == last) pass.head = call->head;
    return pass;
}

static cudaError_t start_chain(const dense_call *call, int first, int end) {
    const network_shape &f = call->network->shape;
    const int cluster = call->buffers.cluster;
    pass_chain chain = {};
    for (int index = first; index < end; ++index)
        chain.at[chain.count++] = pass_at(call, index);
    launch_shape shape = {positions_for(f.ntypes, call->groups) / PATCH * cluster, CHAIN_THREADS,
                          FOLLOWING, sizeof(chain_memory)};
    shape.cluster = cluster;
    return start(call->launcher, run_chain, shape, f, rows_of(call), chain, call->tiers, cluster);
}

static cudaError_t start_network(const dense_call *call, bool back) {
    const packed_network &net = *call->network;
    const int64_t blocks = positions_for(net.shape.ntypes, call->groups) / (NETWORK_TILES * PATCH);
    return start(call->launcher, run_network,
                 {blocks, network_warps(net.shape) * WARP, FOLLOWING, network_bytes(net)}, net,
                 rows_of(call), call->tiers, back);
}

static cudaError_t start_passes(const dense_call *call, int first, int end) {
    const packed_network *net = call->network;
    const bool back = end > net->nlayers;
    if (call->buffers.whole && !call->buffers.cluster) return start_network(call, back);
#ifdef EVM_WITH_WARPGROUPS
    if (net->slabs && call->launcher->occupancy->has_warpgroups &&
        call->groups.granule % WARPGROUP_ROWS == 0 && fills_device(call, WARPGROUP_ROWS, 0.25))
        return evm_cuda_start_warpgroups(call, back);
#endif
    /* This way is tuned for Hopper, so earlier GPUs keep a kernel for each layer. */
    if (STREAMS && call->launcher->occupancy->can_overlap &&
        fits_network_kernel(net, call->device, call->groups.granule) &&
        fills_device(call, NETWORK_TILES * PATCH, 0.8))
        return start_network(call, back);
    for (; first < end && call->buffers.cluster; first += LONGEST_CHAIN)
        TRY_CUDA(start_chain(call, first, MIN(first + LONGEST_CHAIN, end)));
    for (; first < end; ++first) {
        const layer_pass pass = pass_at(call, first);
        TRY_CUDA((pass.backward ? start_layer<true> : start_layer<false>)(call, pass));
    }
    return cudaSuccess;
}

static cudaError_t start_transfer(const dense_call *call, dense_transfer what, double *rows) {
    const packed_network *net = call->network;
    const network_shape &f = net->shape;
    const int last = net->nlayers - 1;
    transfer_args t = {what,
                       rows,
                       net->layers[0].inputs,
                       what == PUT_INPUTS ? f.input_patches : f.gradient_patches,
                       (word *)call->buffers.inputs,
                       f.input_patches};
    if (what == GET_OUTPUTS || what == PUT_SEEDS)
        t = {what,
             rows,
             net->layers[last].outputs,
             f.output_patches,
             (word *)call->buffers.hidden[last % 2],
             f.hidden_patches,
             (number *)call->buffers.slopes[last],
             net->layers[last].skip};
    return start(call->launcher, transfer_rows,
                 warp_for_each(positions_for(f.ntypes, call->groups) / PATCH * t.patches), f,
                 rows_of(call), t);
}

const cuda_dense VARIANT(evm_cuda_dense) = {fit, fits_whole, carve_buffers, start_passes,
                                            start_transfer};
