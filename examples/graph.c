/* The asynchronous path: device arrays, one call captured in a CUDA graph, and replays of it. */
#include <cuda_runtime_api.h>
#include <envmat.h>
#include <stdio.h>
#include <stdlib.h>

enum { NATOMS = 2, NNEI = 4, NO_GPU_EXIT = 77 };

static envmat_error error;

static void must(int status) {
    if (status == ENVMAT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(status == ENVMAT_ERROR_NO_GPU ? NO_GPU_EXIT : 1);
}

static void must_cuda(cudaError_t result) {
    if (result == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(result));
    exit(1);
}

int main(void) {
    int32_t sel[] = {NNEI};
    envmat_params params = {sizeof params, .rcut = 6,   .rcut_smth = 0.5,
                            .sel = sel,    .ntypes = 1, .backend = ENVMAT_BACKEND_CUDA};
    envmat_plan *plan = NULL;
    envmat_workspace *workspace = NULL;
    cudaStream_t stream = NULL;
    must(envmat_plan_create(&params, &plan, &error));
    must(envmat_workspace_create(plan, NULL, &workspace, &error));
    must_cuda(cudaStreamCreate(&stream));

    double coord[NATOMS][3] = {{0}};
    envmat_batch batch = {sizeof batch, .nframes = 1, .natoms = NATOMS, .stream = stream};
    envmat_outputs outputs = {.struct_size = sizeof outputs};
    must(envmat_array_alloc(plan, ENVMAT_MEMORY_DEVICE, sizeof coord, &batch.coord, &error));
    must(envmat_array_alloc(plan, ENVMAT_MEMORY_DEVICE, sizeof(int32_t[NATOMS]), &batch.atype,
                            &error));
    must(envmat_array_alloc(plan, ENVMAT_MEMORY_DEVICE, sizeof(double[NATOMS][NNEI][4]),
                            &outputs.em, &error));
    must_cuda(cudaMemsetAsync(batch.atype.data, 0, batch.atype.bytes, stream));

    /* Nothing can be allocated during a capture. */
    envmat_capacity capacity = {sizeof capacity, .nframes = 1, .natoms = NATOMS, .stream = stream};
    must(envmat_reserve(workspace, &capacity, &error));
    cudaGraph_t graph = NULL;
    cudaGraphExec_t step = NULL;
    must_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    must(envmat_compute(workspace, &batch, &outputs, &error));
    must_cuda(cudaStreamEndCapture(stream, &graph));
    must_cuda(cudaGraphInstantiate(&step, graph, 0));

    for (int apart = 2; apart >= 0; --apart) {
        coord[1][0] = apart;
        must(envmat_array_copy(plan, batch.coord, envmat_packed(coord, sizeof coord), 1,
                               sizeof coord, stream, &error));
        must_cuda(cudaGraphLaunch(step, stream));
        /* Faults and the report wait in the workspace, so this need not follow every launch. */
        envmat_report report = {.struct_size = sizeof report};
        if (envmat_wait(workspace, stream, &report, &error) == ENVMAT_OK)
            printf("closest pair: %g\n", report.min_distance);
        else
            printf("%s\n", error.message);
    }

    must_cuda(cudaGraphExecDestroy(step));
    must_cuda(cudaGraphDestroy(graph));
    must_cuda(cudaStreamDestroy(stream));
    envmat_array_free(plan, &batch.coord);
    envmat_array_free(plan, &batch.atype);
    envmat_array_free(plan, &outputs.em);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    return 0;
}
