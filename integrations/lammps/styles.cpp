#include "styles.h"

#include "common/plugin.h"

void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    using namespace envmat_lammps;
    auto *host = static_cast<LAMMPS_NS::LAMMPS *>(lmp);
    const auto add = [&](const char *kind, const char *name, const char *info, auto create) {
        add_style(lmp, register_style,
                  {host->version, kind, name, info, "the envmat developers",
                   reinterpret_cast<void *>(create), handle});
    };
    const char *models = "Deep Potential models, envmat " ENVMAT_VERSION;
    const char *slope = "Deep Potential dE/dfparam, envmat " ENVMAT_VERSION;
    add("pair", "envmat", models, create_pair);
    add("compute", "envmat/atom", "Deep Potential environment matrix, envmat " ENVMAT_VERSION,
        create_compute);
    add("compute", "envmat/fparam/dedn", slope, create_fparam_compute);
    // With the suffix envmat, LAMMPS takes these for DeePMD-kit's.
    add("pair", "deepmd/envmat", models, create_deepmd_pair);
    add("compute", "deepmd/fparam/dedn/envmat", slope, create_fparam_compute);
    hold_deepmd_name(host);
}
