#include "potential.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/update.h>

#include <algorithm>
#include <utility>

using namespace LAMMPS_NS;

namespace envmat_lammps {

constexpr double SKIN = 1; // in Å

std::string describe_atom(tagint id, const double *x) {
    return id ? "atom ID " + std::to_string(id)
              : fmt::format("the atom at {:g} {:g} {:g}", x[0], x[1], x[2]);
}

Potential::Potential(const Style &style, const PairOptions &options, const Models &models,
                     const Words &elements)
    : Pointers(style.lmp), units(*force), map(style, models, elements),
      passes_messages(models.exchange_width() > 0), style(style), backend(options.device.backend),
      plan(nullptr, envmat_plan_destroy), workspace(nullptr, envmat_workspace_destroy),
      counts(map.used.size() + 1), largest_counts(counts) {
    atom_name = [this](int64_t i) {
        return describe_atom(atom->tag_enable ? atom->tag[i] : 0, atom->x[i]);
    };
    create_plan(options, models);
    style.log(fmt::format("{}, rcut {:g}, precision {}", joined(options.files, " "),
                          info.rcut * units.length,
                          info.mode == ENVMAT_MODE_MIXED ? "mixed" : "float64"));
    log_devices(style, options.device, plan.get());
}

void Potential::create_plan(const PairOptions &options, const Models &models) {
    envmat_potential_params params{};
    params.struct_size = sizeof params;
    params.model = models.members[0];
    params.mode = options.mode;
    if (!options.charge_spin.empty()) params.charge_spin = options.charge_spin.data();
    params.strict = options.strict;
    params.skin = SKIN;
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

envmat_array Potential::resize(Buffer &buffer, size_t bytes) {
    check(buffer.resize(plan.get(), backend, bytes, &fault));
    return buffer.array();
}

void Potential::fill(Buffer &buffer, envmat_array from) {
    const envmat_array to = resize(buffer, from.bytes);
    if (from.bytes) check(envmat_array_copy(plan.get(), to, from, 1, from.bytes, stream, &fault));
}

void Potential::start(const envmat_batch &batch, envmat_evaluate_args args) {
    args.deferred = 1;
    stream = batch.stream;
    step = update->ntimestep;
    ++uncollected;
    status_at_start = envmat_evaluate(workspace.get(), &batch, &args, &fault);
    if (status_at_start && status_at_start < ENVMAT_ERROR_COORDINATE) finish(); // not the frame's
}

void Potential::discard() {
    envmat_wait(workspace.get(), stream, nullptr, nullptr);
    status_at_start = uncollected = 0;
}

void Potential::collect(decltype(&envmat_wait) wait) {
    if (!uncollected) return;
    envmat_report report{};
    report.struct_size = sizeof report;
    report.max_neighbors_by_type = counts.data();
    int status = std::exchange(status_at_start, ENVMAT_OK);
    if (status)
        envmat_wait(workspace.get(), stream, &report, nullptr);
    else
        status = wait(workspace.get(), stream, &report, &fault);
    if (status == ENVMAT_PENDING) return;
    counts.back() = static_cast<int32_t>(report.max_neighbors);
    for (size_t k = 0; k < counts.size(); ++k)
        largest_counts[k] = std::max(largest_counts[k], counts[k]);
    has_cut |= report.cut_rows > 0;
    check(status, std::exchange(uncollected, 0));
}

void Potential::check(int status, int evaluations) const {
    if (status == ENVMAT_OK) return;
    std::string message = fault.message;
    if (status == ENVMAT_ERROR_COINCIDENT)
        message = atom_name(fault.atom) + " and " + atom_name(fault.other_atom) + " overlap";
    else if (status == ENVMAT_ERROR_CUT)
        message = atom_name(fault.atom) +
                  " has more neighbours than the model's sel allows, "
                  "which the keyword strict forbids. " +
                  needed_sel();
    else if (fault.atom >= 0) // the library's message starts with its own number for the atom
        message.replace(0, message.find(':'), atom_name(fault.atom));
    style.stop(fmt::format("{} step {}, {}", evaluations > 1 ? "by" : "at",
                           evaluations ? step : update->ntimestep, message));
}

std::string Potential::needed_sel() const {
    if (passes_messages)
        return fmt::format(
            "The model needs an e_sel of at least {}; if it has that, its a_sel is too small",
            largest_counts.back());
    Words needed;
    for (size_t k = 0; k < map.names.size(); ++k)
        needed.push_back(
            fmt::format("{} for {} (it has {})", largest_counts[k], map.names[k], info.sel[k]));
    return fmt::format("The model needs a sel of at least {}, and {} for all types together",
                       joined(needed), largest_counts.back());
}

void Potential::warn_of_cut_rows() {
    if (warned) return;
    if (comm->nprocs > 1) MPI_Allreduce(MPI_IN_PLACE, &has_cut, 1, MPI_INT, MPI_MAX, world);
    if (!has_cut) return;
    MPI_Allreduce(MPI_IN_PLACE, largest_counts.data(), static_cast<int>(largest_counts.size()),
                  MPI_INT32_T, MPI_MAX, world);
    style.warn(fmt::format("by step {}, atoms had more neighbours than the model's sel allows. The "
                           "farthest are left out, as in DeePMD-kit, so the energy is not smooth. "
                           "{}. The keyword strict makes this an error",
                           update->ntimestep, needed_sel()));
    warned = true;
}

size_t Potential::bytes() const {
    envmat_counters counters{};
    counters.struct_size = sizeof counters;
    envmat_get_counters(workspace.get(), &counters, nullptr);
    return counters.total_bytes + info.table_bytes;
}

} // namespace envmat_lammps
