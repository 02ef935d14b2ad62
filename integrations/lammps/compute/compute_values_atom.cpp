#include "compute_values_atom.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/neighbor.h>
#include <lammps/pair.h>
#include <lammps/update.h>

#include <algorithm>
#include <cstring>

using namespace LAMMPS_NS;

namespace envmat_lammps {

ComputeValuesAtom::ComputeValuesAtom(LAMMPS *lmp, int count, char **arguments)
    : Compute(lmp, count, arguments), own(lmp, "Compute deeptensor/atom") {
    if (count < 4) own.refuse("name a model file, such as dipole.pb");
    if (std::strcmp(update->unit_style, "lj") == 0) own.refuse("a model needs units other than lj");
    const Words known = {"precision", "device", "strict", "fparam", "charge_spin"};
    Words words(arguments + 3, arguments + count);
    const auto first_keyword =
        std::find_first_of(words.begin() + 1, words.end(), known.begin(), known.end());
    const Words elements(words.begin() + 1, first_keyword);
    const Keywords checked(own, Words(first_keyword, words.end()), known);
    words.erase(words.begin() + 1, first_keyword);
    const PairOptions options(own, words, std::nullopt);
    const Models models(own, options.files, true);
    const envmat_potential_info &info = potential.emplace(own, options, models, elements).info;

    fparam = options.fparam.values;
    if (fparam.size() != static_cast<size_t>(info.nfparam) &&
        !(fparam.empty() && models.have_default("fparam")))
        own.refuse(
            fmt::format("the model takes {} fparam; give them after that keyword", info.nfparam));
    if (!models.have_default("aparam"))
        own.refuse("the model takes aparam, which this compute cannot give");
    if (info.quantity != ENVMAT_QUANTITY_DIPOLE && potential->units.length != 1)
        own.refuse(fmt::format("{} needs units of Å, such as metal or real",
                               envmat_model_gives(models.members[0])));
    comm_forward = MovingRows::room_for(models.exchange_width());
    peratom_flag = 1;
    size_peratom_cols = info.nvalues;
}

void ComputeValuesAtom::init() {
    own.require_all_ghosts();
    if (const Words by_mass = potential->map.other_order(); !by_mass.empty())
        own.refuse("the atom types have the masses of " + joined(by_mass) +
                   ", which is not the model's order; name their elements after the model file");
    // Ghosts are chosen when the lists are rebuilt, so they too need the skin.
    const double reach = potential->info.rcut * potential->units.length + neighbor->skin;
    const double by_pair = force->pair ? force->pair->cutforce + neighbor->skin : 0;
    if (comm->mode != Comm::SINGLE)
        own.refuse("atoms of all types need their ghosts; use \"comm_modify mode single\"");
    if (std::max(by_pair, comm->cutghostuser) >= reach * (1 - 1e-12)) return;
    comm->cutghostuser = reach;
    own.log(fmt::format("ghost atoms now reach {:g}, which is rcut plus the skin", reach));
}

// The library searches the ghosts itself, so no exclusion hides a neighbour.
void ComputeValuesAtom::compute_peratom() {
    invoked_peratom = update->ntimestep;
    comm->forward_comm(); // fix deform and others move atoms after the ghosts were sent
    const size_t nlocal = atom->nlocal, nall = nlocal + atom->nghost, width = size_peratom_cols;
    const double length = potential->units.length;
    coord.resize(3 * nall);
    types.resize(nall);
    for (size_t i = 0; i < nall; ++i) {
        types[i] = potential->map.of_atoms[atom->type[i]];
        for (size_t axis = 0; axis < 3; ++axis)
            coord[3 * i + axis] = atom->x[i][axis] / length;
    }
    values.resize(atom->nmax * width);

    envmat_batch batch{};
    batch.struct_size = sizeof batch;
    batch.nframes = 1;
    batch.natoms = atom->nlocal;
    batch.nghost = atom->nghost;
    batch.coord = pageable(coord.data(), coord.size());
    batch.atype = pageable(types.data(), types.size());
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    if (!fparam.empty()) args.fparam = pageable(fparam.data(), fparam.size());
    args.atom_value = pageable(values.data(), nlocal * width);
    args.exchange = [](void *context, const envmat_exchange *features) {
        auto *self = static_cast<ComputeValuesAtom *>(context);
        self->moving = {*features};
        self->comm->forward_comm(self);
    };
    args.exchange_context = this;
    if (nlocal || potential->passes_messages) potential->start(batch, args);
    potential->finish();
    potential->warn_of_cut_rows();

    rows.resize(atom->nmax);
    for (size_t i = 0; i < nlocal; ++i) {
        rows[i] = &values[i * width];
        for (size_t k = 0; k < width; ++k)
            rows[i][k] = atom->mask[i] & groupbit ? rows[i][k] * length : 0;
    }
    array_atom = rows.data();
}

int ComputeValuesAtom::pack_forward_comm(int count, int *sent, double *buffer, int, int *) {
    return moving.pack(count, sent, 0, buffer);
}

void ComputeValuesAtom::unpack_forward_comm(int count, int first, double *buffer) {
    moving.unpack(count, nullptr, first, buffer);
}

double ComputeValuesAtom::memory_usage() {
    const size_t words = coord.capacity() + values.capacity() + rows.capacity();
    return static_cast<double>(potential->bytes() + words * sizeof(double) +
                               types.capacity() * sizeof(int32_t));
}

} // namespace envmat_lammps
