// What compute envmat/fparam/dedn asks of the pair style.
#pragma once

#include <optional>

namespace envmat_lammps {

class FparamSlope {
  public:
    // This rank's share of dE / d fparam at `value`, by a central difference. Without a step, the
    // model chooses one. All ranks must call it.
    virtual double fparam_slope(double value, std::optional<double> step) = 0;

  protected:
    ~FparamSlope() = default;
};

} // namespace envmat_lammps
