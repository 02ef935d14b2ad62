// As pair_style deepmd does, it puts its name in a restart file and nothing else.
#pragma once

#include <lammps/pair.h>

namespace envmat_lammps {

class PairWithEmptyRestart : public LAMMPS_NS::Pair {
  public:
    using Pair::Pair;

    void write_restart(FILE *) override {}
    void read_restart(FILE *) override {}
    void write_restart_settings(FILE *) override {}
    void read_restart_settings(FILE *) override {}
};

} // namespace envmat_lammps
