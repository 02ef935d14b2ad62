// atom.h includes this, but LAMMPS 22 Jul 2025 Update 2 does not install it. The name only occurs
// in a declaration that the plugin never calls.
#pragma once

namespace LAMMPS_NS {
class json;
} // namespace LAMMPS_NS
