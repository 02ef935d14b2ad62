// pair_style envmat/kk: the ordinary style, with the atoms in Kokkos's arrays.
#pragma once

#include "pair/pair_envmat.h"

namespace envmat_lammps {

class PairEnvmatKokkos : public PairEnvmat {
  public:
    explicit PairEnvmatKokkos(LAMMPS_NS::LAMMPS *lmp);

  protected:
    std::unique_ptr<Transport> make_transport(Potential &potential) override;
    std::optional<Device> own_device() const override;
};

} // namespace envmat_lammps
