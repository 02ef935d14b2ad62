// How far an ensemble's members disagree, in a file with the format of pair_style deepmd.
#pragma once

#include "potential.h"

#include <cstdio>

namespace envmat_lammps {

// The members' results on a rank, in eV and Å, with the ghosts' forces added to their owners'.
struct MemberResults {
    const int32_t *types; // negative for an absent atom
    const double *forces; // [nlocal][nmembers][3]
    double *virials;      // [nmembers][9]; writing a row uses them up
};

// All ranks must make the same calls.
class DeviationFile : protected LAMMPS_NS::Pointers {
  public:
    explicit DeviationFile(const Style &style);

    // The file is started anew, unless it is already this one's or LAMMPS has read a restart file.
    void start_run(const DeviationOptions &chosen);
    // Whether the evaluation that is about to start should give a row. A step keeps its last one.
    bool is_due() const;
    void write(const Potential &potential, const MemberResults &results);

  private:
    struct Columns {
        double largest, least, mean;
    };
    Columns of_forces(const Potential &potential, const MemberResults &results, double &natoms);
    Columns of_virial(const Potential &potential, double *virials, double natoms);
    void gather_atoms();
    bool write_row(const Columns &virial, const Columns &forces);

    Style style;
    DeviationOptions options;
    std::string path; // of the open file, on all ranks
    std::unique_ptr<FILE, int (*)(FILE *)> file;
    LAMMPS_NS::bigint latest_step = -1, latest_list = -1;
    long latest_row = -1; // where it starts; negative in a pipe

    std::vector<double> of_own, of_all;
    std::vector<LAMMPS_NS::tagint> ids;
    std::vector<int> counts, starts, order;
};

} // namespace envmat_lammps
