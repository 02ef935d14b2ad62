#include "context.h"

#include "deepmd_types.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <string_view>
#include <tuple>

#ifdef ENVMAT_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace adapter {
namespace {

constexpr size_t MOST_CONTEXTS = 16;

class CallCounts {
  public:
    void add(std::string_view function) {
        if (!wanted) return;
        const std::lock_guard<std::mutex> lock(mutex);
        ++counts[function];
    }
    ~CallCounts() {
        for (const auto &[function, count] : counts)
            std::fprintf(stderr, "envmat: %s ran %ld times\n", function.data(), count);
    }

  private:
    const bool wanted = std::getenv("ENVMAT_DEEPMD_VERBOSE") != nullptr;
    std::mutex mutex;
    std::map<std::string_view, long> counts;
} call_counts;

auto key(const Settings &s) {
    return std::tie(s.kind.device, s.kind.precision, s.kind.ncol, s.sel, s.ntypes, s.selection,
                    s.rcut, s.rcut_smth, s.protection);
}

} // namespace

void refuse(const std::string &message) {
    throw deepmd::deepmd_exception("envmat: " + message);
}

int enter(const char *function, [[maybe_unused]] bool gpu, [[maybe_unused]] const void *output) {
    call_counts.add(function);
#ifdef ENVMAT_HAS_CUDA
    if (gpu) {
        cudaPointerAttributes where{};
        cudaError_t result = cudaDeviceSynchronize();
        if (!result)
            result =
                output ? cudaPointerGetAttributes(&where, output) : cudaGetDevice(&where.device);
        if (result) refuse(std::string(function) + ": " + cudaGetErrorString(result));
        if (where.device < 0) refuse(std::string(function) + " needs arrays on a GPU");
        return where.device;
    }
#endif
    return HOST;
}

Context &Context::get(const Settings &settings) {
    thread_local std::list<Context> recent;
    auto found = std::find_if(recent.begin(), recent.end(),
                              [&](const Context &c) { return key(c.settings) == key(settings); });
    if (found != recent.end()) {
        recent.splice(recent.begin(), recent, found);
    } else {
        recent.emplace_front(settings);
        if (recent.size() > MOST_CONTEXTS) recent.pop_back();
    }
    return recent.front();
}

Context::Context(Settings chosen) : settings(std::move(chosen)) {
    envmat_params params{};
    params.struct_size = sizeof params;
    params.rcut = settings.rcut;
    params.rcut_smth = settings.rcut_smth;
    params.protection = settings.protection;
    params.sel = settings.sel.data();
    params.ntypes = settings.ntypes;
    params.selection = settings.selection;
    params.radial_only = settings.kind.ncol == 1;
    params.precision = settings.kind.precision;
    params.backend = settings.kind.device == HOST ? ENVMAT_BACKEND_CPU : ENVMAT_BACKEND_CUDA;
    params.device = std::max(settings.kind.device, 0);
    check(envmat_plan_create(&params, &plan, &error));
    const int status = envmat_workspace_create(plan, nullptr, &workspace, &error);
    if (status) envmat_plan_destroy(plan);
    check(status);
}

Context::~Context() {
    for (envmat_array &block : blocks)
        envmat_array_free(plan, &block);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
}

int Context::finish(int status, envmat_report *report) {
    const int fault = envmat_wait(workspace, nullptr, report, status ? nullptr : &error);
    return status ? status : fault;
}

void Context::check(int status) const {
    if (status == ENVMAT_ERROR_HOST_MEMORY || status == ENVMAT_ERROR_DEVICE_MEMORY)
        throw deepmd::deepmd_exception_oom(std::string("envmat: ") + error.message);
    if (status) refuse(error.message);
}

envmat_array Context::array(const void *data, size_t bytes) const {
    envmat_array array = envmat_packed(data, data ? bytes : 0);
    if (data && settings.kind.device != HOST) array.memory = ENVMAT_MEMORY_DEVICE;
    return array;
}

envmat_array Context::reals(const void *data, size_t count) const {
    const bool single = settings.kind.precision == ENVMAT_FLOAT32;
    return array(data, count * (single ? sizeof(float) : sizeof(double)));
}

envmat_array Context::ints(const int *data, size_t count) const {
    return array(data, count * sizeof(int));
}

void *Context::scratch(Scratch which, size_t bytes) {
    envmat_array &block = blocks[which];
    if (block.bytes < bytes) {
        envmat_array_free(plan, &block);
        check(envmat_array_alloc(plan, ENVMAT_MEMORY_AUTO, bytes + bytes / 4, &block, &error));
    }
    return block.data;
}

void Context::copy(void *to, const void *from, size_t bytes) {
    if (!bytes) return;
    check(envmat_array_copy(plan, envmat_packed(to, bytes), envmat_packed(from, bytes), 1, bytes,
                            nullptr, &error));
}

} // namespace adapter
