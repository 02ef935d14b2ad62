// LAMMPS must know the name deepmd to find it among a hybrid's arguments, and to open a restart
// file without the suffix. Where DeePMD-kit is absent, a style holds the name and runs nothing.
#pragma once

#include <lammps/lammps.h>

namespace envmat_lammps {

void hold_deepmd_name(LAMMPS_NS::LAMMPS *lmp);

} // namespace envmat_lammps
