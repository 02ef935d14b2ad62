// Memory that only grows. If the plan is for a GPU, it is pinned, or on that GPU.
#pragma once

#include <envmat.h>

namespace envmat_lammps {

template <typename T>
envmat_array pageable(const T *data, size_t count) {
    envmat_array array = envmat_packed(data, count * sizeof(T));
    array.memory = ENVMAT_MEMORY_PAGEABLE; // which spares a GPU's runtime the question
    return array;
}

// It must not outlive the plan that it was reserved with.
class Buffer {
  public:
    enum Place { HOST, BACK_END };
    explicit Buffer(Place place = HOST) : place(place) {}
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer() { envmat_array_free(plan, &block); }

    // The contents are lost if it has to grow.
    int resize(const envmat_plan *owner, int backend, size_t bytes, envmat_error *fault) {
        used = bytes;
        if (bytes <= block.bytes) return ENVMAT_OK;
        envmat_array_free(plan, &block);
        plan = owner;
        const bool pinned = backend == ENVMAT_BACKEND_CUDA && place == HOST;
        return envmat_array_alloc(plan, pinned ? ENVMAT_MEMORY_PINNED : ENVMAT_MEMORY_AUTO,
                                  bytes + bytes / 4, &block, fault);
    }

    envmat_array array() const { return {block.data, used, 0, 0, block.memory}; }
    template <typename T>
    T *data() const {
        return static_cast<T *>(block.data);
    }
    size_t bytes() const { return block.bytes; }

  private:
    Place place;
    const envmat_plan *plan = nullptr;
    envmat_array block{};
    size_t used = 0;
};

} // namespace envmat_lammps
