// Carries a rank's atoms to the models, and the results back. Where the atoms and forces lie is
// left to a derived class. LAMMPS reads all other results on the host.
#pragma once

#include "common/buffer.h"
#include "deviation.h"
#include "moving_rows.h"
#include "potential.h"

#include <array>

namespace envmat_lammps {

// What an evaluation gives besides the results that the pair style's flags ask for.
struct Request {
    envmat_array fparam, aparam;
    const LAMMPS_NS::NeighList *list; // without one, the library finds the neighbours
    double scale;
    bool members;
};

// It must not outlive the potential. All ranks must make the same calls.
class Transport : protected LAMMPS_NS::Pointers {
  public:
    Transport(const Style &style, LAMMPS_NS::Pair &pair, Potential &potential)
        : Pointers(style.lmp), style(style), pair(pair), potential(potential) {}

    // Adds to LAMMPS's forces, and to the pair style's energies and virials.
    virtual void evaluate(const Request &request) = 0;
    // In eV, with no scale. It adds to nothing, and sends the ghosts as they are.
    std::vector<double> atom_energies(const Request &request);
    // Of the latest evaluation, which must have asked for them.
    MemberResults gather_members();

    // Makes LAMMPS's arrays in host memory current.
    virtual void update_host() {}
    virtual void begin_run() {}
    virtual void end_run() {}
    virtual size_t bytes() const;

    // The pair style must hand LAMMPS's communication to these.
    virtual int pack_forward(int count, const int *sent, double *buffer) const;
    virtual void unpack_forward(int count, int first, const double *buffer);
    int pack_reverse(int count, int first, double *buffer) const;
    void unpack_reverse(int count, const int *owners, const double *buffer);

  protected:
    // The batch of the atoms as they are now, with their ghosts.
    virtual envmat_batch describe_all_atoms() = 0;

    size_t natoms() const;
    envmat_batch empty_batch() const;
    // A rank without atoms must start nothing, unless other ranks' messages pass through it.
    bool takes_part() const;
    // All but the forces. A rank without atoms gets zeros at once.
    envmat_evaluate_args describe_results(const Request &request);
    void start(envmat_batch batch, const Request &request, envmat_evaluate_args args);
    void add_results(double scale);
    // Adds the ghosts' rows to their owners'.
    void send_to_owners(double *rows, size_t width);
    virtual void exchange(const envmat_exchange &rows);

    Style style;
    LAMMPS_NS::Pair &pair;
    Potential &potential;
    bool sends_ghosts = true;
    MovingRows moving; // the rows that LAMMPS communicates just now

  private:
    LAMMPS_NS::bigint list_number = -1; // of the list that the library has
    double energy = 0;
    std::array<double, 9> virial{};
    Buffer atom_energy, atom_virial, member_force, member_virial;
    std::vector<int32_t> own_types;
};

} // namespace envmat_lammps
