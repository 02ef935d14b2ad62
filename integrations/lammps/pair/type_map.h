// Which of the model's types LAMMPS's atom types stand for.
#pragma once

#include "models.h"

#include <lammps/pair.h>

namespace envmat_lammps {

// All ranks must make the same calls, which raise a LAMMPS error for a wrong or doubtful map.
class TypeMap {
  public:
    // From the names of pair_coeff or a compute, or without any by position. It prints the result.
    TypeMap(const Style &style, const Models &models, const Words &elements);

    // Checks what pair_coeff has left unsaid. That has to wait for a run, since masses and other
    // styles may be given later. Returns the types that have neither an element nor another style,
    // and so must have no atoms.
    std::vector<int> check_unnamed(LAMMPS_NS::Pair &pair) const;
    // The elements that the masses clearly give, if those are the model's in another order.
    Words other_order() const;
    void refuse_atoms_of(const std::vector<int> &types, LAMMPS_NS::Pair &pair) const;

    std::vector<int32_t> used;     // the model's types that occur, each once
    Words names;                   // of those
    std::vector<int32_t> of_atoms; // for each LAMMPS type, from 1: its place in `used`, or -1

  private:
    Words names_by_mass() const;
    std::string advice(LAMMPS_NS::Pair &pair) const;

    Style style;
    Words own, given; // the names of the model, and of pair_coeff
    size_t own_count;
};

} // namespace envmat_lammps
