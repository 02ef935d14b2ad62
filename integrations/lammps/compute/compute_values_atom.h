// compute deeptensor/atom: each atom's dipole, polarisability or other values.
#pragma once

#include "pair/moving_rows.h"
#include "pair/potential.h"

#include <lammps/compute.h>

namespace envmat_lammps {

class ComputeValuesAtom : public LAMMPS_NS::Compute {
  public:
    ComputeValuesAtom(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments);

    void init() override;
    void compute_peratom() override;
    double memory_usage() override;
    int pack_forward_comm(int count, int *sent, double *buffer, int, int *) override;
    void unpack_forward_comm(int count, int first, double *buffer) override;

  private:
    Style own;
    std::optional<Potential> potential;
    std::vector<double> fparam, coord, values;
    std::vector<int32_t> types;
    std::vector<double *> rows;
    MovingRows moving; // the features that LAMMPS communicates just now
};

} // namespace envmat_lammps
