#include "pair_options.h"

#include <host.h>
#include <lammps/comm.h>

#include <algorithm>

namespace envmat_lammps {
namespace {

std::optional<double> read_level(const Keywords &keywords, const std::string &keyword) {
    if (!keywords.has(keyword)) return std::nullopt;
    const double level = keywords.real(keyword, keywords.one(keyword));
    if (level < 0) keywords.refuse(keyword + " must not be negative");
    return level;
}

DeviationOptions read_deviation(const Keywords &keywords) {
    DeviationOptions options;
    if (keywords.has("out_freq"))
        options.every = keywords.whole("out_freq", keywords.one("out_freq"), 0);
    if (keywords.has("out_file")) options.file = keywords.one("out_file");
    options.atomic = keywords.bare("atomic");
    options.relative = read_level(keywords, "relative");
    options.relative_virial = read_level(keywords, "relative_v");
    return options;
}

ParameterSource read_source(const Keywords &keywords, const std::string &name) {
    const std::string compute = name + "_from_compute", fix = name + "_from_fix";
    Words given;
    for (const std::string &keyword : {name, compute, fix})
        if (keywords.has(keyword)) given.push_back(keyword);
    if (given.size() > 1) keywords.refuse("give only one of " + joined(given));

    ParameterSource source;
    source.values = keywords.reals(name);
    if (keywords.has(compute)) source.compute = keywords.one(compute);
    if (keywords.has(fix)) {
        const Words &words = keywords.all(fix);
        if (words.size() > 2) keywords.refuse(fix + " takes a fix's ID and at most one index");
        source.fix = words[0];
        if (words.size() > 1) source.fix_index = keywords.whole(fix, words[1], 1);
    }
    return source;
}

// A launcher may pass the environment only to the first rank's node.
int32_t default_mode(const Style &style) {
    int32_t mode = 0;
    host_message problem{};
    if (style.lmp->comm->me == 0) host_default_mode(&mode, &problem);
    style.refuse_if_any(problem.text);
    MPI_Bcast(&mode, 1, MPI_INT32_T, 0, style.lmp->world);
    return mode;
}

} // namespace

PairOptions::PairOptions(const Style &style, const Words &arguments, std::optional<Device> fixed) {
    for (const char *foreign : {"virtual_len", "spin_norm"})
        if (std::count(arguments.begin(), arguments.end(), foreign))
            style.refuse(std::string("the keyword ") + foreign +
                         " of pair_style deepmd is not supported");
    const Words known = LAMMPS_NS::utils::split_words(
        "out_freq out_file atomic relative relative_v fparam aparam fparam_from_compute "
        "fparam_from_fix aparam_from_compute ttm charge_spin precision device strict "
        "allow_exclusions");
    const auto first_keyword =
        std::find_first_of(arguments.begin(), arguments.end(), known.begin(), known.end());
    files.assign(arguments.begin(), first_keyword);
    if (files.empty()) style.refuse("name a model file first, such as graph.pb");

    const Keywords keywords(style, Words(first_keyword, arguments.end()), known);
    mode = keywords.has("precision") ? keywords.choice("precision", {"float64", "mixed"})
                                     : default_mode(style);
    if (keywords.has("ttm")) ttm = keywords.one("ttm");
    strict = keywords.flag("strict");
    allow_exclusions = keywords.flag("allow_exclusions");
    deviation = read_deviation(keywords);
    fparam = read_source(keywords, "fparam");
    aparam = read_source(keywords, "aparam");
    charge_spin = keywords.reals("charge_spin");
    if (keywords.has("charge_spin") && charge_spin.size() != 2)
        keywords.refuse("charge_spin takes two values, the total charge and the spin multiplicity");
    if (fixed && keywords.has("device"))
        keywords.refuse("Kokkos chooses the GPU, with the switch -k; leave out the keyword device");
    device = fixed                    ? *fixed
             : keywords.has("device") ? listed_device(keywords)
                                      : any_gpu_or_cpu(style);
}

void PairOptions::assign_ttm(const Style &style, const Models &models) {
    if (ttm.empty()) return;
    const bool of_atoms = host_find_array(models.members[0], "aparam.mean");
    ParameterSource &source = of_atoms ? aparam : fparam;
    if (source.given())
        style.refuse(std::string("ttm gives this model its ") + (of_atoms ? "aparam" : "fparam") +
                     ", so no other keyword may");
    source.ttm = ttm;
}

} // namespace envmat_lammps
