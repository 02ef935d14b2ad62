// Whether the tests that need a GPU are to be skipped.
#pragma once

#include <envmat.h>

#include <cstdlib>
#include <cstring>

// Only if the build or the machine has none, and ENVMAT_REQUIRE does not ask for one. A GPU that
// is there but unusable fails the tests.
inline bool may_go_without_gpu() {
    const char *required = std::getenv("ENVMAT_REQUIRE");
    if (required && std::strstr(required, "gpu")) return false;
    int32_t count = 0;
    return !WITH_CUDA || (envmat_count_gpus(&count, nullptr) == ENVMAT_OK && !count);
}
