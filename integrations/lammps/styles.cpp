// The styles of envmatplugin.so.
#include "common/plugin.h"
#include "compute/compute_envmat_atom.h"
#include "compute/compute_fparam_dedn.h"
#include "compute/compute_values_atom.h"
#include "pair/absent_deepmd.h"
#include "pair/pair_envmat.h"

namespace {

template <typename Style>
LAMMPS_NS::Pair *create_pair(LAMMPS_NS::LAMMPS *lmp) {
    return new Style(lmp);
}

template <typename Style>
LAMMPS_NS::Compute *create_compute(LAMMPS_NS::LAMMPS *lmp, int count, char **arguments) {
    return new Style(lmp, count, arguments);
}

} // namespace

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
    add("pair", "envmat", models, &create_pair<PairEnvmat>);
    add("compute", "envmat/atom", "Deep Potential environment matrix, envmat " ENVMAT_VERSION,
        &create_compute<ComputeEnvmatAtom>);
    add("compute", "envmat/fparam/dedn", slope, &create_compute<ComputeFparamDedn>);
    // With the suffix envmat, LAMMPS takes these for DeePMD-kit's.
    add("pair", "deepmd/envmat", models, &create_pair<AsDeepmd<PairEnvmat>>);
    add("compute", "deepmd/fparam/dedn/envmat", slope, &create_compute<ComputeFparamDedn>);
    add("compute", "deeptensor/atom/envmat", models, &create_compute<ComputeValuesAtom>);
    hold_deepmd_names(host, &create_compute<ComputeValuesAtom>);
}
