#include "deviation.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/neighbor.h>
#include <lammps/update.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <unistd.h>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

constexpr int MINIMISING = 2; // of Update::whichflag

// The members' root mean square distance from their mean, for vectors of `width` numbers that lie
// `stride` apart. With a level, it is divided by that plus the mean's length.
double spread(const double *values, int64_t members, int width, int stride,
              std::optional<double> level) {
    const auto count = static_cast<double>(members);
    double variance = 0, mean_squared = 0;
    for (int c = 0; c < width; ++c) {
        double mean = 0;
        for (int64_t m = 0; m < members; ++m)
            mean += values[m * stride + c];
        mean /= count;
        for (int64_t m = 0; m < members; ++m)
            variance += (values[m * stride + c] - mean) * (values[m * stride + c] - mean);
        mean_squared += mean * mean;
    }
    const double deviation = std::sqrt(variance / count);
    return level && deviation > 0 ? deviation / (std::sqrt(mean_squared) + *level) : deviation;
}

std::optional<double> divided(std::optional<double> level, double by) {
    return level ? std::optional(*level / by) : std::nullopt;
}

} // namespace

DeviationFile::DeviationFile(const Style &style)
    : Pointers(style.lmp), style(style), file(nullptr, std::fclose) {}

void DeviationFile::start_run(const DeviationOptions &chosen) {
    options = chosen;
    latest_step = -1;
    if (options.atomic && !atom->tag_enable) style.refuse("the keyword atomic needs atom IDs");
    if (path == options.file) return;
    path.clear();
    std::string problem;
    if (comm->me == 0) {
        file.reset(std::fopen(options.file.c_str(), lmp->restart_ver > 0 ? "a" : "w"));
        if (!file) problem = "cannot write " + options.file + ": " + utils::getsyserror();
    }
    style.refuse_if_any(problem);
    path = options.file;
    if (!file || std::ftell(file.get()) > 0) return;
    std::fprintf(file.get(), "#%11s", "step");
    for (const char *of : {"v", "f"})
        for (const char *what : {"max", "min", "avg"})
            std::fprintf(file.get(), "%12s_devi_%s", what, of);
    if (options.atomic) std::fprintf(file.get(), "%19s", "atm_devi_f(N)");
    std::fputc('\n', file.get());
}

// Atoms of NULL types count nowhere, and have a deviation of 0.
DeviationFile::Columns DeviationFile::of_forces(const Potential &potential,
                                                const MemberResults &results, double &natoms) {
    const int64_t members = potential.info.nmembers;
    const double unit = potential.units.force;
    const std::optional<double> level = divided(options.relative, unit);
    std::array<double, 2> extremes{0, -HUGE_VAL}, sums{}; // the least is negated
    of_own.reserve(atom->nmax);
    of_own.assign(atom->nlocal, 0.0);
    for (size_t i = 0; i < of_own.size(); ++i) {
        if (results.types[i] < 0) continue;
        of_own[i] = unit * spread(results.forces + 3 * members * i, members, 3, 3, level);
        extremes = {std::max(extremes[0], of_own[i]), std::max(extremes[1], -of_own[i])};
        sums = {sums[0] + of_own[i], sums[1] + 1};
    }
    MPI_Allreduce(MPI_IN_PLACE, extremes.data(), 2, MPI_DOUBLE, MPI_MAX, world);
    MPI_Allreduce(MPI_IN_PLACE, sums.data(), 2, MPI_DOUBLE, MPI_SUM, world);
    natoms = std::max(sums[1], 1.0);
    return {extremes[0], std::min(-extremes[1], extremes[0]), sums[0] / natoms};
}

DeviationFile::Columns DeviationFile::of_virial(const Potential &potential, double *virials,
                                                double natoms) {
    const int64_t members = potential.info.nmembers;
    const double unit = potential.units.energy;
    MPI_Allreduce(MPI_IN_PLACE, virials, static_cast<int>(9 * members), MPI_DOUBLE, MPI_SUM, world);
    for (int64_t k = 0; k < 9 * members; ++k)
        virials[k] /= natoms;
    std::array<double, 9> each{};
    for (int c = 0; c < 9; ++c)
        each[c] = unit * spread(virials + c, members, 1, 9, divided(options.relative_virial, unit));
    const auto [least, largest] = std::minmax_element(each.begin(), each.end());
    const double squares = std::inner_product(each.begin(), each.end(), each.begin(), 0.0);
    return {*largest, *least, std::sqrt(squares / 9)};
}

// IDs may have gaps, after atoms have been deleted.
void DeviationFile::gather_atoms() {
    counts.resize(comm->nprocs);
    starts.resize(comm->nprocs);
    MPI_Gather(&atom->nlocal, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, world);
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    const size_t total = starts.back() + counts.back();
    ids.resize(total);
    of_all.resize(total);
    order.resize(total);
    MPI_Gatherv(atom->tag, atom->nlocal, MPI_LMP_TAGINT, ids.data(), counts.data(), starts.data(),
                MPI_LMP_TAGINT, 0, world);
    MPI_Gatherv(of_own.data(), atom->nlocal, MPI_DOUBLE, of_all.data(), counts.data(),
                starts.data(), MPI_DOUBLE, 0, world);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return ids[a] < ids[b]; });
}

bool DeviationFile::write_row(const Columns &virial, const Columns &forces) {
    FILE *out = file.get();
    const bool again = latest_step == update->ntimestep && latest_row >= 0;
    if (again && ftruncate(fileno(out), latest_row) == 0) std::fseek(out, latest_row, SEEK_SET);
    latest_row = std::ftell(out);
    std::fprintf(out, "%12lld", static_cast<long long>(update->ntimestep));
    for (const Columns &c : {virial, forces})
        std::fprintf(out, " %18e %18e %18e", c.largest, c.least, c.mean);
    for (size_t k = 0; options.atomic && k < order.size(); ++k)
        std::fprintf(out, " %18e", of_all[order[k]]);
    std::fputc('\n', out);
    return std::fflush(out) == 0 && !std::ferror(out);
}

// A step may be evaluated many times, and its row must be that of the atoms that the run goes on
// with. Monte Carlo trials come before the step's last rebuild of the lists, and the probes of
// finite differences after its first evaluation since then. Minimisers and the inner steps of
// rRESPA end with the atoms that count.
bool DeviationFile::is_due() const {
    if (update->ntimestep % options.every) return false;
    const bool moves_within_step =
        update->whichflag == MINIMISING || !std::strncmp(update->integrate_style, "respa", 5);
    return moves_within_step || update->ntimestep != latest_step || neighbor->ncalls != latest_list;
}

void DeviationFile::write(const Potential &potential, const MemberResults &results) {
    double natoms = 0;
    const Columns forces = of_forces(potential, results, natoms);
    const Columns virial = of_virial(potential, results.virials, natoms);
    if (options.atomic) gather_atoms();
    if (file && !write_row(virial, forces))
        style.stop("cannot write " + path + ": " + utils::getsyserror());
    latest_step = update->ntimestep;
    latest_list = neighbor->ncalls;
}

} // namespace envmat_lammps
