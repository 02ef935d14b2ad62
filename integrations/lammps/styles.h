// The styles of envmatplugin.so.
#pragma once

#include <lammps/lammps.h>

namespace LAMMPS_NS {
class Compute;
class Pair;
} // namespace LAMMPS_NS

namespace envmat_lammps {

LAMMPS_NS::Pair *create_pair(LAMMPS_NS::LAMMPS *lmp);
LAMMPS_NS::Pair *create_deepmd_pair(LAMMPS_NS::LAMMPS *lmp);
LAMMPS_NS::Compute *create_compute(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments);
LAMMPS_NS::Compute *create_fparam_compute(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments);
void hold_deepmd_name(LAMMPS_NS::LAMMPS *lmp);

} // namespace envmat_lammps
