#include "styles.h"

#include "common/plugin.h"

void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    using namespace envmat_lammps;
    const char *version = static_cast<LAMMPS_NS::LAMMPS *>(lmp)->version;
    const char *authors = "the envmat developers";
    add_style(lmp, register_style,
              {version, "pair", "envmat", "Deep Potential models, envmat " ENVMAT_VERSION, authors,
               reinterpret_cast<void *>(create_pair), handle});
    add_style(lmp, register_style,
              {version, "compute", "envmat/atom",
               "Deep Potential environment matrix, envmat " ENVMAT_VERSION, authors,
               reinterpret_cast<void *>(create_compute), handle});
}
