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

} // namespace

size_t Transport::natoms() const {
    return atom->nlocal + (sends_ghosts ? atom->nghost : 0);
}

bool Transport::takes_part() const {
    return atom->nlocal || potential.passes_messages;
}

envmat_batch Transport::empty_batch() const {
    envmat_batch batch{};
    batch.struct_size = sizeof batch;
    batch.nframes = 1;
    batch.natoms = atom->nlocal;
    batch.nghost = sends_ghosts ? atom->nghost : 0;
    return batch;
}

envmat_evaluate_args Transport::describe_results(const Request &request) {
    const auto doubles = [&](Buffer &buffer, size_t count) {
        const envmat_array array = potential.resize(buffer, count * sizeof(double));
        if (!atom->nlocal && count) std::memset(array.data, 0, array.bytes);
        return array;
    };
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    args.fparam = request.fparam;
    args.aparam = request.aparam;
    energy = 0;
    virial = {};
    if (pair.eflag_global) args.energy = pageable(&energy, 1);
    if (pair.vflag_global) args.virial = pageable(virial.data(), 9);
    if (pair.eflag_atom) args.atom_energy = doubles(atom_energy, atom->nlocal);
    if (pair.vflag_atom || pair.cvflag_atom) args.atom_virial = doubles(atom_virial, 9 * natoms());
    if (request.members) {
        args.member_force = doubles(member_force, 3 * natoms() * potential.info.nmembers);
        args.member_virial = doubles(member_virial, 9 * potential.info.nmembers);
    }
    return args;
}

void Transport::start(envmat_batch batch, const Request &request, envmat_evaluate_args args) {
    envmat_candidates candidates{};
    if (request.list) { // LAMMPS counts its lists from 0 again in each run, but `ago` is then 0
        candidates =
            candidates_of(*request.list, neighbor->ago > 0 && list_number == neighbor->ncalls);
        list_number = neighbor->ncalls;
        batch.candidates = &candidates;
    }
    if (sends_ghosts && !args.mapping.data) {
        args.exchange = [](void *self, const envmat_exchange *rows) {
            static_cast<Transport *>(self)->exchange(*rows);
        };
        args.exchange_context = this;
    }
    potential.start(batch, args);
}

std::vector<double> Transport::atom_energies(const Request &request) {
    std::vector<double> energies(atom->nlocal);
    if (!takes_part()) return energies;
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    args.fparam = request.fparam;
    args.aparam = request.aparam;
    args.atom_energy = pageable(energies.data(), energies.size());
    start(describe_all_atoms(), request, args);
    potential.finish();
    return energies;
}

// With newton on, LAMMPS sends the ghosts' shares back to their owners.
void Transport::add_results(double scale) {
    const double to_energy = scale * potential.units.energy;
    if (pair.eflag_global) pair.eng_vdwl += to_energy * energy;
    for (int k = 0; pair.vflag_global && k < 6; ++k)
        pair.virial[k] += to_energy * virial[COMPONENTS[k]];
    for (int i = 0; pair.eflag_atom && i < atom->nlocal; ++i)
        pair.eatom[i] += to_energy * atom_energy.data<double>()[i];
    if (!pair.vflag_atom && !pair.cvflag_atom) return;

    auto *nines = atom_virial.data<double>();
    if (!force->newton_pair) send_to_owners(nines, 9);
    const size_t count = force->newton_pair ? natoms() : atom->nlocal;
    for (size_t i = 0; pair.vflag_atom && i < count; ++i)
        add_symmetric_part(pair.vatom[i], nines + 9 * i, to_energy);
    for (size_t i = 0; pair.cvflag_atom && i < count; ++i)
        for (int k = 0; k < 9; ++k)
            pair.cvatom[i][k] += to_energy * nines[9 * i + COMPONENTS[k]];
}

MemberResults Transport::gather_members() {
    update_host();
    send_to_owners(member_force.data<double>(), 3 * potential.info.nmembers);
    const ModelTypes types(*atom, potential.map.of_atoms);
    own_types.resize(atom->nlocal);
    for (size_t i = 0; i < own_types.size(); ++i)
        own_types[i] = types[i];
    return {own_types.data(), member_force.data<double>(), member_virial.data<double>()};
}

void Transport::send_to_owners(double *rows, size_t width) {
    if (sends_ghosts)
        exchange({sizeof(envmat_exchange), pageable(rows, natoms() * width),
                  static_cast<int32_t>(width), 1});
}

void Transport::exchange(const envmat_exchange &rows) {
    moving = {rows};
    if (rows.reverse)
        comm->reverse_comm(&pair);
    else
        comm->forward_comm(&pair);
    moving = {};
}

int Transport::pack_forward(int count, const int *sent, double *buffer) const {
    return moving.pack(count, sent, 0, buffer);
}

void Transport::unpack_forward(int count, int first, const double *buffer) {
    moving.unpack(count, nullptr, first, buffer);
}

int Transport::pack_reverse(int count, int first, double *buffer) const {
    return moving.pack(count, nullptr, first, buffer);
}

void Transport::unpack_reverse(int count, const int *owners, const double *buffer) {
    moving.unpack(count, owners, 0, buffer);
}

size_t Transport::bytes() const {
    return atom_energy.bytes() + atom_virial.bytes() + member_force.bytes();
}

} // namespace envmat_lammps
