#include "exclusions.h"

#include "presence.h"

#include <lammps/force.h>
#include <lammps/group.h>
#include <lammps/neighbor.h>

#include <algorithm>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// Its special_flag is 0 for the kinds of bonded pairs that LAMMPS leaves out.
bool drops_bonded_pairs(const LAMMPS &lmp) {
    const int *kept = lmp.neighbor->special_flag;
    return lmp.atom->molecular != Atom::ATOMIC && !(kept[1] && kept[2] && kept[3]);
}

bool hides_bonded_atom(const LAMMPS &lmp, const ModelTypes &types) {
    Atom &atom = *lmp.atom;
    for (int i = 0; i < atom.nlocal; ++i) {
        if (types[i] < 0) continue;
        if (atom.molecular == Atom::TEMPLATE) { // a plugin cannot read the templates' bonds
            if (atom.molindex[i] >= 0) return true;
            continue;
        }
        for (int bonds = 1, k = 0; bonds <= 3; ++bonds)
            for (; k < atom.nspecial[i][bonds - 1]; ++k) {
                const int partner = atom.map(atom.special[i][k]);
                if (!lmp.neighbor->special_flag[bonds] && partner >= 0 && types[partner] >= 0)
                    return true;
            }
    }
    return false;
}

// A weight that is not quite 0 keeps the pair in the list, and leaves other styles as they were.
std::string special_bonds_line(const Force &force) {
    if (!utils::strmatch(force.pair_style, "^hybrid")) return "special_bonds lj/coul 1 1 1";
    std::string lj = "special_bonds lj", coul = " coul";
    for (int k = 1; k <= 3; ++k) {
        const bool dropped = force.special_lj[k] == 0 && force.special_coul[k] == 0;
        lj += fmt::format(" {}", dropped ? 1e-100 : force.special_lj[k]);
        coul += fmt::format(" {}", force.special_coul[k]);
    }
    return lj + coul + (force.special_angle ? " angle yes" : "") +
           (force.special_dihedral ? " dihedral yes" : "");
}

// The arguments of a neigh_modify that applies to the model's atoms on this rank, or "". The
// exclusions that Monte Carlo fixes add never do, since their groups hold only absent atoms.
std::string applying_exclusion(const LAMMPS &lmp, const ModelTypes &types) {
    const Atom &atom = *lmp.atom;
    const Neighbor &lists = *lmp.neighbor;
    int groups_of_any = 0, groups_of_all = ~0;
    std::vector<bool> occurs(lists.nex_type ? atom.ntypes + 1 : 0);
    for (int i = 0; i < atom.nlocal + atom.nghost; ++i) {
        if (types[i] < 0) continue;
        groups_of_any |= atom.mask[i];
        groups_of_all &= atom.mask[i];
        if (lists.nex_type) occurs[atom.type[i]] = true;
    }
    char **names = lmp.group->names;
    for (int k = 0; k < lists.nex_type; ++k)
        if (occurs[lists.ex1_type[k]] && occurs[lists.ex2_type[k]])
            return fmt::format("exclude type {} {}", lists.ex1_type[k], lists.ex2_type[k]);
    for (int k = 0; k < lists.nex_group; ++k)
        if (groups_of_any & lists.ex1_bit[k] && groups_of_any & lists.ex2_bit[k])
            return fmt::format("exclude group {} {}", names[lists.ex1_group[k]],
                               names[lists.ex2_group[k]]);
    for (int k = 0; k < lists.nex_mol; ++k)
        if (groups_of_any & lists.ex_mol_bit[k])
            return fmt::format("exclude molecule/{} {}", lists.ex_mol_intra[k] ? "intra" : "inter",
                               names[lists.ex_mol_group[k]]);
    if (lists.includegroup && !(groups_of_all & lmp.group->bitmask[lists.includegroup]))
        return fmt::format("include {}", names[lists.includegroup]);
    return "";
}

} // namespace

bool may_hide_neighbors(const LAMMPS &lmp) {
    return lmp.neighbor->exclude || lmp.neighbor->includegroup || drops_bonded_pairs(lmp);
}

void refuse_hidden_neighbors(const Style &style, const std::vector<int32_t> &types) {
    const LAMMPS &lmp = *style.lmp;
    const bool excludes = lmp.neighbor->exclude || lmp.neighbor->includegroup;
    if (!may_hide_neighbors(lmp)) return;

    const ModelTypes model_types(*lmp.atom, types);
    const std::string exclusion = excludes ? applying_exclusion(lmp, model_types) : "";
    const char *otherwise = "If you do mean to hide them, add allow_exclusions to pair_style";
    std::string problem;
    if (drops_bonded_pairs(lmp) && hides_bonded_atom(lmp, model_types))
        problem = fmt::format("special_bonds hides bonded neighbours from the model, which makes "
                              "its forces wrong. Add the line\n\n    {}\n\n{}",
                              special_bonds_line(*lmp.force), otherwise);
    else if (!exclusion.empty())
        problem = fmt::format("\"neigh_modify {}\" hides neighbours from the model, which makes "
                              "its forces wrong on the atoms around them too. Remove it. {}",
                              exclusion, otherwise);
    style.refuse_if_any(problem);
}

} // namespace envmat_lammps
