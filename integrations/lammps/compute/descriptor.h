// The environment matrix of one rank's atoms, from LAMMPS's atoms and ghosts.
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

    // Fills `outputs` with a row for each local atom.
    void compute(const LAMMPS_NS::NeighList &list, bool list_changed,
                 const envmat_outputs &outputs);
    // Chooses the local atoms of a group, and returns their number. The next call then fills
    // `outputs` with a row for each of them, in their order, and needs no list.
    size_t choose_group(int groupbit);
    void compute_group(const envmat_outputs &outputs);
    // After compute, for its atoms, ghosts included.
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
    void run(size_t ncentres, const double *x, const envmat_candidates *candidates,
             const envmat_outputs &outputs);
    void warn_of_cuts();

    std::unique_ptr<envmat_plan, decltype(&envmat_plan_destroy)> plan;
    std::unique_ptr<envmat_workspace, decltype(&envmat_workspace_destroy)> workspace;
    envmat_error fault{};
    envmat_batch batch{};
    std::vector<int32_t> types;
    std::vector<int> order; // LAMMPS's index of each atom of the batch; empty if it is the same
    size_t group_size = 0;
    std::vector<double> coord, davg, dstd;
    bool warned = false, list_was_sent = false;
};

} // namespace envmat_lammps
