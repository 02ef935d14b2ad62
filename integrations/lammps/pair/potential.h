// Trained models on one rank's atoms. Results are in the models' units.
#pragma once

#include "common/buffer.h"
#include "parameters.h"
#include "units.h"

#include <lammps/neigh_list.h>

#include <array>

namespace envmat_lammps {

// What a step needs besides forces.
struct Wanted {
    bool energy, virial, atom_energy, atom_virial, members;
};

// All ranks must make the same calls.
class Potential : protected LAMMPS_NS::Pointers {
    using Plan = std::unique_ptr<envmat_plan, decltype(&envmat_plan_destroy)>;
    using Workspace = std::unique_ptr<envmat_workspace, decltype(&envmat_workspace_destroy)>;
    Style style;
    int32_t backend;
    Plan plan; // it outlives the buffers

  public:
    Potential(const Style &style, const PairOptions &options, const Models &models,
              const Words &elements);

    void start_run() { first_of_run = true; }
    // Without a list, the library finds the neighbours.
    void evaluate(const LAMMPS_NS::NeighList *list, const Wanted &wanted);
    // Warns once of each thing that the steps so far have seen and that makes results less exact.
    void warn_of_limits();
    double memory_usage() const;

    const Units units;
    TypeMap map;
    envmat_potential_info info{};

    // Of the latest step. `natoms` counts the rows of forces: the rank's atoms, and its ghosts
    // unless the library made the periodic images itself.
    size_t natoms = 0;
    bool has_ghosts = false;
    double energy = 0;
    std::array<double, 9> virial{};
    Buffer types, forces, atom_energy, atom_virial, member_force, member_virial;

  private:
    void create_plan(const PairOptions &options, const Models &models);
    template <typename T>
    envmat_array resized(Buffer &buffer, size_t count);
    envmat_batch describe_atoms();
    envmat_evaluate_args describe_results(const Wanted &wanted);
    envmat_candidates describe_list(const LAMMPS_NS::NeighList &list);
    void read_report();
    void check(int status) const;
    std::string atom_name(int64_t index) const;
    void warn_of_cuts();

    Workspace workspace;
    std::optional<Parameter> fparam, aparam;
    Buffer coord; // only if the units differ
    std::array<double, 9> cell{};
    std::array<int32_t, 3> periodic{};
    envmat_error fault{};
    bool first_of_run = true;
    LAMMPS_NS::bigint list_number = -1; // of the list that the workspace has

    std::vector<int32_t> counts, largest_counts; // by type, and then of all types together
    double least_accurate;                       // the distance below which the tables are not
    std::array<int, 2> seen{}, warned{};         // a cut row, and a pair that close
};

} // namespace envmat_lammps
