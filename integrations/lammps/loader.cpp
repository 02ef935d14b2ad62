// What `plugin load` opens. Styles that were compiled for another LAMMPS would fail to load, which
// only prints, or would read the wrong members: those move even between updates of one release. So
// this part finds out which LAMMPS it is in, and opens the styles that were built for just that.
#include "common/plugin.h"

#include <lammps/lammps.h>
#include <lammps/library.h>
#include <lammps/lmptype.h>

#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <link.h>
#include <string>
#include <string_view>

namespace {

struct Build {
    const char *lammps, *file;
};
constexpr Build BUILDS[] = {
#include BUILDS_FILE
};

// Widens `*text` to the segment of the loaded program or library that holds it.
int find_segment(dl_phdr_info *object, size_t, void *text) {
    auto &found = *static_cast<std::string_view *>(text);
    for (int k = 0; k < object->dlpi_phnum; ++k) {
        const auto &header = object->dlpi_phdr[k];
        const auto *start = reinterpret_cast<const char *>(object->dlpi_addr + header.p_vaddr);
        if (header.p_type == PT_LOAD && found.data() >= start &&
            found.data() < start + header.p_filesz) {
            found = {start, header.p_filesz};
            return 1;
        }
    }
    return 0;
}

// Such as "22 Jul 2025 - Update 2". No function gives the update, so this looks among LAMMPS's
// constant strings for its title, which is also where CMakeLists.txt finds the names of BUILDS.
std::string name_of(void *handle) {
    if (lammps_version(handle) != BUILT_FOR_LAMMPS) return std::to_string(lammps_version(handle));
    const char *release = static_cast<LAMMPS_NS::LAMMPS *>(handle)->version;
    std::string_view constants = release;
    dl_iterate_phdr(find_segment, &constants);
    const std::string before = "Parallel Simulator - ", title = before + release;
    const auto *found = static_cast<const char *>(
        memmem(constants.data(), constants.size(), title.data(), title.size()));
    if (!found) return std::string(release) + " of an unknown update";
    const char *name = found + before.size();
    return {name, std::strcspn(name, "\n")};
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
