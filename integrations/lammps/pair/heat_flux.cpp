#include "heat_flux.h"

#include <lammps/compute.h>
#include <lammps/modify.h>

#include <array>
#include <cstring>
#include <utility>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

constexpr int SIX_COMPONENTS = 1; // of Compute::pressatomflag

class StandIn : public Compute {
  public:
    StandIn(LAMMPS *lmp, std::array<char *, 3> id_group_style)
        : Compute(lmp, 3, id_group_style.data()) {}
    void init() override {}
};

// Compute heat/flux does not say which stress it takes, and a script may have both kinds. So it is
// run on no atoms, with a stand-in in the place of the compute in question.
bool draws_on(LAMMPS *lmp, Compute &flux, Compute *&place) {
    Modify &modify = *lmp->modify;
    std::string all = "all";
    StandIn stand_in(lmp, {place->id, all.data(), place->style});
    stand_in.pressatomflag = place->pressatomflag;
    std::vector<int> flags(modify.ncompute);
    for (int k = 0; k < modify.ncompute; ++k) // so that no other runs
        flags[k] = std::exchange(modify.compute[k]->invoked_flag, Compute::INVOKED_PERATOM);
    const int group = std::exchange(flux.groupbit, 0);
    Compute *original = std::exchange(place, &stand_in);
    flux.init();
    flux.compute_vector();

    place = original;
    flux.groupbit = group;
    flux.invoked_vector = -1;
    flux.init();
    for (int k = 0; k < modify.ncompute; ++k)
        modify.compute[k]->invoked_flag = flags[k];
    return stand_in.invoked_flag;
}

} // namespace

void refuse_wrong_flux(const Style &style, bool passes_messages) {
    Modify &modify = *style.lmp->modify;
    for (int f = 0; f < modify.ncompute; ++f) {
        Compute &flux = *modify.compute[f];
        if (std::strcmp(flux.style, "heat/flux") != 0) continue;
        if (passes_messages)
            style.refuse(fmt::format(
                "compute {} would give a wrong heat flux, because the model's atoms pass messages. "
                "Use a method that needs none, such as fix thermal/conductivity",
                flux.id));
        for (int s = 0; s < modify.ncompute; ++s) {
            Compute *&stress = modify.compute[s];
            if (stress->pressatomflag == SIX_COMPONENTS && draws_on(style.lmp, flux, stress))
                style.refuse(fmt::format(
                    "compute {} takes its heat flux from {}, which is wrong for a many-body "
                    "potential. Make compute {} a centroid/stress/atom",
                    flux.id, stress->style, stress->id));
        }
    }
}

} // namespace envmat_lammps
