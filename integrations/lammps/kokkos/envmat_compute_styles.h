// The computes of a LAMMPS that has envmat inside.
#ifdef COMPUTE_CLASS
// clang-format off
ComputeStyle(envmat/atom,envmat_lammps::ComputeEnvmatAtom);
ComputeStyle(envmat/fparam/dedn,envmat_lammps::ComputeFparamDedn);
ComputeStyle(deepmd/fparam/dedn,envmat_lammps::ComputeFparamDedn);
ComputeStyle(deeptensor/atom,envmat_lammps::ComputeValuesAtom);
// clang-format on
#else
#include "compute/compute_envmat_atom.h"
#include "compute/compute_fparam_dedn.h"
#include "compute/compute_values_atom.h"
#endif
