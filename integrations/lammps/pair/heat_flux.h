// An atom's virial under a many-body potential is not symmetric. The six components of compute
// stress/atom sum to the right pressure, but give a wrong heat flux.
#pragma once

#include "common/style.h"

namespace envmat_lammps {

// All ranks must call it, after LAMMPS has initialised its computes.
void refuse_flux_from_symmetric_stress(const Style &style);

} // namespace envmat_lammps
