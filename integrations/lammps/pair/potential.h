// The models, made ready for one rank's processor, with their faults and warnings in LAMMPS's
// terms.
#pragma once

#include "common/buffer.h"
#include "pair_options.h"
#include "type_map.h"
#include "units.h"

#include <functional>

namespace envmat_lammps {

// Without an ID, which is then 0, the atom is named by its position.
std::string describe_atom(LAMMPS_NS::tagint id, const double *x);

class Potential : protected LAMMPS_NS::Pointers {
  public:
    // All ranks must call these two.
    Potential(const Style &style, const PairOptions &options, const Models &models,
              const Words &elements);
    void warn_of_cut_rows(); // once, if the evaluations so far have seen any

    // The buffer must not outlive this.
    envmat_array resize(Buffer &buffer, size_t bytes);
    void fill(Buffer &buffer, envmat_array from); // in the back end's memory
    // The batch numbers its atoms as LAMMPS does. Results are in eV and Å, and on the host they are
    // there after `finish`. That raises the faults, and so does `poll` once the GPU is done.
    void start(const envmat_batch &batch, envmat_evaluate_args args);
    void finish() { collect(envmat_wait); }
    void poll() { collect(envmat_poll); }
    void discard(); // waits, and forgets what the evaluation found
    bool on_gpu() const { return backend == ENVMAT_BACKEND_CUDA; }
    size_t bytes() const;

    const Units units;
    const TypeMap map;
    const bool passes_messages;
    envmat_potential_info info{};
    // For messages, from the batch's number of an atom. At first it looks at LAMMPS's atoms.
    std::function<std::string(int64_t)> atom_name;

  private:
    void create_plan(const PairOptions &options, const Models &models);
    void collect(decltype(&envmat_wait) wait);
    void check(int status, int evaluations = 0) const; // of which one had that status
    std::string needed_sel() const;

    Style style;
    int32_t backend;
    std::unique_ptr<envmat_plan, decltype(&envmat_plan_destroy)> plan;
    std::unique_ptr<envmat_workspace, decltype(&envmat_workspace_destroy)> workspace;
    envmat_error fault{};
    void *stream = nullptr;
    int status_at_start = ENVMAT_OK;
    int uncollected = 0;                         // evaluations
    LAMMPS_NS::bigint step = -1;                 // of the latest
    std::vector<int32_t> counts, largest_counts; // by type, and then of all types together
    int has_cut = 0;
    bool warned = false;
};

} // namespace envmat_lammps
