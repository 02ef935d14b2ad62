#include "random_dpa4c.h"

#include "array_drawer.h"

#include <cmath>

namespace {

struct Widths {
    int64_t vectors, tensors;
    int64_t descriptor[3]; // by lmax
};

const std::map<int64_t, Widths> WIDTHS = {{8, {4, 4, {70, 81, 93}}},
                                          {16, {4, 4, {86, 97, 109}}},
                                          {32, {8, 4, {144, 155, 167}}},
                                          {64, {8, 4, {208, 219, 231}}},
                                          {128, {16, 8, {522, 541, 557}}}};

struct Drawer : ArrayDrawer {
    void gated(const std::string &name, int64_t inputs, int64_t outputs, double gain) {
        matrix(name + ".hidden", inputs, 2 * HIDDEN, gain);
        matrix(name + ".output", HIDDEN, outputs);
    }
    static constexpr int64_t HIDDEN = 5;
};

} // namespace

int64_t Dpa4c::ndescriptor() const {
    return WIDTHS.at(channels).descriptor[lmax - 2];
}

NamedArrays Dpa4c::arrays(uint64_t seed) const {
    const Widths &w = WIDTHS.at(channels);
    Drawer d{{Random(seed),
              {{"architecture", text("dpa4c")},
               {"rcut", filled(rcut, {})},
               {"lmax", integers({lmax}, {})},
               {"radial.basis", text(gaussian ? "gaussian" : "bessel")},
               {"fitting.network", integers(std::vector<int64_t>(ntypes), {ntypes})}}}};
    d.table("type_embedding", ntypes, channels);
    d.vector("radial.frequencies", 6, 0.3, gaussian ? rcut : 3);
    d.gated("radial", 6, channels, gaussian ? 1.5 : 1);
    if (modes) d.matrix("radial.modes", Drawer::HIDDEN, modes, 1 / std::sqrt(modes));
    d.gated("pair", 2 * channels, channels * (2 + modes), 3);
    d.matrix("alignment.1", w.vectors, w.vectors);
    d.matrix("alignment.2", w.tensors, w.tensors);
    d.matrix("probes.1", w.vectors, w.tensors);
    d.matrix("probes.2", w.tensors, 2);
    d.vector("mean", ndescriptor(), -0.1, 0.1);
    d.vector("stddev", ndescriptor(), 0.5, 1.5);
    d.vector("energy_bias", ntypes, -30000, -20000);
    if (state) {
        d.table("state.charge", 200, channels);
        d.table("state.multiplicity", 100, channels);
        d.gated("state", 2 * channels, channels + 2 * Drawer::HIDDEN, 3);
    }
    if (zbl) d.vector("zbl.numbers", ntypes, 1, 9);
    d.fitting(ndescriptor(), fitting, nfparam, naparam);
    return d.arrays;
}
