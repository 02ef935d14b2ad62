// The model files of a pair style, and which of their types LAMMPS's atom types stand for.
#pragma once

#include "common/style.h"

#include <envmat.h>

#include <memory>

namespace envmat_lammps {

struct TypeMap {
    std::vector<int32_t> used;     // the model's types that occur, each once
    Words names;                   // of those
    std::vector<int32_t> of_atoms; // for each LAMMPS type, from 1: its place in `used`, or -1
};

// All ranks must make the same calls, which raise a LAMMPS error for a bad file or name.
class Models {
  public:
    Models(const Style &style, const Words &files);

    // From the names of pair_coeff, or without any by position. It prints the result.
    TypeMap map_types(Words elements) const;
    // Whether all members can do without "fparam" or "aparam".
    bool have_default(const std::string &parameter) const;

    std::vector<const envmat_model *> members;

  private:
    Style style;
    std::vector<std::unique_ptr<envmat_model, decltype(&envmat_model_destroy)>> owned;
};

} // namespace envmat_lammps
