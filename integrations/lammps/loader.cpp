// What `plugin load` opens. Styles that were compiled for another LAMMPS would fail to load, which
// only prints, or would read the wrong members: those move even between updates of one release. So
// this part finds out which LAMMPS it is in, and opens the styles that were built for just that.
#include "common/plugin.h"

#include <lammps/lammps.h>
#include <lammps/library.h>
#include <lammps/lmptype.h>

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <string>
#include <utility>

namespace {

struct Build {
    const char *lammps, *file;
};
constexpr Build BUILDS[] = {
#include BUILDS_FILE
};

// Such as "22 Jul 2025 - Update 2". Only the banner and the help text have the update.
std::string name_of(void *handle) {
    if (lammps_version(handle) != BUILT_FOR_LAMMPS) return std::to_string(lammps_version(handle));
    auto *lmp = static_cast<LAMMPS_NS::LAMMPS *>(handle);
    void *help = dlsym(RTLD_DEFAULT, "_ZN9LAMMPS_NS6LAMMPS4helpEv"); // it is private
    char *text = nullptr;
    size_t size = 0;
    FILE *memory = help ? open_memstream(&text, &size) : nullptr;
    if (memory) {
        FILE *screen = std::exchange(lmp->screen, memory);
        reinterpret_cast<void (*)(void *)>(help)(lmp);
        lmp->screen = screen;
        std::fclose(memory);
    }
    const std::string printed(text ? text : "");
    std::free(text);
    const size_t start = printed.find(lmp->version);
    if (start == std::string::npos) return std::string(lmp->version) + " of an unknown update";
    return printed.substr(start, printed.find('\n', start) - start);
}

// Returns what went wrong.
std::string load_styles(void *lmp, void *handle, void *register_style) {
    using namespace LAMMPS_NS;
    const std::string name = name_of(lmp);
    std::string names;
    const char *file = nullptr;
    for (const Build &build : BUILDS) {
        names += (names.empty() ? "" : " and ") + std::string(build.lammps);
        if (name == build.lammps) file = build.file;
    }
    if (!file) return "was built for LAMMPS " + names + ", but this is " + name;
    if (lammps_extract_setting(lmp, "bigint") != sizeof(bigint) ||
        lammps_extract_setting(lmp, "tagint") != sizeof(tagint))
        return "was built for a LAMMPS with other integer sizes";
    if (lammps_config_has_mpi_support() != sizeof(MPI_Comm))
        return "was built with another MPI library than this LAMMPS";

    Dl_info self{};
    dladdr(reinterpret_cast<void *>(name_of), &self);
    const auto path = std::filesystem::canonical(self.dli_fname).replace_filename(file);
    void *styles = dlopen(path.c_str(), RTLD_NOW);
    void *init = styles ? dlsym(styles, "lammpsplugin_init") : nullptr;
    if (!init) return std::string("cannot load its styles (") + dlerror() + ")";
    reinterpret_cast<decltype(&lammpsplugin_init)>(init)(lmp, handle, register_style);
    return "";
}

} // namespace

void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    const std::string problem = load_styles(lmp, handle, register_style);
    if (problem.empty()) return;
#ifdef IN_WHEEL
    // The wheel's plugin is loaded unasked, also into runs that do not need it.
    const std::string message = "The envmat plugin " + problem +
                                ", so its styles are missing. Install envmat with its extra "
                                "[lammps], or build the plugin for this LAMMPS";
    if (lammps_extract_setting(lmp, "world_rank") == 0)
        lammps_error(lmp, LMP_ERROR_WARNING, message.c_str());
#else
    const std::string message = "The envmat plugin " + problem +
                                ". Build it again with ENVMAT_LAMMPS and MPI_CXX_COMPILER set to "
                                "those of this LAMMPS";
    lammps_error(lmp, LMP_ERROR_ALL | LMP_ERROR_WORLD, message.c_str());
#endif
}
