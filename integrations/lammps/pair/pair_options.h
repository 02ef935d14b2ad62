// The arguments of pair_style envmat; docs/lammps.md lists them.
#pragma once

#include "common/devices.h"
#include "models.h"

#include <optional>

namespace envmat_lammps {

struct DeviationOptions {
    int every = 100;
    std::string file = "model_devi.out";
    bool atomic = false;
    std::optional<double> relative, relative_virial; // in LAMMPS's units
};

// Where fparam or aparam comes from. At most one of the first four is given.
struct ParameterSource {
    std::vector<double> values;
    std::string compute, fix, ttm;
    int fix_index = 0; // from 1 in the fix's vector, or 0 for its scalar

    bool given() const {
        return !values.empty() || !compute.empty() || !fix.empty() || !ttm.empty();
    }
};

struct PairOptions {
    // Raises a LAMMPS error for bad arguments. All ranks must call it. A `fixed` device is the only
    // one that may be used.
    PairOptions(const Style &style, const Words &arguments, std::optional<Device> fixed);
    // The keyword ttm gives aparam if the model has any, and else fparam.
    void assign_ttm(const Style &style, const Models &models);

    Words files;
    int32_t mode = ENVMAT_MODE_AS_TRAINED;
    bool strict = false, allow_exclusions = false;
    Device device;
    DeviationOptions deviation;
    ParameterSource fparam, aparam;
    std::vector<double> charge_spin; // none, or the total charge and the spin multiplicity

  private:
    std::string ttm;
};

} // namespace envmat_lammps
