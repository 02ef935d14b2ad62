#include "electron_grid.h"

#include <lammps/atom.h>
#include <lammps/domain.h>
#include <lammps/fix.h>
#include <lammps/modify.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

constexpr size_t HEADER = 4; // the cells along each axis, and a seed

// The fixes show their grid only in the record that they write to a restart file, on the first
// rank: its size as an int, and then doubles. None if that fails.
std::vector<double> restart_record(Fix &fix, MPI_Comm world) {
    char *text = nullptr;
    size_t bytes = 0;
    if (FILE *stream = open_memstream(&text, &bytes)) {
        fix.write_restart(stream);
        std::fclose(stream);
    }
    const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
    std::vector<double> record(bytes > sizeof(int) ? (bytes - sizeof(int)) / sizeof(double) : 0);
    if (!record.empty())
        std::memcpy(record.data(), text + sizeof(int), record.size() * sizeof(double));
    int count = static_cast<int>(record.size());
    MPI_Bcast(&count, 1, MPI_INT, 0, world);
    record.resize(count);
    MPI_Bcast(record.data(), count, MPI_DOUBLE, 0, world);
    return record;
}

} // namespace

ElectronGrid::ElectronGrid(const Style &style, const std::string &id) : lmp(style.lmp) {
    Fix *fix = lmp->modify->get_fix_by_id(id);
    if (!fix) style.refuse("ttm names fix " + id + ", which does not exist");
    if (std::strcmp(fix->style, "ttm") != 0 && std::strcmp(fix->style, "ttm/mod") != 0)
        style.refuse(
            fmt::format("ttm needs a fix ttm or ttm/mod, but fix {} is {}", id, fix->style));
    group_bit = fix->groupbit;
    const std::vector<double> record = restart_record(*fix, lmp->world);
    if (record.size() <= HEADER ||
        record[0] * record[1] * record[2] != static_cast<double>(record.size() - HEADER))
        style.refuse("cannot read the grid of fix " + id + " in this version of LAMMPS");
    cells = {static_cast<int>(record[0]), static_cast<int>(record[1]), static_cast<int>(record[2])};
    temperatures.assign(record.begin() + HEADER, record.end());
}

double ElectronGrid::mean() const {
    double sum = 0, count = 0;
    for (const double temperature : temperatures) {
        sum += temperature;
        count += temperature != 0;
    }
    return count > 0 ? sum / count : 0;
}

double ElectronGrid::of_atom(int index) const {
    if (!(lmp->atom->mask[index] & group_bit)) return 0;
    const Domain &box = *lmp->domain;
    size_t cell = 0;
    for (int axis = 2; axis >= 0; --axis) {
        const double count = cells[axis], offset = lmp->atom->x[index][axis] - box.boxlo[axis];
        const double place = std::fmod(std::floor(offset * (count / box.prd[axis])), count);
        if (!std::isfinite(place)) return 0; // the library then names the atom
        cell = cell * cells[axis] + static_cast<size_t>(place < 0 ? place + count : place);
    }
    return temperatures[cell];
}

} // namespace envmat_lammps
