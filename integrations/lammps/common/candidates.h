// LAMMPS's neighbour list, as the library takes it.
#pragma once

#include <envmat.h>
#include <lammps/neigh_list.h>

namespace envmat_lammps {

// `unchanged` promises the list that the workspace was last given.
inline envmat_candidates candidates_of(const LAMMPS_NS::NeighList &list, bool unchanged) {
    envmat_candidates candidates{};
    candidates.struct_size = sizeof candidates;
    candidates.inum = list.inum;
    candidates.ilist = list.ilist;
    candidates.numneigh = list.numneigh;
    candidates.firstneigh = list.firstneigh;
    candidates.mask = NEIGHMASK;
    candidates.unchanged = unchanged;
    return candidates;
}

} // namespace envmat_lammps
