#include "type_map.h"

#include "hybrid.h"
#include "masses.h"

#include <lammps/atom.h>
#include <lammps/force.h>

#include <algorithm>
#include <set>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

bool has_other_style(int type, Pair &pair, const LAMMPS &lmp) {
    for (const Pair *other : styles_beside(pair, *lmp.force))
        for (int partner = 1; other->allocated && partner <= lmp.atom->ntypes; ++partner)
            if (other->setflag[std::min(type, partner)][std::max(type, partner)]) return true;
    return false;
}

} // namespace

TypeMap::TypeMap(const Style &style, const Models &models, const Words &elements)
    : style(style), own(models.type_names()), given(elements), own_count(models.count_types()) {
    if (own.empty() && !given.empty())
        style.refuse("the model does not name its types. Leave the names out, or "
                     "convert the model again with --type-map");
    // As in DeePMD-kit, names beyond the atom types only have to exist.
    for (const std::string &element : given)
        if (element != "NULL" && !std::count(own.begin(), own.end(), element))
            style.refuse(element + " is named, but the model has " + joined(own));

    Words labels = own;
    while (labels.size() < own_count)
        labels.push_back("the model's type " + std::to_string(labels.size() + 1));
    Words chosen = given.empty() ? labels : given;
    chosen.resize(style.lmp->atom->ntypes, "NULL");
    for (size_t type = 0; type < own_count; ++type) {
        if (!std::count(chosen.begin(), chosen.end(), labels[type])) continue;
        used.push_back(static_cast<int32_t>(type));
        names.push_back(labels[type]);
    }
    if (used.empty()) style.refuse("every atom type is NULL");

    Words printed;
    of_atoms = {-1};
    for (const std::string &element : chosen) {
        const auto found = std::find(names.begin(), names.end(), element);
        printed.push_back(std::to_string(of_atoms.size()) + " = " + element);
        of_atoms.push_back(found == names.end() ? -1 : static_cast<int32_t>(found - names.begin()));
    }
    style.log("atom types " + joined(printed));
}

Words TypeMap::names_by_mass() const {
    Words found;
    for (int type = 1; type <= std::min(style.lmp->atom->ntypes, static_cast<int>(own_count));
         ++type)
        found.push_back(element_by_mass(*style.lmp, type, own));
    return found;
}

// One mass for all types, as static calculations often have, says nothing about the order.
Words TypeMap::other_order() const {
    const Words by_mass = names_by_mass();
    const std::set<std::string> distinct(by_mass.begin(), by_mass.end());
    const bool clear = given.empty() && distinct.size() == by_mass.size() && !distinct.count("");
    return clear && !std::equal(by_mass.begin(), by_mass.end(), own.begin()) ? by_mass : Words();
}

std::vector<int> TypeMap::check_unnamed(Pair &pair) const {
    const int ntypes = style.lmp->atom->ntypes;
    const int named = static_cast<int>(given.empty() ? own_count : given.size());
    std::vector<int> forgotten;
    for (int type = named + 1; type <= ntypes; ++type)
        if (!has_other_style(type, pair, *style.lmp)) forgotten.push_back(type);
    if (!given.empty()) return forgotten;

    const Words by_mass = names_by_mass();
    if (!own.empty() && std::equal(by_mass.begin(), by_mass.end(), own.begin())) return forgotten;

    if (ntypes < named || !forgotten.empty())
        style.refuse(fmt::format("pair_coeff names no elements, but there are {} atom types and "
                                 "the model has {}. {}",
                                 ntypes, own_count, advice(pair)));
    if (!other_order().empty())
        style.refuse(fmt::format("pair_coeff names no elements, so the atom types would be {}, but "
                                 "their masses are those of {}. {}",
                                 joined(own), joined(by_mass), advice(pair)));
    return forgotten;
}

void TypeMap::refuse_atoms_of(const std::vector<int> &types, Pair &pair) const {
    if (types.empty()) return;
    const int *first = style.lmp->atom->type, *end = first + style.lmp->atom->nlocal;
    const int *found = std::find_first_of(first, end, types.begin(), types.end());
    style.refuse_if_any(found == end ? ""
                                     : fmt::format("there are atoms of type {}, for which "
                                                   "pair_coeff names no element. {}",
                                                   *found, advice(pair)));
}

std::string TypeMap::advice(Pair &pair) const {
    Words line = given;
    for (int type = static_cast<int>(line.size()) + 1; type <= style.lmp->atom->ntypes; ++type) {
        const std::string element = element_by_mass(*style.lmp, type, own);
        line.push_back(element.empty() ? fmt::format("<element of type {}>", type) : element);
    }
    const std::string start = own.empty() ? "Convert the model again with --type-map. Then name"
                                          : "Of its elements " + joined(own) + ", name";
    Force &force = *style.lmp->force;
    const std::string keyword = force.pair == &pair ? "" : force.pair_match_ptr(&pair);
    return fmt::format("{} one for each atom type, or NULL to leave a type out:\n\n"
                       "    pair_coeff * * {}{}\n\n",
                       start, keyword.empty() ? "" : keyword + " ", joined(line, " "));
}

} // namespace envmat_lammps
