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

// They are no plugins, since LAMMPS would then ignore DeePMD-kit's. Those replace them.
void hold_deepmd_names(LAMMPS *lmp, Modify::ComputeCreator deeptensor) {
    if (deepmd_is_coming()) return;
    lmp->force->pair_map->emplace("deepmd", create);
    lmp->modify->compute_map->emplace("deeptensor/atom", deeptensor);
}

} // namespace envmat_lammps
