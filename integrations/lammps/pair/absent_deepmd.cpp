#include "absent_deepmd.h"

#include "common/style.h"
#include "empty_restart.h"

#include <lammps/force.h>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

class AbsentDeepmd : public PairWithEmptyRestart {
  public:
    using PairWithEmptyRestart::PairWithEmptyRestart;

    void settings(int, char **) override { refuse(); }
    void coeff(int, char **) override { refuse(); }
    void compute(int, int) override { refuse(); }

  private:
    void refuse() const {
        Style(lmp, "Pair deepmd")
            .refuse("DeePMD-kit is not loaded. To run this script with envmat, start it with "
                    "envmat-lmp, or with lmp -sf envmat");
    }
};

Pair *create(LAMMPS *lmp) {
    return new AbsentDeepmd(lmp);
}

// LAMMPS warns when a plugin replaces a style.
bool deepmd_is_coming() {
    for (const std::string &folder : platform::list_pathenv("LAMMPS_PLUGIN_PATH"))
        for (const std::string &file : platform::list_directory(folder))
            if (utils::strmatch(file, "deepmd.*plugin.so$")) return true;
    return false;
}

} // namespace

// It is no plugin, since LAMMPS would then ignore DeePMD-kit's. That one replaces it.
void hold_deepmd_name(LAMMPS *lmp) {
    if (!deepmd_is_coming()) lmp->force->pair_map->emplace("deepmd", create);
}

} // namespace envmat_lammps
