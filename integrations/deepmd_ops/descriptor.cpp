#include "operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace adapter {
namespace {

constexpr int MOST_SLOTS = 65535;

template <typename T>
const T *by_centre(Context &c, Scratch which, const T *by_row, const std::vector<int> &centres,
                   size_t ncentres) {
    const std::vector<T> values = c.fetch(by_row, centres.size());
    std::vector<T> moved(ncentres);
    for (size_t row = 0; row < centres.size(); ++row)
        moved[centres[row]] = values[row];
    return c.place(which, moved);
}

// DeePMD-kit indexes numneigh and firstneigh by the place in ilist, and counts ilist within a
// frame. envmat does as LAMMPS: it indexes them by centre, and counts through the batch.
envmat_candidates candidates_of(Context &c, const deepmd::InputNlist &list, Sizes sizes) {
    if (list.inum < 0 || static_cast<size_t>(list.inum) > sizes.centres())
        refuse("inum is negative, or more than nframes * nloc");
    std::vector<int> centres = c.fetch(list.ilist, list.inum);
    bool in_order = true;
    for (int row = 0; row < list.inum; ++row) {
        if (centres[row] < 0 || centres[row] >= sizes.nloc)
            refuse("ilist holds an index that is not a local atom's");
        centres[row] += row - row % sizes.nloc;
        in_order &= centres[row] == row;
    }
    envmat_candidates candidates{};
    candidates.struct_size = sizeof candidates;
    candidates.inum = list.inum;
    candidates.ilist = sizes.nframes == 1 ? list.ilist : c.place(ILIST, centres);
    candidates.numneigh = list.numneigh;
    candidates.firstneigh = list.firstneigh;
    if (!in_order) {
        candidates.numneigh = by_centre(c, NUMNEIGH, list.numneigh, centres, sizes.centres());
        candidates.firstneigh = by_centre(c, FIRSTNEIGH, list.firstneigh, centres, sizes.centres());
    }
    return candidates;
}

// The types that pick davg and dstd. Callers give none for the last frame's ghosts, so ghosts get
// 0.
std::vector<int> norm_types(Context &c, const EnvMatArguments &a) {
    const Sizes &s = a.sizes;
    const std::vector<int> own = c.fetch(a.type, s.atoms() - (s.nall - s.nloc));
    std::vector<int> types = c.fetch(a.section_type, s.atoms());
    for (size_t k = 0; k < types.size(); ++k) {
        const bool centre = k % s.nall < static_cast<size_t>(s.nloc);
        if (centre && (own[k] < 0) != (types[k] < 0))
            refuse("type and f_type disagree on which atoms are virtual");
        types[k] = centre ? own[k] : std::min(types[k], 0);
    }
    return types;
}

// DeePMD-kit's switch falls from rcut_smth over a width that it rounds to float, so in float64 it
// may end a little off rcut. Without a width it is a step at rcut_smth, as the narrowest one is.
void set_switch(Settings &settings, float rcut, float rcut_smth) {
    const bool single = settings.kind.precision == ENVMAT_FLOAT32;
    const float width = rcut - rcut_smth;
    if (width <= 0 && rcut > 0) {
        settings.rcut = rcut_smth;
        settings.rcut_smth =
            single ? std::nextafter(rcut_smth, 0.F) : std::nextafter(settings.rcut, 0.);
        return;
    }
    settings.rcut = single || !(width > 0) ? rcut : static_cast<double>(rcut_smth) + width;
    settings.rcut_smth = rcut_smth;
}

enum Pass { NLIST = 1, VALUES = 2, BOTH = NLIST | VALUES };

void run(Context &c, const Settings &settings, const EnvMatArguments &a, const int *types,
         Pass pass) {
    const size_t nnei = a.sections.back(), slots = a.sizes.centres() * nnei;
    const size_t ncol = settings.kind.ncol;
    envmat_batch batch = a.sizes.batch();
    batch.coord = c.reals(a.coord, 3 * a.sizes.atoms());
    batch.atype = c.ints(types, a.sizes.atoms());
    envmat_outputs outputs{};
    outputs.struct_size = sizeof outputs;
    envmat_candidates candidates{};
    if (pass & NLIST) {
        candidates = candidates_of(c, a.list, a.sizes);
        batch.candidates = &candidates;
    }
    (pass & NLIST ? outputs.nlist : batch.nlist) = c.ints(a.nlist, slots);
    if (pass & VALUES) {
        batch.davg = c.reals(a.davg, settings.ntypes * nnei * ncol);
        batch.dstd = c.reals(a.dstd, settings.ntypes * nnei * ncol);
        outputs.em = c.reals(a.em, slots * ncol);
        outputs.em_deriv = c.reals(a.em_deriv, slots * ncol * 3);
        outputs.rij = c.reals(a.rij, slots * 3);
    }
    c.check(c.finish(envmat_compute(c.workspace, &batch, &outputs, &c.error)));
}

} // namespace

void env_mat(Kind kind, const EnvMatArguments &a) {
    if (a.sections.size() < 2 || a.sections[0] != 0) refuse("sec must start at 0 and have an end");
    if (a.sizes.nframes < 0 || a.sizes.nloc < 0 || a.sizes.nall < a.sizes.nloc)
        refuse("nframes or nloc is negative, or nall is less than nloc");
    if (!a.sizes.centres()) return;
    Settings by_section{kind, a.sections};
    std::adjacent_difference(a.sections.begin(), a.sections.end(), by_section.sel.begin());
    by_section.sel.erase(by_section.sel.begin());
    by_section.ntypes = static_cast<int>(by_section.sel.size());
    by_section.selection = ENVMAT_SELECT_BY_TYPE;
    Settings values = by_section;
    set_switch(values, a.rcut, a.rcut_smth);
    by_section.rcut = a.rcut;

    // One pass is enough unless neighbours are chosen by other types, or at another distance, than
    // those that give their values.
    const bool other_types = a.section_type && a.section_type != a.type;
    const bool one_pass = values.rcut == a.rcut && (!other_types || values.ntypes == 1);
    if (!one_pass)
        run(Context::get(by_section), by_section, a, other_types ? a.section_type : a.type, NLIST);
    std::vector<int> types;
    if (other_types) {
        types = norm_types(Context::get(by_section), a);
        values.sel = {a.sections.back()};
        values.selection = ENVMAT_SELECT_MIXED;
        values.ntypes = std::max(*std::max_element(types.begin(), types.end()), 0) + 1;
    }
    Context &c = Context::get(values);
    run(c, values, a, other_types ? c.place(TYPES, types) : a.type, one_pass ? BOTH : VALUES);
}

int build_nlist(int precision, deepmd::InputNlist &list, int *longest, const void *coord,
                const int *type, Sizes sizes, int capacity, float rcut) {
    const int nnei = std::clamp(capacity, 0, MOST_SLOTS);
    Settings settings{{HOST, precision, 1}, {nnei}};
    settings.rcut = rcut;
    settings.protection = 1; // atoms may coincide here
    Context &c = Context::get(settings);
    auto *types = static_cast<int *>(c.scratch(TYPES, sizes.atoms() * sizeof(int)));
    auto *slots = static_cast<int *>(c.scratch(SLOTS, sizes.centres() * nnei * sizeof(int)));
    for (size_t k = 0; k < sizes.atoms(); ++k)
        types[k] = type ? std::min(type[k], 0) : 0;

    envmat_batch batch = sizes.batch();
    batch.coord = c.reals(coord, 3 * sizes.atoms());
    batch.atype = c.ints(types, sizes.atoms());
    envmat_outputs outputs{};
    outputs.struct_size = sizeof outputs;
    outputs.nlist = c.ints(slots, sizes.centres() * nnei);
    envmat_report report{};
    report.struct_size = sizeof report;
    c.check(c.finish(envmat_compute(c.workspace, &batch, &outputs, &c.error), &report));

    list.inum = static_cast<int>(sizes.centres());
    *longest = static_cast<int>(report.max_neighbors);
    if (*longest > MOST_SLOTS) refuse("an atom has more than 65,535 neighbours");
    if (*longest > capacity) return 1;
    for (int row = 0; row < list.inum; ++row, slots += nnei) {
        int *end = std::partition_point(slots, slots + nnei, [](int j) { return j >= 0; });
        list.ilist[row] = row % sizes.nloc;
        list.numneigh[row] = static_cast<int>(end - slots);
        std::copy(slots, end, list.firstneigh[row]);
    }
    return 0;
}

} // namespace adapter
