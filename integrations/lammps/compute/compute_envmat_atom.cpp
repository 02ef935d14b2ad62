#include "compute_envmat_atom.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/force.h>
#include <lammps/neighbor.h>
#include <lammps/pair.h>
#include <lammps/update.h>

#include <algorithm>

using namespace LAMMPS_NS;

namespace envmat_lammps {

ComputeEnvmatAtom::ComputeEnvmatAtom(LAMMPS *lmp, int count, char **arguments)
    : Compute(lmp, count, arguments),
      descriptor(lmp, Settings(lmp, "Compute envmat/atom", count - 3, arguments + 3)),
      counts(descriptor.largest_counts.size()) {
    peratom_flag = scalar_flag = vector_flag = 1;
    extscalar = extvector = 0;
    size_peratom_cols = descriptor.nnei * descriptor.ncol;
    size_vector = static_cast<int>(counts.size());
    vector = counts.data();
}

void ComputeEnvmatAtom::init() {
    const Style &own = descriptor.settings.style;
    own.require_all_ghosts();
    // Ghosts are chosen when the lists are rebuilt, so they too need the skin.
    const double reach = descriptor.settings.params.rcut + neighbor->skin;
    const double by_pair = force->pair ? force->pair->cutforce + neighbor->skin : 0;
    if (comm->mode != Comm::SINGLE)
        own.refuse("atoms of all types need their ghosts; use \"comm_modify mode single\"");
    if (std::max(by_pair, comm->cutghostuser) < reach * (1 - 1e-12))
        own.refuse(fmt::format("ghost atoms must reach rcut plus the skin; add the command "
                               "\"comm_modify cutoff {:.15g}\"",
                               reach));
}

void ComputeEnvmatAtom::compute_peratom() {
    invoked_peratom = update->ntimestep;
    comm->forward_comm(); // fix deform and others move atoms after the ghosts were sent
    const size_t width = size_peratom_cols, row_bytes = width * sizeof(double);
    size_t packed = descriptor.choose_group(groupbit);
    envmat_outputs outputs{};
    outputs.struct_size = sizeof outputs;
    outputs.em = descriptor.reserve(em, atom->nlocal * row_bytes);
    outputs.em.bytes = packed * row_bytes;
    descriptor.compute_group(outputs);
    descriptor.gather_counts();

    // The group's rows move to their atoms' places, the last first.
    rows.resize(atom->nmax);
    for (size_t i = atom->nlocal; i-- > 0;) {
        rows[i] = em.data<double>() + i * width;
        if (!(atom->mask[i] & groupbit))
            std::fill_n(rows[i], width, 0.0);
        else if (--packed < i)
            std::copy_n(em.data<double>() + packed * width, width, rows[i]);
    }
    array_atom = rows.data();
}

double ComputeEnvmatAtom::compute_scalar() {
    invoked_scalar = update->ntimestep;
    ensure_current();
    return scalar = static_cast<double>(descriptor.cut_rows);
}

void ComputeEnvmatAtom::compute_vector() {
    invoked_vector = update->ntimestep;
    ensure_current();
    std::copy_n(descriptor.largest_counts.begin(), size_vector, vector);
}

double ComputeEnvmatAtom::memory_usage() {
    const size_t own = em.bytes() + rows.capacity() * sizeof(double *);
    return descriptor.memory_usage() + static_cast<double>(own);
}

void ComputeEnvmatAtom::ensure_current() {
    if (invoked_peratom != update->ntimestep || !(invoked_flag & INVOKED_PERATOM))
        compute_peratom();
    invoked_flag |= INVOKED_PERATOM;
}

} // namespace envmat_lammps
