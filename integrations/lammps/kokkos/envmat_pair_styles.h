// The pair styles of a LAMMPS that has envmat inside. One that also has DeePMD-kit's takes those
// for the names that both have, since its header comes later, and so does a plugin.
#ifdef PAIR_CLASS
// clang-format off
PairStyle(envmat,envmat_lammps::PairEnvmat);
PairStyle(envmat/kk,envmat_lammps::PairEnvmatKokkos);
PairStyle(envmat/kk/device,envmat_lammps::PairEnvmatKokkos);
PairStyle(envmat/kk/host,envmat_lammps::PairEnvmat);
PairStyle(deepmd,envmat_lammps::AsDeepmd<envmat_lammps::PairEnvmat>);
PairStyle(deepmd/envmat,envmat_lammps::AsDeepmd<envmat_lammps::PairEnvmat>);
PairStyle(deepmd/kk,envmat_lammps::AsDeepmd<envmat_lammps::PairEnvmatKokkos>);
PairStyle(deepmd/kk/device,envmat_lammps::AsDeepmd<envmat_lammps::PairEnvmatKokkos>);
PairStyle(deepmd/kk/host,envmat_lammps::AsDeepmd<envmat_lammps::PairEnvmat>);
// clang-format on
#else
#include "kokkos/pair_envmat_kokkos.h"
#endif
