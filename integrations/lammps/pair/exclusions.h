// A script that takes pairs out of LAMMPS's lists means to drop their pair terms. A many-body model
// has none: an atom that misses a neighbour gets other forces from all the rest too.
#pragma once

#include "common/style.h"

namespace envmat_lammps {

// Refuses if special_bonds or neigh_modify would hide one atom that the model sees from another.
// `types` is TypeMap::of_atoms. All ranks must call it.
void refuse_hidden_neighbors(const Style &style, const std::vector<int32_t> &types);

// Whether that has to look at the atoms.
bool may_hide_neighbors(const LAMMPS_NS::LAMMPS &lmp);

} // namespace envmat_lammps
