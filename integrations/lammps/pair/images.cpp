#include "images.h"

#include "presence.h"

#include <lammps/comm.h>
#include <lammps/domain.h>
#include <lammps/neighbor.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

using namespace LAMMPS_NS;

namespace envmat_lammps {

std::array<int32_t, 3> PeriodicImages::periodic_axes() const {
    return {domain->xperiodic, domain->yperiodic, domain->zperiodic && domain->dimension == 3};
}

std::array<double, 9> PeriodicImages::cell() const {
    const double *h = domain->h, tilted = domain->triclinic;
    return {h[0], 0, 0, tilted * h[5], h[1], 0, tilted * h[4], tilted * h[3], h[2]};
}

// Old owners do no harm: they fail the check, or else they prove as much as new ones would.
bool PeriodicImages::match_ghosts(Pair &pair) {
    if (comm->nprocs > 1) return false;
    const bool traced = nlocal == atom->nlocal && static_cast<int>(owners.size()) == atom->nghost;
    bool match = traced && blocks_match();
    if (!match) {
        trace(pair);
        match = blocks_match();
    }
    ++checks;
    matches += match;
    return match;
}

// From LAMMPS's index of a ghost, as it was when the lists were built.
size_t PeriodicImages::place_of(int ghost) const {
    const auto place = static_cast<size_t>(ghost - nlocal);
    if (place >= owners.size())
        style.stop("the first run after atoms were added or deleted needs \"pre yes\"");
    return place;
}

void PeriodicImages::pack_owners(int count, const int *sent, double *buffer) const {
    for (int k = 0; k < count; ++k)
        buffer[k] = sent[k] < nlocal ? sent[k] : owners[place_of(sent[k])];
}

void PeriodicImages::unpack_owners(int count, int first, const double *buffer) {
    for (int k = 0; k < count; ++k)
        owners[place_of(first + k)] = static_cast<int>(buffer[k]);
}

void PeriodicImages::trace(Pair &pair) {
    nlocal = atom->nlocal;
    owners.reserve(atom->nmax);
    owners.resize(atom->nghost);
    comm->forward_comm(&pair);

    const double tolerance = rounding();
    blocks.clear();
    Vector shift{};
    for (int ghost = 0; ghost < atom->nghost; ++ghost) {
        if (blocks.empty() || !lie_at(ghost, ghost + 1, shift, tolerance)) {
            const Vector cells = cells_from_owner(ghost);
            if (blocks.empty() || cells != blocks.back().cells) blocks.push_back({0, cells});
            shift = shift_of(cells);
        }
        blocks.back().end = ghost + 1;
    }
}

bool PeriodicImages::blocks_match() const {
    const double tolerance = rounding();
    int first = 0;
    for (const Block &block : blocks) {
        if (!lie_at(first, block.end, shift_of(block.cells), tolerance)) return false;
        first = block.end;
    }
    const int *type = atom->type, *mask = atom->mask;
    int differences = 0;
    for (int ghost = 0, i = nlocal; ghost < first; ++ghost, ++i)
        differences |=
            (type[i] ^ type[owners[ghost]]) | ((mask[i] ^ mask[owners[ghost]]) & GROUP_ALL);
    return !differences;
}

// A sum of the three distances, unlike their maximum, does not lose a NaN.
bool PeriodicImages::lie_at(int first, int end, const Vector &shift, double tolerance) const {
    const double *x = atom->x[0];
    for (int ghost = first; ghost < end; ++ghost) {
        const double *image = x + 3 * static_cast<size_t>(nlocal + ghost);
        const double *owner = x + 3 * static_cast<size_t>(owners[ghost]);
        const double gap = std::abs(owner[0] + shift[0] - image[0]) +
                           std::abs(owner[1] + shift[1] - image[1]) +
                           std::abs(owner[2] + shift[2] - image[2]);
        if (!(gap <= tolerance)) return false;
    }
    return true;
}

PeriodicImages::Vector PeriodicImages::cells_from_owner(int ghost) const {
    const double *image = atom->x[nlocal + ghost], *owner = atom->x[owners[ghost]];
    const std::array<double, 9> vectors = cell();
    const std::array<int32_t, 3> periodic = periodic_axes();
    Vector rest{image[0] - owner[0], image[1] - owner[1], image[2] - owner[2]}, cells{};
    for (int axis = 2; axis >= 0; --axis) { // the cell is triangular
        if (periodic[axis]) cells[axis] = std::round(rest[axis] / vectors[4 * axis]);
        for (int c = 0; c < axis; ++c)
            rest[c] -= cells[axis] * vectors[3 * axis + c];
    }
    return cells;
}

PeriodicImages::Vector PeriodicImages::shift_of(const Vector &cells) const {
    const std::array<double, 9> vectors = cell();
    Vector shift{};
    for (int k = 0; k < 9; ++k)
        shift[k % 3] += cells[k / 3] * vectors[k];
    return shift;
}

// A few of the last bits of the largest coordinate that a ghost can have.
double PeriodicImages::rounding() const {
    double extent = std::max(neighbor->cutneighmax, comm->cutghostuser);
    for (const double component : cell())
        extent += std::abs(component);
    for (const double corner : domain->boxlo)
        extent += std::abs(corner);
    return 8 * DBL_EPSILON * extent;
}

} // namespace envmat_lammps
