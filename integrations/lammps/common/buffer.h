// Host memory that only grows; pinned if the plan is for a GPU.
#pragma once

#include <envmat.h>

namespace envmat_lammps {

// It must not outlive the plan that it was reserved with.
class Buffer {
  public:
    Buffer() = default;
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer() { envmat_array_free(plan, &block); }

    // The contents are lost if it has to grow.
    int resize(const envmat_plan *owner, int backend, size_t bytes, envmat_error *fault) {
        used = bytes;
        if (bytes <= block.bytes) return ENVMAT_OK;
        envmat_array_free(plan, &block);
        plan = owner;
        const bool gpu = backend == ENVMAT_BACKEND_CUDA;
        return envmat_array_alloc(plan, gpu ? ENVMAT_MEMORY_PINNED : ENVMAT_MEMORY_PAGEABLE,
                                  bytes + bytes / 4, &block, fault);
    }

    envmat_array array() const { return {block.data, used, 0, 0, block.memory}; }
    template <typename T>
    T *data() const {
        return static_cast<T *>(block.data);
    }
    size_t bytes() const { return block.bytes; }

  private:
    const envmat_plan *plan = nullptr;
    envmat_array block{};
    size_t used = 0;
};

} // namespace envmat_lammps
