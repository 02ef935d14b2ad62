// On one rank, ghosts are as a rule periodic images, and may outnumber the atoms ten to one. The
// atoms and the cell then say the same as the atoms and the ghosts, and far less has to be sent.
// Whether that holds is checked for every ghost at every evaluation, since any command may move
// ghosts or change the box on its own.
#pragma once

#include "common/style.h"

#include <lammps/pair.h>

#include <array>
#include <vector>

namespace envmat_lammps {

class PeriodicImages : protected LAMMPS_NS::Pointers {
  public:
    explicit PeriodicImages(const Style &style) : Pointers(style.lmp), style(style) {}

    // Whether each ghost has its owner's type, and its place but for whole cells and rounding.
    // `pair` must hand LAMMPS's forward communication to the next two.
    bool match_ghosts(LAMMPS_NS::Pair &pair);
    void pack_owners(int count, const int *sent, double *buffer) const;
    void unpack_owners(int count, int first, const double *buffer);

    std::array<int32_t, 3> periodic_axes() const;
    std::array<double, 9> cell() const; // a vector in each row
    size_t bytes() const { return owners.capacity() * sizeof(int); }

    int64_t checks = 0, matches = 0; // for the log

  private:
    using Vector = std::array<double, 3>;
    // Consecutive ghosts, up to `end`, that lie the same number of cells from their owners.
    struct Block {
        int end;
        Vector cells;
    };

    size_t place_of(int ghost) const;
    void trace(LAMMPS_NS::Pair &pair);
    bool blocks_match() const;
    bool lie_at(int first, int end, const Vector &shift, double tolerance) const;
    Vector cells_from_owner(int ghost) const;
    Vector shift_of(const Vector &cells) const;
    double rounding() const;

    Style style;
    int nlocal = -1;         // when they were traced
    std::vector<int> owners; // of each ghost
    std::vector<Block> blocks;
};

} // namespace envmat_lammps
