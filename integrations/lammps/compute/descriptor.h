// The environment matrix of one rank's atoms, from LAMMPS's ghosts and neighbour list.
#pragma once

#include "common/buffer.h"
#include "settings.h"

#include <lammps/neigh_list.h>
#include <lammps/pointers.h>

#include <memory>

namespace envmat_lammps {

class Descriptor : protected LAMMPS_NS::Pointers {
  public:
    Descriptor(LAMMPS_NS::LAMMPS *lmp, Settings settings);

    // The first `bytes` of `buffer`, which must not outlive this.
    envmat_array reserve(Buffer &buffer, size_t bytes);

    // Fills `outputs` for the local atoms. Rows of atoms outside the group have no meaning.
    void compute(const LAMMPS_NS::NeighList &list, bool list_changed, int groupbit,
                 const envmat_outputs &outputs);
    // For the atoms of the latest compute, ghosts included.
    void forces(const envmat_outputs &outputs, const envmat_forces_args &args);
    // Gathers the latest compute's counts from all ranks, and warns once if sel is too small.
    void gather_counts();
    double memory_usage() const;

    const Settings settings;
    int nnei = 0, ncol = 0;
    std::vector<int32_t> largest_counts; // by type, and then of all types together
    int64_t cut_rows = 0;

  private:
    void check(int status) const;
    bool list_has_all_pairs() const;
    void warn_of_cuts();

    std::unique_ptr<envmat_plan, decltype(&envmat_plan_destroy)> plan;
    std::unique_ptr<envmat_workspace, decltype(&envmat_workspace_destroy)> workspace;
    envmat_error fault{};
    envmat_batch batch{};
    std::vector<int32_t> types, centres;
    std::vector<double> davg, dstd;
    bool warned = false, list_was_sent = false;
};

} // namespace envmat_lammps
