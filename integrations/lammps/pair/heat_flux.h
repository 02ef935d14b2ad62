// An atom's virial under a many-body potential is not symmetric. The six components of compute
// stress/atom sum to the right pressure, but give a wrong heat flux. So does any virial of an
// atom where atoms pass messages, since energy then flows between atoms that are no neighbours.
#pragma once

#include "common/style.h"

namespace envmat_lammps {

// All ranks must call it, after LAMMPS has initialised its computes.
void refuse_wrong_flux(const Style &style, bool passes_messages);

} // namespace envmat_lammps
