// On one rank the library makes the periodic images itself, but LAMMPS would still copy ghosts at
// each step: for 192 atoms, seven times as many. It can be spared that if nothing else reads them.
#pragma once

#include <lammps/pair.h>

namespace envmat_lammps {

class GhostReach : protected LAMMPS_NS::Pointers {
  public:
    using Pointers::Pointers;
    ~GhostReach() override { restore_sorting(); }

    // The cutoff that the pair style should declare: `rcut`, or next to nothing.
    double choose(const LAMMPS_NS::Pair &pair, bool uses_list, double rcut);

  private:
    bool others_may_read_ghosts(const LAMMPS_NS::Pair &pair) const;
    void restore_sorting();

    double sorting_bin = 0; // what this has set LAMMPS's to
};

} // namespace envmat_lammps
