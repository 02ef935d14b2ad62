#include "potential.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/domain.h>
#include <lammps/neighbor.h>
#include <lammps/update.h>

#include <algorithm>
#include <cstring>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

constexpr double CLOSEST_ACCURATE = 0.5; // docs/model-file.md
constexpr int GROUP_ALL = 1;
enum Limit { CUT_ROW, CLOSE_PAIR };

template <typename T>
envmat_array pageable(const T *data, size_t count) {
    envmat_array array = envmat_packed(data, count * sizeof(T));
    array.memory = ENVMAT_MEMORY_PAGEABLE; // which spares a GPU's runtime the question
    return array;
}

} // namespace

Potential::Potential(const Style &style, const PairOptions &options, const Models &models,
                     const Words &elements)
    : Pointers(style.lmp), style(style), backend(options.device.backend),
      plan(nullptr, envmat_plan_destroy), units(*force), map(models.map_types(elements)),
      workspace(nullptr, envmat_workspace_destroy), counts(map.used.size() + 1),
      largest_counts(counts) {
    create_plan(options, models);
    least_accurate = std::max(CLOSEST_ACCURATE, info.table_distance);
    fparam.emplace(style, Parameter::OF_FRAME, options.fparam, info.nfparam, models);
    aparam.emplace(style, Parameter::OF_ATOMS, options.aparam, info.naparam, models);
    style.log(fmt::format("{}, rcut {:g}, precision {}", joined(options.files, " "),
                          info.rcut * units.length,
                          options.mode == ENVMAT_MODE_MIXED ? "mixed" : "float64"));
    log_devices(style, options.device, plan.get());
}

void Potential::create_plan(const PairOptions &options, const Models &models) {
    envmat_potential_params params{};
    params.struct_size = sizeof params;
    params.model = models.members[0];
    params.mode = options.mode;
    params.backend = backend;
    params.device = options.device.number;
    params.threads = comm->nthreads;
    params.types = map.used.data();
    params.ntypes = static_cast<int32_t>(map.used.size());
    if (models.members.size() > 1 && options.deviation.every) {
        params.others = &models.members[1];
        params.nothers = static_cast<int32_t>(models.members.size() - 1);
    }
    envmat_plan *new_plan = nullptr;
    envmat_workspace *new_workspace = nullptr;
    info.struct_size = sizeof info;
    int status = envmat_potential_create(&params, &new_plan, &fault);
    plan.reset(new_plan);
    if (!status) status = envmat_potential_get_info(new_plan, &info, &fault);
    if (!status) status = envmat_workspace_create(new_plan, nullptr, &new_workspace, &fault);
    workspace.reset(new_workspace);

    std::string problem = status ? fault.message : "";
    const bool of_model = status == ENVMAT_ERROR_MODEL || status == ENVMAT_ERROR_PARAMETER;
    if (status && !of_model && backend == ENVMAT_BACKEND_CUDA)
        problem += "; choose another GPU with the keyword device, or say \"device cpu\"";
    style.refuse_if_any(problem);
}

template <typename T>
envmat_array Potential::resized(Buffer &buffer, size_t count) {
    check(buffer.resize(plan.get(), backend, count * sizeof(T), &fault));
    return buffer.array();
}

envmat_batch Potential::describe_atoms() {
    envmat_batch batch{};
    batch.struct_size = sizeof batch;
    batch.nframes = 1;
    batch.natoms = atom->nlocal;
    batch.nghost = has_ghosts ? atom->nghost : 0;

    // Monte Carlo fixes change types without a new list. To try a deletion, they take the atom out
    // of the group all.
    batch.atype = resized<int32_t>(types, natoms);
    const int *type = atom->type, *mask = atom->mask;
    const int32_t *of_atoms = map.of_atoms.data();
    int32_t *mapped = types.data<int32_t>();
    for (size_t i = 0; i < natoms; ++i)
        mapped[i] = mask[i] & GROUP_ALL ? of_atoms[type[i]] : -1;

    const double *x = natoms ? atom->x[0] : nullptr;
    batch.coord = pageable(x, 3 * natoms);
    if (units.length != 1) {
        batch.coord = resized<double>(coord, 3 * natoms);
        std::transform(x, x + 3 * natoms, coord.data<double>(),
                       [length = units.length](double value) { return value / length; });
    }

    periodic = {domain->xperiodic, domain->yperiodic, domain->zperiodic && domain->dimension == 3};
    if (!has_ghosts && (periodic[0] || periodic[1] || periodic[2])) {
        const double *h = domain->h, tilted = domain->triclinic;
        cell = {h[0], 0, 0, tilted * h[5], h[1], 0, tilted * h[4], tilted * h[3], h[2]};
        for (double &value : cell)
            value /= units.length;
        batch.cell = pageable(cell.data(), 9);
        if (!periodic[0] || !periodic[1] || !periodic[2]) batch.pbc = pageable(periodic.data(), 3);
    }
    return batch;
}

envmat_evaluate_args Potential::describe_results(const Wanted &wanted) {
    envmat_evaluate_args args{};
    args.struct_size = sizeof args;
    args.force = resized<double>(forces, 3 * natoms);
    if (wanted.energy) args.energy = pageable(&energy, 1);
    if (wanted.virial) args.virial = pageable(virial.data(), 9);
    if (wanted.atom_energy) args.atom_energy = resized<double>(atom_energy, atom->nlocal);
    if (wanted.atom_virial) args.atom_virial = resized<double>(atom_virial, 9 * natoms);
    if (wanted.members) {
        args.member_force = resized<double>(member_force, 3 * natoms * info.nmembers);
        args.member_virial = resized<double>(member_virial, 9 * info.nmembers);
    }
    return args;
}

envmat_candidates Potential::describe_list(const NeighList &list) {
    envmat_candidates candidates{};
    candidates.struct_size = sizeof candidates;
    candidates.inum = list.inum;
    candidates.ilist = list.ilist;
    candidates.numneigh = list.numneigh;
    candidates.firstneigh = list.firstneigh;
    candidates.mask = NEIGHMASK;
    candidates.unchanged = neighbor->ago > 0 && list_number == neighbor->ncalls;
    list_number = neighbor->ncalls;
    return candidates;
}

void Potential::evaluate(const NeighList *list, const Wanted &wanted) {
    const envmat_array frame_values = fparam->current(first_of_run);
    const envmat_array atom_values = aparam->current(first_of_run);
    if (first_of_run) list_number = -1;
    first_of_run = false;

    has_ghosts = list || comm->nprocs > 1;
    natoms = atom->nlocal + (has_ghosts ? atom->nghost : 0);
    envmat_batch batch = describe_atoms();
    envmat_evaluate_args args = describe_results(wanted);
    args.fparam = frame_values;
    args.aparam = atom_values;
    if (!atom->nlocal) {
        for (const envmat_array &result : {args.energy, args.force, args.virial, args.atom_virial,
                                           args.member_force, args.member_virial})
            if (result.bytes) std::memset(result.data, 0, result.bytes);
        return;
    }
    const envmat_candidates candidates = list ? describe_list(*list) : envmat_candidates{};
    batch.candidates = list ? &candidates : nullptr;
    check(envmat_evaluate(workspace.get(), &batch, &args, &fault));
    read_report();
}

void Potential::read_report() {
    envmat_report report{};
    report.struct_size = sizeof report;
    report.max_neighbors_by_type = counts.data();
    check(envmat_wait(workspace.get(), nullptr, &report, &fault));
    counts.back() = static_cast<int32_t>(report.max_neighbors);
    for (size_t k = 0; k < counts.size(); ++k)
        largest_counts[k] = std::max(largest_counts[k], counts[k]);
    seen[CUT_ROW] |= report.cut_rows > 0;
    seen[CLOSE_PAIR] |= report.min_distance < least_accurate;
}

std::string Potential::atom_name(int64_t index) const {
    if (atom->tag_enable) return "atom ID " + std::to_string(atom->tag[index]);
    const double *x = atom->x[index];
    return fmt::format("the atom at {:g} {:g} {:g}", x[0], x[1], x[2]);
}

void Potential::check(int status) const {
    if (status == ENVMAT_OK) return;
    std::string message = fault.message;
    if (status == ENVMAT_ERROR_COINCIDENT)
        message = atom_name(fault.atom) + " and " + atom_name(fault.other_atom) + " overlap";
    else if (fault.atom >= 0) // the library's message starts with its own number for the atom
        message.replace(0, message.find(':'), atom_name(fault.atom));
    style.stop("at step " + std::to_string(update->ntimestep) + ", " + message);
}

void Potential::warn_of_limits() {
    if (comm->nprocs > 1) MPI_Allreduce(MPI_IN_PLACE, seen.data(), 2, MPI_INT, MPI_MAX, world);
    if (seen[CUT_ROW] && !warned[CUT_ROW]) warn_of_cuts();
    if (seen[CLOSE_PAIR] && !warned[CLOSE_PAIR])
        style.warn(fmt::format("by step {}, two atoms came closer than {:g}, where the model's "
                               "tables lose their accuracy",
                               update->ntimestep, least_accurate * units.length));
    warned = seen;
}

void Potential::warn_of_cuts() {
    MPI_Allreduce(MPI_IN_PLACE, largest_counts.data(), static_cast<int>(largest_counts.size()),
                  MPI_INT32_T, MPI_MAX, world);
    Words needed;
    for (size_t k = 0; k < map.names.size(); ++k)
        needed.push_back(
            fmt::format("{} for {} (it has {})", largest_counts[k], map.names[k], info.sel[k]));
    style.warn(fmt::format("by step {}, atoms had more neighbours than the model's sel allows. The "
                           "farthest are left out, as in DeePMD-kit, so the energy is not smooth. "
                           "The model needs a sel of at least {}, and {} for all types together",
                           update->ntimestep, joined(needed), largest_counts.back()));
}

double Potential::memory_usage() const {
    envmat_counters counters{};
    counters.struct_size = sizeof counters;
    envmat_get_counters(workspace.get(), &counters, nullptr);
    size_t bytes = counters.total_bytes + info.table_bytes;
    for (const Buffer *buffer :
         {&coord, &types, &forces, &atom_energy, &atom_virial, &member_force})
        bytes += buffer->bytes();
    return static_cast<double>(bytes);
}

} // namespace envmat_lammps
