// The model files of a pair style.
#pragma once

#include "common/style.h"

#include <envmat.h>

#include <memory>

namespace envmat_lammps {

// All ranks must make the same calls, which raise a LAMMPS error for a bad file.
class Models {
  public:
    Models(const Style &style, const Words &files);

    // Of the first member. The names are none, if it does not name its types.
    size_t count_types() const;
    Words type_names() const;
    // Whether all members can do without "fparam" or "aparam".
    bool have_default(const std::string &parameter) const;

    std::vector<const envmat_model *> members;

  private:
    Style style;
    std::vector<std::unique_ptr<envmat_model, decltype(&envmat_model_destroy)>> owned;
};

} // namespace envmat_lammps
