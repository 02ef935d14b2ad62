#include "settings.h"

#include "common/devices.h"

#include <lammps/atom.h>
#include <lammps/comm.h>

#include <algorithm>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

void read_types(const Keywords &keywords, int lammps_types, Settings &s) {
    for (const std::string &word : keywords.all("sel"))
        s.sel.push_back(keywords.whole("sel", word, 0));
    s.types = {-1};
    for (int type = 0; type < lammps_types && !keywords.has("map"); ++type)
        s.types.push_back(type);
    for (const std::string &word : keywords.has("map") ? keywords.all("map") : Words{})
        s.types.push_back(word == "NULL" ? -1 : keywords.type("map", word) - 1);
    if (s.types.size() != lammps_types + size_t{1})
        keywords.refuse("map needs an entry for each of the " + std::to_string(lammps_types) +
                        " atom types");
    const int used = *std::max_element(s.types.begin(), s.types.end()) + 1;
    const bool mixed = s.params.selection == ENVMAT_SELECT_MIXED;
    s.params.ntypes = mixed ? std::max(used, 1) : static_cast<int>(s.sel.size());
    if (mixed && s.sel.size() > 1) keywords.refuse("with mixed selection, sel takes one value");
    if (used > s.params.ntypes)
        keywords.refuse("sel needs an entry for each of the " + std::to_string(used) +
                        " types; or give a map, or selection mixed");
    if (*std::max_element(s.sel.begin(), s.sel.end()) == 0) keywords.refuse("sel has no slots");
}

std::vector<double> read_norm(const Keywords &keywords, const std::string &name,
                              const envmat_params &params) {
    std::vector<double> values = keywords.reals(name);
    const size_t count = params.ntypes * (params.radial_only ? 1 : 4);
    if (!values.empty() && values.size() != count)
        keywords.refuse(name + " takes " + std::to_string(count) +
                        " numbers: one for each column of each type");
    return values;
}

} // namespace

Settings::Settings(LAMMPS *lmp, const char *name, int count, char **arguments) : style(lmp, name) {
    const Keywords keywords(style, Words(arguments, arguments + count),
                            {"rcut", "rcut_smth", "sel", "map", "selection", "switch", "strict",
                             "protection", "radial_only", "davg", "dstd", "device"},
                            "map");
    if (!lmp->atom->ntypes) keywords.refuse("define the box first");
    params.struct_size = sizeof params;
    params.rcut = keywords.real("rcut", keywords.one("rcut"));
    params.rcut_smth = keywords.real("rcut_smth", keywords.one("rcut_smth"));
    if (keywords.has("protection"))
        params.protection = keywords.real("protection", keywords.one("protection"));
    params.selection = keywords.choice("selection", {"by_type", "pooled", "mixed"});
    params.switch_function = keywords.choice("switch", {"quintic", "exponential"});
    params.radial_only = keywords.flag("radial_only");
    params.strict = keywords.flag("strict");
    params.threads = lmp->comm->nthreads;
    read_types(keywords, lmp->atom->ntypes, *this);
    davg = read_norm(keywords, "davg", params);
    dstd = read_norm(keywords, "dstd", params);
    const Device device = keywords.has("device") ? listed_device(keywords) : Device{};
    params.backend = device.backend;
    params.device = device.number;
}

} // namespace envmat_lammps
