// What `plugin load` opens. Styles that were compiled for another LAMMPS would fail to load, which
// only prints, or would read the wrong members. So this part, which uses nothing but LAMMPS's C
// interface, checks the host before it opens them.
#include "plugin.h"

#include <dlfcn.h>
#include <filesystem>
#include <lammps/library.h>
#include <lammps/lmptype.h>
#include <mpi.h>
#include <string>

namespace {

std::string mismatch(void *lmp) {
    using namespace LAMMPS_NS;
    if (lammps_version(lmp) != BUILT_FOR_LAMMPS)
        return "was built for LAMMPS " + std::to_string(BUILT_FOR_LAMMPS) + ", but this is " +
               std::to_string(lammps_version(lmp));
    if (lammps_extract_setting(lmp, "bigint") != sizeof(bigint) ||
        lammps_extract_setting(lmp, "tagint") != sizeof(tagint))
        return "was built for a LAMMPS with other integer sizes";
    if (lammps_config_has_mpi_support() != sizeof(MPI_Comm))
        return "was built with another MPI library than this LAMMPS";
    return "";
}

} // namespace

void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    std::string problem = mismatch(lmp);
    if (problem.empty()) {
        Dl_info self{};
        dladdr(reinterpret_cast<void *>(mismatch), &self);
        const auto path = std::filesystem::canonical(self.dli_fname).replace_filename(STYLES_FILE);
        void *styles = dlopen(path.c_str(), RTLD_NOW);
        if (void *init = styles ? dlsym(styles, "lammpsplugin_init") : nullptr)
            return reinterpret_cast<decltype(&lammpsplugin_init)>(init)(lmp, handle,
                                                                        register_style);
        problem = std::string("cannot load its styles (") + dlerror() + ")";
    }
    const std::string message = "The envmat plugin " + problem +
                                ". Build it again with ENVMAT_LAMMPS and MPI_CXX_COMPILER set to "
                                "those of this LAMMPS";
    lammps_error(lmp, LMP_ERROR_ALL | LMP_ERROR_WORLD, message.c_str());
}
