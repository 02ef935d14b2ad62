// A model works in eV and Å. These turn its numbers into those of LAMMPS's unit system.
#pragma once

#include <lammps/force.h>

#include <cmath>

namespace envmat_lammps {

struct Units {
    static constexpr double DALTON = 103.642697; // in eV fs²/Å²

    // LAMMPS has no constant for an eV, but Boltzmann's serves: this is its value in units metal.
    explicit Units(const LAMMPS_NS::Force &constants)
        : length(constants.angstrom), energy(constants.boltz / 8.617343e-5), force(energy / length),
          mass(DALTON * energy / constants.mvv2e * std::pow(constants.femtosecond / length, 2)) {}

    double length, energy, force, mass; // of an Å, an eV, an eV/Å and a dalton
};

} // namespace envmat_lammps
