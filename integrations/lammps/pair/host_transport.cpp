#include "host_transport.h"

#include "presence.h"

#include <lammps/neighbor.h>
#include <lammps/update.h>

#include <algorithm>
#include <utility>

using namespace LAMMPS_NS;

namespace envmat_lammps {

// Monte Carlo trials and finite differences evaluate a step many times, and change the atoms.
// Ranks that exchange messages must evaluate equally often.
bool HostTransport::may_guess(const Request &request) const {
    return potential.on_gpu() && !potential.passes_messages && was_steady && !request.list &&
           neighbor->ago > 0 && update->ntimestep != latest_step && types.size() == natoms();
}

// Returns whether the batch differs from the last in more than positions and cell.
bool HostTransport::take_types(bool with_ghosts) {
    bool changed = std::exchange(sends_ghosts, with_ghosts) != with_ghosts;
    changed |= types.size() != natoms();
    types.resize(natoms());
    const ModelTypes current(*atom, potential.map.of_atoms);
    for (size_t i = 0; i < types.size(); ++i)
        changed |= std::exchange(types[i], current[i]) != current[i];
    types_are_sent &= !changed;
    return changed;
}

envmat_batch HostTransport::describe_atoms() {
    envmat_batch batch = empty_batch();
    if (!std::exchange(types_are_sent, true))
        potential.fill(sent_types, pageable(types.data(), types.size()));
    batch.atype = sent_types.array();

    const double *x = natoms() ? atom->x[0] : nullptr;
    const auto in_angstrom = [length = potential.units.length](double value) {
        return value / length;
    };
    batch.coord = pageable(x, 3 * natoms());
    if (potential.units.length != 1) {
        batch.coord = potential.resize(coord, batch.coord.bytes);
        std::transform(x, x + 3 * natoms(), coord.data<double>(), in_angstrom);
    }

    periodic = images.periodic_axes();
    if (!sends_ghosts && (periodic[0] || periodic[1] || periodic[2])) {
        cell = images.cell();
        std::transform(cell.begin(), cell.end(), cell.begin(), in_angstrom);
        batch.cell = pageable(cell.data(), 9);
        if (!periodic[0] || !periodic[1] || !periodic[2]) batch.pbc = pageable(periodic.data(), 3);
    }
    return batch;
}

envmat_batch HostTransport::describe_all_atoms() {
    take_types(true);
    was_steady = false;
    return describe_atoms();
}

void HostTransport::start_step(const Request &request) {
    envmat_evaluate_args args = describe_results(request);
    args.force = potential.resize(forces, 3 * natoms() * sizeof(double));
    if (takes_part())
        start(describe_atoms(), request, args);
    else
        std::fill_n(forces.data<double>(), 3 * natoms(), 0.0);
}

void HostTransport::evaluate(const Request &request) {
    const bool guesses = may_guess(request);
    if (guesses) start_step(request);
    const bool changed = take_types(request.list || !images.match_ghosts(pair));
    if (guesses && changed) potential.discard();
    if (!guesses || changed) start_step(request);
    was_steady = !changed || neighbor->ago == 0;
    latest_step = update->ntimestep;
    potential.finish();
    add_forces(request.scale);
    add_results(request.scale);
}

void HostTransport::add_forces(double scale) {
    auto *found = forces.data<double>();
    if (!force->newton) send_to_owners(found, 3);
    const size_t count = force->newton ? natoms() : atom->nlocal;
    const double to_force = scale * potential.units.force;
    double *f = count ? atom->f[0] : nullptr;
    for (size_t k = 0; k < 3 * count; ++k)
        f[k] += to_force * found[k];
}

int HostTransport::pack_forward(int count, const int *sent, double *buffer) const {
    if (moving) return Transport::pack_forward(count, sent, buffer);
    images.pack_owners(count, sent, buffer);
    return count;
}

void HostTransport::unpack_forward(int count, int first, const double *buffer) {
    if (moving)
        Transport::unpack_forward(count, first, buffer);
    else
        images.unpack_owners(count, first, buffer);
}

void HostTransport::begin_run() {
    images.checks = images.matches = 0;
}

void HostTransport::end_run() {
    if (images.checks)
        style.log(fmt::format("the periodic cell stood in for the ghosts in {} of {} evaluations",
                              images.matches, images.checks));
}

size_t HostTransport::bytes() const {
    return Transport::bytes() + images.bytes() + sent_types.bytes() + forces.bytes() +
           coord.bytes() + types.capacity() * sizeof(int32_t);
}

} // namespace envmat_lammps
