// Which atoms the model sees.
#pragma once

#include <lammps/atom.h>

#include <vector>

namespace envmat_lammps {

constexpr int GROUP_ALL = 1; // its bit in an atom's mask

// An atom's type for the library, or -1 if it is absent. To try a deletion, Monte Carlo fixes take
// the atom out of the group all. It must then lose its own energy too, not only its pairs.
class ModelTypes {
  public:
    ModelTypes(const LAMMPS_NS::Atom &atom, const std::vector<int32_t> &of_atom_types)
        : type(atom.type), mask(atom.mask), mapped(of_atom_types.data()) {}

    int32_t operator[](size_t i) const { return mask[i] & GROUP_ALL ? mapped[type[i]] : -1; }

  private:
    const int *type, *mask;
    const int32_t *mapped;
};

} // namespace envmat_lammps
