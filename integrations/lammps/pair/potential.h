// The models, made ready for one rank's processor, with their faults and warnings in LAMMPS's
// terms.
#pragma once

#include "common/buffer.h"
#include "pair_options.h"
#include "type_map.h"
#include "units.h"

namespace envmat_lammps {

class Potential : protected LAMMPS_NS::Pointers {
  public:
    // All ranks must call these two.
    Potential(const Style &style, const PairOptions &options, const Models &models,
              const Words &elements);
    void warn_of_cut_rows(); // once, if the evaluations so far have seen any

    // The buffer must not outlive this.
    envmat_array resize(Buffer &buffer, size_t bytes);
    // The batch numbers its atoms as LAMMPS does. Results are in eV and Å.
    void evaluate(const envmat_batch &batch, const envmat_evaluate_args &args);
    size_t bytes() const;

    const Units units;
    const TypeMap map;
    envmat_potential_info info{};

  private:
    void create_plan(const PairOptions &options, const Models &models);
    int read_report();
    void check(int status) const;
    std::string atom_name(int64_t index) const;
    std::string needed_sel() const;

    Style style;
    int32_t backend;
    std::unique_ptr<envmat_plan, decltype(&envmat_plan_destroy)> plan;
    std::unique_ptr<envmat_workspace, decltype(&envmat_workspace_destroy)> workspace;
    envmat_error fault{};
    std::vector<int32_t> counts, largest_counts; // by type, and then of all types together
    int has_cut = 0;
    bool warned = false;
};

} // namespace envmat_lammps
