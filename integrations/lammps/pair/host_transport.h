// For atoms in host memory. On a GPU an ordinary step makes one copy each way and waits once: the
// types stay there, and the GPU starts on the guess that they and the ghosts are as before, which
// the host checks meanwhile.
#pragma once

#include "images.h"
#include "transport.h"

namespace envmat_lammps {

class HostTransport : public Transport {
  public:
    HostTransport(const Style &style, LAMMPS_NS::Pair &pair, Potential &potential)
        : Transport(style, pair, potential), images(style) {}

    void evaluate(const Request &request) override;
    void begin_run() override;
    void end_run() override;
    size_t bytes() const override;

    int pack_forward(int count, const int *sent, double *buffer) const override;
    void unpack_forward(int count, int first, const double *buffer) override;

  private:
    envmat_batch describe_all_atoms() override;
    bool may_guess(const Request &request) const;
    bool take_types(bool with_ghosts);
    envmat_batch describe_atoms();
    void start_step(const Request &request);
    void add_forces(double scale);

    PeriodicImages images;
    std::vector<int32_t> types;
    bool types_are_sent = false;
    bool was_steady = false;            // a guess would have been right the last time
    LAMMPS_NS::bigint latest_step = -1; // that was evaluated
    std::array<double, 9> cell{};
    std::array<int32_t, 3> periodic{};
    Buffer sent_types{Buffer::BACK_END}, forces;
    Buffer coord; // only if the units differ
};

} // namespace envmat_lammps
