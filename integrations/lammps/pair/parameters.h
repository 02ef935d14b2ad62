// A model's fparam and aparam at each step: fixed numbers, or what a compute or a fix gives.
#pragma once

#include "models.h"
#include "pair_options.h"

#include <lammps/compute.h>

namespace envmat_lammps {

// All ranks must make the same calls, which raise a LAMMPS error if the source does not fit.
class Parameter {
  public:
    enum Kind { OF_FRAME, OF_ATOMS };
    Parameter(const Style &style, Kind kind, ParameterSource source, int width,
              const Models &models);

    // Absent if the model has none, or its default applies.
    envmat_array current(bool first_of_run);
    // Whether that may read LAMMPS's atoms in host memory.
    bool reads_atoms() const;

  private:
    [[noreturn]] void refuse_source(const std::string &problem) const;
    LAMMPS_NS::Compute &find_compute(bool first_of_run) const;
    void read_global(LAMMPS_NS::Compute &compute);
    void read_per_atom(LAMMPS_NS::Compute &compute);
    void read_fix();

    Style style;
    Kind kind;
    std::string name;
    ParameterSource source;
    int width;
    std::vector<double> values;
    std::vector<int> flags; // of all computes, while this one runs
};

} // namespace envmat_lammps
