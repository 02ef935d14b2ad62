// The model files of a pair style, or of a compute.
#pragma once

#include "common/style.h"

#include <envmat.h>

#include <memory>

namespace envmat_lammps {

// All ranks must make the same calls, which raise a LAMMPS error for a bad file. Only the first
// rank reads, so the others need neither the files nor their reader.
class Models {
  public:
    // They must all give an energy or, with `values`, anything else.
    Models(const Style &style, const Words &files, bool values = false);

    // Of the first member. The names are none, if it does not name its types.
    size_t count_types() const;
    Words type_names() const;
    // Whether all members can do without "fparam" or "aparam".
    bool have_default(const std::string &parameter) const;
    // By how much the first member's first fparam varied in training.
    double fparam_spread() const;
    // The most columns that any member exchanges between layers; 0 unless atoms pass messages.
    int exchange_width() const;

    std::vector<const envmat_model *> members;

  private:
    using Owned = std::unique_ptr<envmat_model, decltype(&envmat_model_destroy)>;
    void share(Owned &model) const;

    Style style;
    std::vector<Owned> owned;
};

} // namespace envmat_lammps
