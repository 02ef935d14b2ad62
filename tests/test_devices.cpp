// Contexts, a part of a GPU, and pinned memory from a caller. One GPU is enough for all of it.
#include "gpu.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace {

// While this is set, the library is told that the thread's device is another GPU.
thread_local bool pretend_other_device = false;
thread_local std::vector<int> devices_set;

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
extern "C" {
cudaError_t __real_cudaGetDevice(int *device);
cudaError_t __real_cudaSetDevice(int device);

cudaError_t __wrap_cudaGetDevice(int *device) {
    if (!pretend_other_device) return __real_cudaGetDevice(device);
    *device = 1;
    return cudaSuccess;
}

cudaError_t __wrap_cudaSetDevice(int device) {
    devices_set.push_back(device);
    return __real_cudaSetDevice(device);
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

template <typename Function>
Function *from_driver(const char *name) {
    void *found = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, &found, CUDA_VERSION, cudaEnableDefault, nullptr);
#else
    cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, nullptr);
#endif
    return reinterpret_cast<Function *>(found);
}
#define DRIVER(name) from_driver<decltype(name)>(#name)

class Devices : public testing::Test {
  protected:
    void SetUp() override {
        const int32_t sel = 6;
        envmat_params params{sizeof params, 1.2, 0.5, 0, &sel, 1};
        params.backend = ENVMAT_BACKEND_CUDA;
        envmat_plan_create(&params, &plan, &error);
        if (may_go_without_gpu()) GTEST_SKIP() << error.message;
        ASSERT_EQ(error.status, ENVMAT_OK) << error.message;
    }
    void TearDown() override { envmat_plan_destroy(plan); }

    // Searches a simple cubic crystal, in which every inner atom has six neighbours at 1.
    void expect_crystal(int side, const envmat_workspace_options *options, void *stream = nullptr) {
        std::vector<double> coord;
        for (int k = 0; k < side * side * side; ++k)
            for (int position : {k % side, k / side % side, k / side / side})
                coord.push_back(position);
        std::vector<int32_t> atype(coord.size() / 3);
        envmat_batch batch{sizeof batch, 1, static_cast<int64_t>(atype.size())};
        batch.coord = envmat_packed(coord.data(), coord.size() * sizeof(double));
        batch.atype = envmat_packed(atype.data(), atype.size() * sizeof(int32_t));
        batch.stream = stream;
        envmat_outputs outputs{sizeof outputs};
        envmat_report report{sizeof report};
        envmat_workspace *workspace = nullptr;
        ASSERT_EQ(envmat_workspace_create(plan, options, &workspace, &error), ENVMAT_OK)
            << error.message;
        EXPECT_EQ(envmat_compute(workspace, &batch, &outputs, &error), ENVMAT_OK) << error.message;
        EXPECT_EQ(envmat_wait(workspace, stream, &report, &error), ENVMAT_OK) << error.message;
        EXPECT_EQ(report.max_neighbors, 6);
        EXPECT_EQ(report.min_distance, 1);
        envmat_workspace_destroy(workspace);
    }

    envmat_plan *plan = nullptr;
    envmat_error error{};
};

TEST_F(Devices, AThreadWithoutAContextGetsNoneOnAnotherGpu) {
    auto *get_context = DRIVER(cuCtxGetCurrent);
    std::thread([&] {
        pretend_other_device = true;
        expect_crystal(3, nullptr);
        EXPECT_FALSE(devices_set.empty());
        EXPECT_EQ(devices_set, std::vector<int>(devices_set.size(), 0));
        CUcontext context = nullptr;
        EXPECT_EQ(get_context(&context), CUDA_SUCCESS);
        EXPECT_EQ(context, nullptr);
    }).join();
}

TEST_F(Devices, ALargeFrameRunsOnAPartOfTheGpu) {
#if CUDA_VERSION >= 12050
    CUdevResource whole, part;
    CUdevResourceDesc description = nullptr;
    CUgreenCtx context = nullptr;
    CUstream stream = nullptr;
    unsigned parts = 1;
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    if (DRIVER(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM) ||
        DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &whole, nullptr, 0, 8))
        GTEST_SKIP() << "this GPU cannot be split";
    ASSERT_EQ(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1), CUDA_SUCCESS);
    ASSERT_EQ(DRIVER(cuGreenCtxCreate)(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM),
              CUDA_SUCCESS);
    ASSERT_EQ(DRIVER(cuGreenCtxStreamCreate)(&stream, context, CU_STREAM_NON_BLOCKING, 0),
              CUDA_SUCCESS);
    expect_crystal(42, nullptr, stream);
    EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
    EXPECT_EQ(DRIVER(cuGreenCtxDestroy)(context), CUDA_SUCCESS);
#else
    GTEST_SKIP() << "streams on a part of a GPU need CUDA 12.5";
#endif
}

// Pinned blocks are from malloc, and are registered if the context is not null.
void *allocate(void *registers, size_t bytes, int32_t memory, void * /*stream*/) {
    void *block = nullptr;
    if (memory == ENVMAT_MEMORY_DEVICE) return cudaMalloc(&block, bytes) ? nullptr : block;
    block = aligned_alloc(4096, (bytes + 4095) / 4096 * 4096);
    if (memory == ENVMAT_MEMORY_PINNED && registers) {
        EXPECT_EQ(cudaHostRegister(block, bytes, cudaHostRegisterDefault), cudaSuccess);
    }
    return block;
}

void release(void *registers, void *block, size_t /*bytes*/, int32_t memory, void * /*stream*/) {
    if (memory == ENVMAT_MEMORY_PINNED && registers) cudaHostUnregister(block);
    if (memory == ENVMAT_MEMORY_DEVICE)
        cudaFree(block);
    else
        free(block);
}

TEST_F(Devices, RegisteredMemoryServesAsPinned) {
    envmat_workspace_options options{sizeof options, 0, allocate, release, this};
    expect_crystal(3, &options);
}

TEST_F(Devices, PinnedMemoryThatIsNotPinnedIsRefused) {
    int reaches_pageable = 0;
    cudaDeviceGetAttribute(&reaches_pageable, cudaDevAttrPageableMemoryAccess, 0);
    envmat_workspace_options options{sizeof options, 0, allocate, release, nullptr};
    envmat_workspace *workspace = nullptr;
    int status = envmat_workspace_create(plan, &options, &workspace, &error);
    envmat_workspace_destroy(workspace);
    if (reaches_pageable && status == ENVMAT_OK) GTEST_SKIP() << "this GPU reaches all host memory";
    EXPECT_EQ(status, ENVMAT_ERROR_PARAMETER);
    EXPECT_NE(std::string(error.message).find("pinned"), std::string::npos) << error.message;
    expect_crystal(3, nullptr);
}

} // namespace
