// LAMMPS must know the name deepmd to find it among a hybrid's arguments, and to open a restart
// file without the suffix. Where DeePMD-kit is absent, a style holds the name and runs nothing.
#pragma once

#include <lammps/lammps.h>
#include <lammps/modify.h>

namespace envmat_lammps {

// It also lends the name deeptensor/atom to our compute.
void hold_deepmd_names(LAMMPS_NS::LAMMPS *lmp, LAMMPS_NS::Modify::ComputeCreator deeptensor);

} // namespace envmat_lammps
