#include "cuda/dense/layers.h"
#include "cuda/dense/pack_layers.h"
#include "dense.h"

#include <stdlib.h>

static char *on_device(size_t bytes, const void *from) {
    void *block = NULL;
    cudaMalloc(&block, bytes);
    if (from) cudaMemcpy(block, from, bytes, cudaMemcpyDefault);
    return block;
}

static packed_network lay_out(packer *p, const network *net) {
    const int32_t patches = (int32_t)divide_up(net->layers[0].inputs, PATCH);
    packed_network packed = {
        .shape = {.ntypes = 1, .input_patches = patches, .gradient_patches = patches}};
    evm_lay_out_network(p, net, false, &packed);
    return packed;
}

static packed_network pack(const network *from, bool mixed, char **block) {
    packer p = {.mixed = mixed};
    lay_out(&p, from);
    const size_t bytes = p.device.used;
    p.device = (carver){ *block = on_device(bytes, NULL), 0};
    p.image = calloc(bytes, 1);
    const packed_network net = lay_out(&p, from);
    evm_map_inputs(&p, &net, NULL);
    evm_write_network(&p, &net, 0, from, NULL, 0);
    cudaMemcpy(*block, p.image, bytes, cudaMemcpyDefault);
    free(p.image);
    return net;
}

static void transfer(const cuda_dense *dense, const dense_call *call, dense_transfer what,
                     const double *from, double *to, int32_t width) {
    const size_t bytes = sizeof(double) * call->groups.nrows * width;
    char *rows = on_device(bytes, from);
    dense->start_transfer(call, what, (double *)rows);
    if (to) cudaMemcpy(to, rows, bytes, cudaMemcpyDefault);
    cudaDeviceSynchronize();
    cudaFree(rows);
}

int run_on_cuda(const dense_run *run, bool mixed, bool general) {
    const cuda_dense *dense = mixed ? &evm_cuda_dense_mixed : &evm_cuda_dense_f64;
    char *weights = NULL;
    const packed_network net = pack(run->net, mixed, &weights);
    uint64_t launches = 0;
    occupancy fit = {.general_only = general};
    launcher l = {.occupancy = &fit, .launches = &launches};
    dense_call call = {.launcher = &l,
                       .network = &net,
                       .groups = {.nrows = run->nrows, .granule = LARGEST_GRANULE}};
    call.groups.counts = (uint32_t *)on_device(sizeof run->nrows, &run->nrows);
    cudaDeviceGetAttribute(&call.device.processors, cudaDevAttrMultiProcessorCount, 0);
    cudaDeviceGetAttribute(&call.device.shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    evm_cuda_fit_overlap(&fit);
    for (int k = 0; k < CLUSTER_SIZES && !general; ++k)
        fit.clusters[k] = INT32_MAX;
    dense->fit(call.device.shared_limit, &fit);
    l.overlap = fit.can_overlap;
    call.buffers.cluster = cluster_for(&fit, divide_up(run->nrows, PATCH));
    if (call.buffers.cluster) call.groups.granule = PATCH;
    carver room = {0};
    dense->carve_buffers(&room, &net, call.groups, &call.buffers);
    room = (carver){on_device(room.used, NULL), 0};
    dense->carve_buffers(&room, &net, call.groups, &call.buffers);

    const int32_t inputs = net.layers[0].inputs, outputs = net.layers[net.nlayers - 1].outputs;
    transfer(dense, &call, PUT_INPUTS, run->inputs, NULL, inputs);
    dense->start_passes(&call, 0, net.nlayers);
    transfer(dense, &call, GET_OUTPUTS, NULL, run->outputs, outputs);
    transfer(dense, &call, PUT_SEEDS, run->seeds, NULL, outputs);
    dense->start_passes(&call, net.nlayers, 2 * net.nlayers);
    transfer(dense, &call, GET_INPUT_GRADIENTS, NULL, run->gradients, inputs);
    cudaFree(room.base);
    cudaFree(call.groups.counts);
    cudaFree(weights);
    return cudaGetLastError();
}
