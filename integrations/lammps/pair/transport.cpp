#include "transport.h"

#include "common/candidates.h"
#include "presence.h"

#include <lammps/comm.h>
#include <lammps/neighbor.h>

#include <algorithm>
#include <cstring>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// Where the library has xx, yy, zz, xy, xz, yz, yx, zx, zy. Its first index is the force's, and
// LAMMPS's is the position's.
constexpr std::array<int, 9> COMPONENTS{0, 4, 8, 3, 6, 7, 1, 2, 5};

void add_symmetric_part(double *six, const double *nine, double factor) {
    for (int k = 0; k < 6; ++k)
        six[k] += factor * (nine[COMPONENTS[k]] + nine[COMPONENTS[k < 3 ? k : k + 3]]) / 2;
}

template <typename T>
envmat_array pageable(const T *data, size_t count) {
    envmat_array array = envmat_packed(data, count * sizeof(T));
    array.memory = ENVMAT_MEMORY_PAGEABLE; // which spares a GPU's runtime the question
    return array;
}

} // namespace

template <typename T>
envmat_array HostTransport::resized(Buffer &buffer, size_t count) {
    return potential.resize(buffer, count * sizeof(T));
}

envmat_batch HostTransport::describe_atoms() {
    envmat_batch batch{};
    batch.struct_size = sizeof batch;
    batch.nframes = 1;
    batch.natoms = atom->nlocal;
    batch.nghost = sends_ghosts ? atom->nghost : 0;

    // Monte Carlo fixes change types without a new list.
    batch.atype = resized<int32_t>(types, natoms);
    const ModelTypes model_types(*atom, potential.map.of_atoms);
    int32_t *mapped = types.data<int32_t>();
    for (size_t i = 0; i < natoms; ++i)
        mapped[i] = model_types[i];

    const double *x = natoms ? atom->x[0] : nullptr;
    const auto in_angstrom = [length = potential.units.length](double value) {
        return value / length;
    };
    batch.coord = pageable(x, 3 * natoms);
    if (potential.units.length != 1) {
        batch.coord = resized<double>(coord, 3 * natoms);
        std::transform(x, x + 3 * natoms, coord.data<double>(), in_angstrom);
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

envmat_evaluate_args HostTransport::describe_results(const Request &request) {
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    args.fparam = request.fparam;
    args.aparam = request.aparam;
    args.force = resized<double>(forces, 3 * natoms);
    if (pair.eflag_global) args.energy = pageable(&energy, 1);
    if (pair.vflag_global) args.virial = pageable(virial.data(), 9);
    if (pair.eflag_atom) args.atom_energy = resized<double>(atom_energy, atom->nlocal);
    if (pair.vflag_atom || pair.cvflag_atom)
        args.atom_virial = resized<double>(atom_virial, 9 * natoms);
    if (request.members) {
        args.member_force = resized<double>(member_force, 3 * natoms * potential.info.nmembers);
        args.member_virial = resized<double>(member_virial, 9 * potential.info.nmembers);
    }
    return args;
}

// LAMMPS counts its lists from 0 again in each run, but `ago` is then 0.
envmat_candidates HostTransport::describe_list(const NeighList &list) {
    const bool unchanged = neighbor->ago > 0 && list_number == neighbor->ncalls;
    list_number = neighbor->ncalls;
    return candidates_of(list, unchanged);
}

void HostTransport::evaluate(const Request &request) {
    sends_ghosts = request.list || !images.match_ghosts(pair);
    natoms = atom->nlocal + (sends_ghosts ? atom->nghost : 0);
    const envmat_batch batch = describe_atoms();
    const envmat_evaluate_args args = describe_results(request);
    if (!atom->nlocal) {
        for (const envmat_array &result : {args.member_force, args.member_virial})
            if (result.bytes) std::memset(result.data, 0, result.bytes);
        return;
    }
    run(batch, request.list, args);
    add_results(request.scale);
}

std::vector<double> HostTransport::atom_energies(const Request &request) {
    std::vector<double> energies(atom->nlocal);
    if (energies.empty()) return energies;
    sends_ghosts = true;
    natoms = atom->nlocal + atom->nghost;
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    args.fparam = request.fparam;
    args.aparam = request.aparam;
    args.atom_energy = pageable(energies.data(), energies.size());
    run(describe_atoms(), request.list, args);
    return energies;
}

void HostTransport::run(envmat_batch batch, const NeighList *list,
                        const envmat_evaluate_args &args) {
    const envmat_candidates candidates = list ? describe_list(*list) : envmat_candidates{};
    batch.candidates = list ? &candidates : nullptr;
    potential.evaluate(batch, args);
}

// LAMMPS sends the ghosts' shares back to their owners.
void HostTransport::add_results(double scale) {
    const double to_energy = scale * potential.units.energy;
    const double to_force = scale * potential.units.force;
    const double *found = forces.data<double>(), *nines = atom_virial.data<double>();
    double *f = atom->f[0];
    for (size_t k = 0; k < 3 * natoms; ++k)
        f[k] += to_force * found[k];
    if (pair.eflag_global) pair.eng_vdwl += to_energy * energy;
    for (int k = 0; pair.vflag_global && k < 6; ++k)
        pair.virial[k] += to_energy * virial[COMPONENTS[k]];
    for (int i = 0; pair.eflag_atom && i < atom->nlocal; ++i)
        pair.eatom[i] += to_energy * atom_energy.data<double>()[i];
    for (size_t i = 0; pair.vflag_atom && i < natoms; ++i)
        add_symmetric_part(pair.vatom[i], nines + 9 * i, to_energy);
    for (size_t i = 0; pair.cvflag_atom && i < natoms; ++i)
        for (int k = 0; k < 9; ++k)
            pair.cvatom[i][k] += to_energy * nines[9 * i + COMPONENTS[k]];
}

MemberResults HostTransport::gather_members() {
    if (sends_ghosts) comm->reverse_comm(&pair);
    return {types.data<int32_t>(), member_force.data<double>(), member_virial.data<double>()};
}

int HostTransport::pack_member_forces(int count, int first, double *buffer) const {
    const size_t width = pair.comm_reverse;
    std::copy_n(member_force.data<double>() + first * width, count * width, buffer);
    return count * pair.comm_reverse;
}

void HostTransport::unpack_member_forces(int count, const int *owners, const double *buffer) {
    const size_t width = pair.comm_reverse;
    double *sums = member_force.data<double>();
    for (int k = 0; k < count; ++k)
        for (size_t c = 0; c < width; ++c)
            sums[owners[k] * width + c] += buffer[k * width + c];
}

size_t HostTransport::bytes() const {
    size_t total = images.bytes();
    for (const Buffer *buffer :
         {&coord, &types, &forces, &atom_energy, &atom_virial, &member_force})
        total += buffer->bytes();
    return total;
}

} // namespace envmat_lammps
