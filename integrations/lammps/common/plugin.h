// LAMMPS's interface to plugins, whose header it does not install.
#pragma once

#include <envmat.h>

extern "C" ENVMAT_API void lammpsplugin_init(void *lmp, void *handle, void *register_style);

namespace envmat_lammps {

struct Registration {
    const char *lammps_version, *kind, *name, *info, *author;
    void *create, *handle;
};

inline void add_style(void *lmp, void *register_style, Registration style) {
    reinterpret_cast<void (*)(Registration *, void *)>(register_style)(&style, lmp);
}

} // namespace envmat_lammps
