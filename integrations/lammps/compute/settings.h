// The keywords of the descriptor; docs/lammps.md lists them.
#pragma once

#include "common/style.h"

#include <envmat.h>

namespace envmat_lammps {

struct Settings {
    // Raises a LAMMPS error for bad arguments. All ranks must call it.
    Settings(LAMMPS_NS::LAMMPS *lmp, const char *name, int count, char **arguments);

    Style style;
    envmat_params params{}; // but for sel
    std::vector<int32_t> sel;
    std::vector<int32_t> types;     // for each LAMMPS type, from 1; -1 for NULL
    std::vector<double> davg, dstd; // [ntypes][ncol], or empty
};

} // namespace envmat_lammps
