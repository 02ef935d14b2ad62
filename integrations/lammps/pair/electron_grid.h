// The electron temperatures of a two-temperature fix.
#pragma once

#include "common/style.h"

#include <array>

namespace envmat_lammps {

class ElectronGrid {
  public:
    // All ranks must call it. It raises a LAMMPS error unless the fix is there, and of such a kind.
    ElectronGrid(const Style &style, const std::string &id);

    double mean() const;             // of the cells that are not at 0 K, which stands for vacuum
    double of_atom(int index) const; // 0 outside the fix's group

  private:
    LAMMPS_NS::LAMMPS *lmp;
    int group_bit;
    std::array<int, 3> cells{};
    std::vector<double> temperatures; // x runs fastest
};

} // namespace envmat_lammps
