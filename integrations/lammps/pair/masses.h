// What the mass of an atom type says about its element.
#pragma once

#include "common/style.h"

namespace envmat_lammps {

// The one of `elements` that has about this type's mass, or "".
std::string element_by_mass(const LAMMPS_NS::LAMMPS &lmp, int type, const Words &elements);

} // namespace envmat_lammps
