// compute envmat/atom: each atom's em, with the cut rows as its scalar and the largest neighbour
// counts as its vector.
#pragma once

#include "descriptor.h"

#include <lammps/compute.h>

namespace envmat_lammps {

class ComputeEnvmatAtom : public LAMMPS_NS::Compute {
  public:
    ComputeEnvmatAtom(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments);

    void init() override;
    void compute_peratom() override;
    double compute_scalar() override;
    void compute_vector() override;
    double memory_usage() override;

  private:
    void ensure_current();

    Descriptor descriptor;
    Buffer em;
    std::vector<double> counts;
    std::vector<double *> rows;
};

} // namespace envmat_lammps
