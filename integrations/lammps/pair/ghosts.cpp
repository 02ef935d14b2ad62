#include "ghosts.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/compute.h>
#include <lammps/fix.h>
#include <lammps/force.h>
#include <lammps/modify.h>
#include <lammps/neighbor.h>
#include <lammps/update.h>

#include <algorithm>
#include <set>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

template <typename T>
bool all_among(const std::vector<T *> &defined, const std::set<std::string> &styles) {
    return std::all_of(defined.begin(), defined.end(),
                       [&](const T *each) { return styles.count(each->style); });
}

} // namespace

// Only styles that are known to read neither ghosts nor the pair style's cutoff are listed.
bool GhostReach::others_may_read_ghosts(const Pair &pair) const {
    const std::set<std::string> fixes{"nve",       "nvt",          "npt",
                                      "nph",       "langevin",     "temp/berendsen",
                                      "temp/csvr", "temp/rescale", "press/berendsen",
                                      "deform",    "momentum",     "recenter",
                                      "setforce",  "box/relax",    "print",
                                      "ave/time",  "halt",         "MINIMIZE",
                                      "STORE/ATOM"};
    const std::set<std::string> computes{
        "temp",      "pressure",      "pe",          "ke",
        "pe/atom",   "ke/atom",       "stress/atom", "centroid/stress/atom",
        "heat/flux", "property/atom", "reduce",      "com",
        "msd",       "vacf"};
    const bool in_a_run = update->whichflag; // and not in a command such as delete_atoms
    return !in_a_run || comm->nprocs > 1 || force->pair != &pair || force->kspace ||
           atom->nbondtypes || atom->nangletypes || atom->ndihedraltypes || atom->nimpropertypes ||
           !all_among(modify->get_fix_list(), fixes) ||
           !all_among(modify->get_compute_list(), computes);
}

double GhostReach::choose(const Pair &pair, bool uses_list, double rcut) {
    restore_sorting();
    if (uses_list || others_may_read_ghosts(pair)) return rcut;
    // LAMMPS sorts atoms in bins of half its reach. Their order decides which gets which random
    // number, so the bins stay as they would have been.
    if (atom->userbinsize == 0) atom->userbinsize = sorting_bin = (rcut + neighbor->skin) / 2;
    return rcut / 100;
}

void GhostReach::restore_sorting() {
    if (atom->userbinsize == sorting_bin) atom->userbinsize = 0;
    sorting_bin = 0;
}

} // namespace envmat_lammps
