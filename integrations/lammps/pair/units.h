// A model works in eV and Å. These turn its numbers into those of LAMMPS's unit system.
#pragma once

#include <lammps/force.h>

namespace envmat_lammps {

struct Units {
    // LAMMPS has no constant for an eV, but Boltzmann's serves: this is its value in units metal.
    explicit Units(const LAMMPS_NS::Force &constants)
        : length(constants.angstrom), energy(constants.boltz / 8.617343e-5),
          force(energy / length) {}

    double length, energy, force;
};

} // namespace envmat_lammps
