#include "descriptor.h"

#include "common/candidates.h"

#include <lammps/atom.h>
#include <lammps/neighbor.h>

#include <algorithm>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

template <typename T>
envmat_array array_of(const std::vector<T> &values) {
    return envmat_packed(values.empty() ? nullptr : values.data(), values.size() * sizeof(T));
}

std::vector<double> for_each_slot(const std::vector<double> &by_type, int nnei, int ncol) {
    std::vector<double> values(by_type.size() * nnei);
    for (size_t k = 0; k < values.size(); ++k)
        values[k] = by_type[k / ncol / nnei * ncol + k % ncol];
    return values;
}

} // namespace

Descriptor::Descriptor(LAMMPS *lmp, Settings chosen)
    : Pointers(lmp), settings(std::move(chosen)), plan(nullptr, envmat_plan_destroy),
      workspace(nullptr, envmat_workspace_destroy) {
    envmat_params params = settings.params;
    params.sel = settings.sel.data();
    envmat_plan *new_plan = nullptr;
    const int status = envmat_plan_create(&params, &new_plan, &fault);
    if (status == ENVMAT_ERROR_PARAMETER) settings.style.refuse(fault.message);
    check(status);
    plan.reset(new_plan);
    envmat_workspace *new_workspace = nullptr;
    check(envmat_workspace_create(new_plan, nullptr, &new_workspace, &fault));
    workspace.reset(new_workspace);

    envmat_plan_info info{};
    info.struct_size = sizeof info;
    check(envmat_plan_get_info(new_plan, &info, &fault));
    nnei = info.nnei;
    ncol = info.ncol;
    davg = for_each_slot(settings.davg, nnei, ncol);
    dstd = for_each_slot(settings.dstd, nnei, ncol);
    largest_counts.resize(params.ntypes + 1);
}

void Descriptor::check(int status) const {
    if (status == ENVMAT_OK) return;
    std::string message = fault.message;
    if (status == ENVMAT_ERROR_NO_GPU || status == ENVMAT_ERROR_NO_DEVICE)
        message += "; change the device keyword, or leave it out to use the CPU";
    for (const int64_t index : {fault.atom, fault.other_atom})
        if (index >= 0 && atom->tag_enable)
            message += "; atom " + std::to_string(index) + " has ID " +
                       std::to_string(atom->tag[order.empty() ? index : order[index]]);
    settings.style.stop(message);
}

envmat_array Descriptor::reserve(Buffer &buffer, size_t bytes) {
    check(buffer.resize(plan.get(), settings.params.backend, bytes, &fault));
    return buffer.array();
}

// LAMMPS leaves out excluded pairs, and bonded ones whose special_bonds weights are both zero.
bool Descriptor::list_has_all_pairs() const {
    const int *special = neighbor->special_flag;
    const bool keeps_bonded = special[1] && special[2] && special[3];
    return (atom->molecular == Atom::ATOMIC || keeps_bonded) && !neighbor->exclude &&
           !neighbor->includegroup;
}

void Descriptor::compute(const NeighList &list, bool list_changed, const envmat_outputs &outputs) {
    const envmat_candidates candidates = candidates_of(list, !list_changed && list_was_sent);
    list_was_sent = list_has_all_pairs(); // or else envmat searches the ghosts
    order.clear();
    run(atom->nlocal, atom->nmax ? atom->x[0] : nullptr, list_was_sent ? &candidates : nullptr,
        outputs);
}

// The group comes first, and the rank's other atoms count as ghosts.
size_t Descriptor::choose_group(int groupbit) {
    order.reserve(atom->nmax);
    order.clear();
    const auto is_centre = [&](int i) { return i < atom->nlocal && atom->mask[i] & groupbit; };
    for (int i = 0; i < atom->nlocal; ++i)
        if (is_centre(i)) order.push_back(i);
    group_size = order.size();
    for (int i = 0; i < atom->nlocal + atom->nghost; ++i)
        if (!is_centre(i)) order.push_back(i);
    return group_size;
}

void Descriptor::compute_group(const envmat_outputs &outputs) {
    coord.reserve(3 * static_cast<size_t>(atom->nmax));
    coord.resize(3 * order.size());
    for (size_t k = 0; k < order.size(); ++k)
        std::copy_n(atom->x[order[k]], 3, &coord[3 * k]);
    run(group_size, coord.data(), nullptr, outputs);
}

void Descriptor::run(size_t ncentres, const double *x, const envmat_candidates *candidates,
                     const envmat_outputs &outputs) {
    const size_t nall = atom->nlocal + atom->nghost;
    types.reserve(atom->nmax);
    types.resize(nall);
    for (size_t k = 0; k < nall; ++k)
        types[k] = settings.types[atom->type[order.empty() ? k : order[k]]];

    batch.struct_size = sizeof batch;
    batch.nframes = 1;
    batch.natoms = static_cast<int64_t>(ncentres);
    batch.nghost = static_cast<int64_t>(nall - ncentres);
    batch.coord = envmat_packed(nall ? x : nullptr, nall * 3 * sizeof(double));
    batch.atype = array_of(types);
    batch.davg = array_of(davg);
    batch.dstd = array_of(dstd);
    batch.candidates = candidates;
    const int status = envmat_compute(workspace.get(), &batch, &outputs, &fault);
    batch.candidates = nullptr;
    check(status);

    envmat_report report{};
    report.struct_size = sizeof report;
    report.max_neighbors_by_type = largest_counts.data();
    check(envmat_wait(workspace.get(), nullptr, &report, &fault));
    largest_counts.back() = static_cast<int32_t>(report.max_neighbors);
    cut_rows = report.cut_rows;
}

void Descriptor::forces(const envmat_outputs &outputs, const envmat_forces_args &args) {
    check(envmat_forces(workspace.get(), &batch, &outputs, &args, &fault));
}

void Descriptor::gather_counts() {
    MPI_Allreduce(MPI_IN_PLACE, largest_counts.data(), static_cast<int>(largest_counts.size()),
                  MPI_INT32_T, MPI_MAX, world);
    MPI_Allreduce(MPI_IN_PLACE, &cut_rows, 1, MPI_INT64_T, MPI_SUM, world);
    if (cut_rows && !warned) warn_of_cuts();
    warned |= cut_rows > 0;
}

void Descriptor::warn_of_cuts() {
    const bool mixed = settings.params.selection == ENVMAT_SELECT_MIXED;
    std::string needed;
    for (size_t k = 0; k < settings.sel.size(); ++k) {
        const int count = mixed ? largest_counts.back() : largest_counts[k];
        needed += " " + std::to_string(std::max(count, settings.sel[k]));
    }
    settings.style.warn("sel is too small for " + std::to_string(cut_rows) +
                        " atoms, which lose their farthest neighbours; use at least sel" + needed);
}

double Descriptor::memory_usage() const {
    envmat_counters counters{};
    counters.struct_size = sizeof counters;
    envmat_get_counters(workspace.get(), &counters, nullptr);
    const size_t own =
        (types.capacity() + order.capacity()) * sizeof(int32_t) + coord.capacity() * sizeof(double);
    return static_cast<double>(counters.total_bytes + own);
}

} // namespace envmat_lammps
