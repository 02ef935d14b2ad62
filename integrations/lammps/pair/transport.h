// Carries a rank's atoms from LAMMPS's arrays in host memory to the models, and the results back.
#pragma once

#include "common/buffer.h"
#include "deviation.h"
#include "images.h"
#include "potential.h"

namespace envmat_lammps {

// What an evaluation gives besides the results that the pair style's flags ask for.
struct Request {
    envmat_array fparam, aparam;
    const LAMMPS_NS::NeighList *list; // without one, the library finds the neighbours
    double scale;
    bool members;
};

// It must not outlive the potential. All ranks must make the same calls.
class HostTransport : protected LAMMPS_NS::Pointers {
  public:
    HostTransport(const Style &style, LAMMPS_NS::Pair &pair, Potential &potential)
        : Pointers(style.lmp), images(style), pair(pair), potential(potential) {}

    // Adds to LAMMPS's forces, and to the pair style's energies and virials.
    void evaluate(const Request &request);
    // In eV, with no scale. It adds to nothing, and sends the ghosts as they are.
    std::vector<double> atom_energies(const Request &request);
    // Of the latest evaluation. The pair style must hand LAMMPS's reverse communication to the next
    // two, which bring the ghosts' forces to their owners.
    MemberResults gather_members();
    int pack_member_forces(int count, int first, double *buffer) const;
    void unpack_member_forces(int count, const int *owners, const double *buffer);
    size_t bytes() const;

    PeriodicImages images;

  private:
    template <typename T>
    envmat_array resized(Buffer &buffer, size_t count);
    envmat_batch describe_atoms();
    envmat_evaluate_args describe_results(const Request &request);
    envmat_candidates describe_list(const LAMMPS_NS::NeighList &list);
    void run(envmat_batch batch, const LAMMPS_NS::NeighList *list,
             const envmat_evaluate_args &args);
    void add_results(double scale);

    LAMMPS_NS::Pair &pair;
    Potential &potential;
    bool sends_ghosts = true;
    size_t natoms = 0;                  // that are sent
    LAMMPS_NS::bigint list_number = -1; // of the list that the library has

    Buffer coord; // only if the units differ
    std::array<double, 9> cell{};
    std::array<int32_t, 3> periodic{};
    double energy = 0;
    std::array<double, 9> virial{};
    Buffer types, forces, atom_energy, atom_virial, member_force, member_virial;
};

} // namespace envmat_lammps
