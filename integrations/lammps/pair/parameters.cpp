#include "parameters.h"

#include "electron_grid.h"

#include <lammps/atom.h>
#include <lammps/fix.h>
#include <lammps/modify.h>

#include <algorithm>
#include <utility>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// LAMMPS's computes note when they ran, so that later callers take their values as they are.
template <typename Action>
void with_fresh_computes(Modify &modify, std::vector<int> &flags, Compute &compute, Action action) {
    flags.resize(modify.ncompute);
    for (int k = 0; k < modify.ncompute; ++k) // or else those that it draws on keep old values
        flags[k] = std::exchange(modify.compute[k]->invoked_flag, 0);
    action(compute);
    for (int k = 0; k < modify.ncompute; ++k) {
        Compute &each = *modify.compute[k];
        // These values are from the middle of the step. A pressure must not take them for its
        // end's.
        if (each.invoked_flag || &each == &compute)
            each.invoked_scalar = each.invoked_vector = each.invoked_peratom = -1;
        each.invoked_flag = flags[k]; // an output that has called the pair style still needs them
    }
}

} // namespace

Parameter::Parameter(const Style &style, Kind kind, ParameterSource chosen, int width,
                     const Models &models)
    : style(style), kind(kind), name(kind == OF_FRAME ? "fparam" : "aparam"),
      source(std::move(chosen)), width(width) {
    if (!source.ttm.empty() && width != 1)
        style.refuse("ttm gives one temperature, so the model must have one aparam or one fparam");
    if (source.given() && !width) style.refuse("the model has no " + name + "; leave it out");
    if (!source.given() && !models.have_default(name))
        style.refuse(fmt::format("the model needs {0} values of {1}; add {1} or {1}_from_compute",
                                 width, name));
    if (!source.values.empty() && source.values.size() != static_cast<size_t>(width))
        style.refuse(fmt::format("the model needs {} values of {}, not {}", width, name,
                                 source.values.size()));
}

envmat_array Parameter::current(bool first_of_run) {
    if (!source.given()) return {};
    const Atom &atom = *style.lmp->atom;
    if (kind == OF_ATOMS) values.reserve(static_cast<size_t>(atom.nmax) * width);
    values.resize(static_cast<size_t>(kind == OF_ATOMS ? atom.nlocal : 1) * width);
    if (!source.values.empty()) {
        for (size_t k = 0; k < values.size(); k += width)
            std::copy_n(source.values.data(), width, &values[k]);
    } else if (!source.ttm.empty()) {
        const ElectronGrid grid(style, source.ttm);
        for (size_t i = 0; i < values.size(); ++i)
            values[i] = kind == OF_ATOMS ? grid.of_atom(static_cast<int>(i)) : grid.mean();
    } else if (!source.fix.empty()) {
        read_fix();
    } else {
        with_fresh_computes(*style.lmp->modify, flags, find_compute(first_of_run),
                            [&](Compute &compute) {
                                kind == OF_FRAME ? read_global(compute) : read_per_atom(compute);
                            });
    }
    return {values.data(), values.size() * sizeof(double), 0, 0, ENVMAT_MEMORY_PAGEABLE};
}

bool Parameter::reads_atoms() const {
    if (source.compute.empty()) return source.given() && source.values.empty();
    const Compute *compute = style.lmp->modify->get_compute_by_id(source.compute);
    return !compute || !compute->kokkosable;
}

void Parameter::refuse_source(const std::string &problem) const {
    const bool fix = !source.fix.empty();
    style.refuse(fmt::format("{0}_from_{1} names {1} {2}, which {3}", name, fix ? "fix" : "compute",
                             fix ? source.fix : source.compute, problem));
}

Compute &Parameter::find_compute(bool first_of_run) const {
    Modify &modify = *style.lmp->modify;
    Compute *compute = modify.get_compute_by_id(source.compute);
    if (!compute) refuse_source("does not exist");
    if (compute->peflag || compute->peatomflag || compute->pressflag || compute->pressatomflag)
        refuse_source("itself needs the results of the pair style");
    // LAMMPS sets its computes up after a run's first forces; a temperature would still be 0.
    if (first_of_run)
        for (Compute *each : modify.get_compute_list())
            each->setup();
    return *compute;
}

void Parameter::read_global(Compute &compute) {
    if (width == 1) {
        if (!compute.scalar_flag) refuse_source("gives no global scalar");
        values[0] = compute.compute_scalar();
    } else {
        if (compute.vector_flag) compute.compute_vector();
        if (!compute.vector_flag || compute.size_vector < width)
            refuse_source(fmt::format("gives no global vector of {} values", width));
        std::copy_n(compute.vector, width, values.data());
    }
}

void Parameter::read_per_atom(Compute &compute) {
    if (!compute.peratom_flag || (width == 1 && compute.size_peratom_cols > 1))
        refuse_source(width == 1 ? "gives no per-atom vector" : "gives no per-atom array");
    if (std::max(compute.size_peratom_cols, 1) < width)
        refuse_source(fmt::format("gives no per-atom array of {} columns", width));
    compute.compute_peratom();
    for (size_t i = 0; i < values.size() / width; ++i)
        std::copy_n(compute.size_peratom_cols ? compute.array_atom[i] : compute.vector_atom + i,
                    width, &values[i * width]);
}

void Parameter::read_fix() {
    Fix *fix = style.lmp->modify->get_fix_by_id(source.fix);
    if (!fix) refuse_source("does not exist");
    if (!source.fix_index) {
        if (!fix->scalar_flag) refuse_source("gives no global scalar; add an index to its vector");
        std::fill(values.begin(), values.end(), fix->compute_scalar());
        return;
    }
    if (!fix->vector_flag || fix->size_vector - width < source.fix_index - 1)
        refuse_source(fmt::format("gives no global vector with {} values from index {} on", width,
                                  source.fix_index));
    for (int k = 0; k < width; ++k)
        values[k] = fix->compute_vector(source.fix_index - 1 + k);
}

} // namespace envmat_lammps
