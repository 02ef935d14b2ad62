#include "models.h"

#include <lammps/atom.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

const envmat_model_array *find_array(const envmat_model *model, const std::string &name) {
    const envmat_model_array *arrays = nullptr;
    const int64_t count = envmat_model_arrays(model, &arrays);
    const auto *found =
        std::find_if(arrays, arrays + count, [&](const auto &array) { return array.name == name; });
    return found == arrays + count ? nullptr : found;
}

Words type_names(const envmat_model *model) {
    const envmat_model_array *text = find_array(model, "type_map");
    if (!text || !text->shape[0]) return {};
    return utils::split_words(std::string(static_cast<const char *>(text->data), text->shape[0]));
}

std::string as_shell_word(const std::string &path) {
    std::ostringstream quoted;
    quoted << std::quoted(path);
    return path.find_first_of(" \t'\"()&;<>|*?#") == std::string::npos ? path : quoted.str();
}

bool is_deepmd_name(const std::filesystem::path &path) {
    const Words suffixes{".pb", ".pth", ".pt", ".pt2", ".dp", ".yaml", ".yml"};
    return std::count(suffixes.begin(), suffixes.end(), path.extension().string());
}

} // namespace

Models::Models(const Style &style, const Words &files) : style(style) {
    std::string problem, commands;
    for (const std::string &file : files) {
        envmat_model *model = nullptr;
        envmat_error fault{};
        const int status = envmat_model_load(file.c_str(), &model, &fault);
        owned.emplace_back(model, envmat_model_destroy);
        members.push_back(model);
        std::filesystem::path path = file;
        if (status == ENVMAT_ERROR_MODEL && is_deepmd_name(path)) {
            commands += "    envmat convert " + as_shell_word(file) + " -o " +
                        as_shell_word(path.replace_extension(".envmat")) + "\n";
        } else if (status != ENVMAT_OK && problem.empty()) {
            problem = fault.message;
            if (!path.has_extension() && &file != files.data())
                problem += ". If " + file + " is meant as a keyword, check its spelling";
        }
    }
    if (problem.empty() && !commands.empty())
        problem = "DeePMD-kit's files must be converted first. Run\n\n" + commands +
                  "\nand give pair_style the result";
    style.refuse_if_any(problem);
}

TypeMap Models::map_types(Words elements) const {
    const size_t count = style.lmp->atom->ntypes;
    const size_t own_count = find_array(members[0], "fitting.network")->shape[0];
    Words own = type_names(members[0]);
    if (own.empty() && !elements.empty())
        style.refuse("the model does not name its types. Leave the names out of pair_coeff, or "
                     "convert the model again with --type-map");
    while (own.size() < own_count)
        own.push_back("the model's type " + std::to_string(own.size() + 1));

    if (elements.empty()) {
        elements = own;
        elements.resize(count, "NULL");
        if (count != own_count)
            style.warn(fmt::format(
                "pair_coeff names no elements, but there are {} atom types and the model has {}. "
                "They are matched in order{}; name an element or NULL for each atom type",
                count, own_count, count > own_count ? ", and the rest are ignored" : ""));
    } else if (elements.size() < count) {
        style.warn(fmt::format("pair_coeff names {} elements for {} atom types; the rest are "
                               "ignored, as with NULL",
                               elements.size(), count));
    }

    // As in DeePMD-kit, names beyond the atom types only have to exist.
    for (const std::string &element : elements)
        if (element != "NULL" && !std::count(own.begin(), own.end(), element))
            style.refuse("pair_coeff names " + element + ", but the model has " + joined(own));
    elements.resize(count, "NULL");

    TypeMap map;
    for (size_t type = 0; type < own_count; ++type) {
        if (!std::count(elements.begin(), elements.end(), own[type])) continue;
        map.used.push_back(static_cast<int32_t>(type));
        map.names.push_back(own[type]);
    }
    if (map.used.empty()) style.refuse("pair_coeff makes every atom type NULL");
    Words printed;
    map.of_atoms = {-1};
    for (const std::string &element : elements) {
        const auto found = std::find(map.names.begin(), map.names.end(), element);
        const auto place = static_cast<int32_t>(found - map.names.begin());
        printed.push_back(std::to_string(map.of_atoms.size()) + " = " + element);
        map.of_atoms.push_back(found == map.names.end() ? -1 : place);
    }
    style.log("atom types " + joined(printed));
    return map;
}

bool Models::have_default(const std::string &parameter) const {
    return std::all_of(members.begin(), members.end(), [&](const envmat_model *model) {
        return !find_array(model, parameter + ".mean") || find_array(model, parameter + ".default");
    });
}

} // namespace envmat_lammps
