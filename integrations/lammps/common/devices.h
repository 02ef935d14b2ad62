// Which processor a rank runs on.
#pragma once

#include "keywords.h"

#include <envmat.h>

namespace envmat_lammps {

struct Device {
    int32_t backend = ENVMAT_BACKEND_CPU, number = 0;
    bool found_no_gpu = false; // though one was looked for
};

// All ranks must call these. The ranks of a node take in turn the entries of the keyword `device`,
// or the node's GPUs. A GPU that is there but cannot be used is an error.
Device listed_device(const Keywords &keywords);
Device any_gpu_or_cpu(const Style &style);
void log_devices(const Style &style, const Device &device, const envmat_plan *plan);

} // namespace envmat_lammps
