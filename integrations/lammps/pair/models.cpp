#include "models.h"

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

size_t Models::count_types() const {
    const Words names = type_names();
    return names.empty() ? find_array(members[0], "fitting.network")->shape[0] : names.size();
}

Words Models::type_names() const {
    const envmat_model_array *text = find_array(members[0], "type_map");
    if (!text || !text->shape[0]) return {};
    return utils::split_words(std::string(static_cast<const char *>(text->data), text->shape[0]));
}

bool Models::have_default(const std::string &parameter) const {
    return std::all_of(members.begin(), members.end(), [&](const envmat_model *model) {
        return !find_array(model, parameter + ".mean") || find_array(model, parameter + ".default");
    });
}

} // namespace envmat_lammps
