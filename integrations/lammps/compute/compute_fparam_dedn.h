// compute envmat/fparam/dedn: the derivative of the model's energy by its one frame parameter.
#pragma once

#include "common/style.h"
#include "pair/fparam_slope.h"

#include <lammps/compute.h>

namespace envmat_lammps {

class ComputeFparamDedn : public LAMMPS_NS::Compute {
  public:
    ComputeFparamDedn(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments);

    void init() override;
    double compute_scalar() override;

  private:
    FparamSlope &find_pair() const;
    void require(bool condition) const;
    double of_variable() const;
    double of_compute() const;
    double of_fix() const;

    Style voice;
    std::string source, name; // such as c_heat[2], and heat
    int index;                // from 1, or 0 for a scalar
    std::optional<double> step;
};

} // namespace envmat_lammps
