#include "random_parts.h"

#include <cmath>

namespace {

constexpr int64_t AXIS = 3, NEIGHBOR_INPUTS = 3, CENTRE_INPUTS = 2;

class Drawing {
  public:
    Drawing(uint64_t seed, int64_t ntypes) : random_(seed), ntypes_(ntypes) {}

    // Returns the part's width.
    int64_t part(const std::string &at, const Part &p) {
        arrays[at + "kind"] = text(p.kind);
        if (p.kind == "constant") {
            draw(at + "values", {ntypes_, p.channels}, 1);
            return p.channels;
        }
        arrays[at + "rcut"] = filled(p.rcut, {});
        arrays[at + "rcut_smth"] = filled(1, {});
        arrays[at + "sel"] = integers(p.sel, {ntypes_});
        arrays[at + "selection"] = text(p.selection);
        statistics(at, p);
        embeddings(at, p);
        if (p.layers) attention(at + "attention.", p);
        for (const auto &[name, array] : p.more)
            arrays[at + name] = array;
        if (p.kind != "se_e2_a") return p.channels;
        arrays[at + "axis_neuron"] = integers({AXIS}, {});
        return p.channels * AXIS;
    }

    void fitting(int64_t inputs) {
        std::vector<int64_t> numbers(ntypes_);
        std::iota(numbers.begin(), numbers.end(), 0);
        arrays["fitting.network"] = integers(numbers, {ntypes_});
        for (int64_t type : numbers) {
            const std::string at = "fitting." + std::to_string(type);
            layer(at + ".0.", inputs, 20, 4);
            layer(at + ".1.", 20, 20, 1.5);
            draw(at + ".2.weight", {20, 1}, 1);
        }
    }

    NamedArrays arrays;

  private:
    void draw(const std::string &name, const std::vector<int64_t> &shape, double bound) {
        int64_t count =
            std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
        arrays[name] = reals(random_.values(count, -bound, bound), shape);
    }

    void layer(const std::string &at, int64_t inputs, int64_t outputs, double gain) {
        draw(at + "weight", {inputs, outputs}, gain / std::sqrt(inputs));
        draw(at + "bias", {outputs}, 0.5);
        arrays[at + "activation"] = text("tanh");
        if (outputs == 2 * inputs && inputs < 10) arrays[at + "skip"] = integers({1}, {});
    }

    void attention(const std::string &at, const Part &p) {
        arrays[at + "scale"] = filled(1.5, {});
        arrays[at + "floor"] = filled(1e-6, {});
        for (int64_t k = 0; k < p.layers; ++k) {
            const std::string own = at + std::to_string(k) + ".";
            draw(own + "weight", {p.channels, 3 * p.width}, 2 / std::sqrt(p.channels));
            draw(own + "bias", {3 * p.width}, 0.3);
            draw(own + "output", {p.width, p.channels}, 3);
            draw(own + "output_bias", {p.channels}, 0.3);
            arrays[own + "norm_scale"] = reals(random_.values(p.channels, 0.4, 1), {p.channels});
            draw(own + "norm_shift", {p.channels}, 0.3);
            arrays[own + "epsilon"] = filled(1e-3, {});
        }
    }

    void statistics(const std::string &at, const Part &p) {
        const int64_t ncol = p.kind == "se_e2_r" ? 1 : 4;
        Values davg, dstd;
        for (int64_t k = 0; k < ntypes_ * ncol; ++k) {
            davg.push_back(k % ncol ? 0 : random_.between(0.03, 0.06));
            dstd.push_back(random_.between(0.1, 0.15) * (k % ncol ? 0.5 : 1));
        }
        arrays[at + "davg"] = reals(davg, {ntypes_, ncol});
        arrays[at + "dstd"] = reals(dstd, {ntypes_, ncol});
    }

    // Pieces of sines, which join as smoothly as those that `dp compress` writes.
    void table(const std::string &at, int64_t channels) {
        const int64_t rows = 800;
        const Values rates = random_.values(channels, -0.6, 0.6), phases = random_.values(channels);
        Values breaks, terms;
        for (int64_t i = 0; i <= rows; ++i)
            breaks.push_back(0.05 * static_cast<double>(i) - 10);
        for (int64_t k = 0; k < rows * channels * 6; ++k) {
            const auto p = static_cast<double>(k % 6);
            const double rate = rates[k / 6 % channels], x = breaks[k / 6 / channels];
            terms.push_back(std::sin(rate * x + phases[k / 6 % channels] + p * M_PI / 2) *
                            std::pow(rate, p) / std::tgamma(p + 1));
        }
        arrays[at + "breaks"] = reals(breaks, {rows + 1});
        arrays[at + "table"] = reals(terms, {rows, channels, 6});
    }

    void embeddings(const std::string &at, const Part &p) {
        const bool open = p.selection == "all";
        const int64_t columns = ntypes_ + (p.unused_column || p.selection == "mixed" || open);
        const bool shared = p.type_inputs || p.gate >= 0;
        std::vector<int64_t> numbers;
        int64_t count = shared;
        for (int64_t k = 0; k < ntypes_ * columns; ++k) {
            bool below = p.kind == "se_e3" && k % columns < k / columns;
            numbers.push_back(below || (open && k % columns == ntypes_) ? -1
                              : shared                                  ? 0
                                                                        : count++);
        }
        arrays[at + "network"] = integers(numbers, {ntypes_, columns});
        for (int64_t n = 0; n < count; ++n) {
            const std::string network = at + "embedding." + std::to_string(n) + ".";
            if (p.compressed) {
                table(network, p.channels);
                continue;
            }
            layer(network + "0.", p.type_inputs ? 1 + NEIGHBOR_INPUTS + CENTRE_INPUTS : 1, 4,
                  p.kind == "se_e3" ? 0.2 : 0.8);
            layer(network + "1.", 4, p.channels, p.kind == "se_e2_r" ? 3 : 1.5);
        }
        if (p.type_inputs) {
            draw(at + "neighbor_inputs", {columns, NEIGHBOR_INPUTS}, 1);
            draw(at + "centre_inputs", {ntypes_, CENTRE_INPUTS}, 1);
        }
        if (p.gate < 0) return;
        draw(at + "gate", {ntypes_, columns, p.channels}, 0.7);
        arrays[at + "smooth_gate"] = integers({p.gate}, {});
    }

    Random random_;
    int64_t ntypes_;
};

} // namespace

Part part_of(const std::string &kind, double rcut, std::vector<int64_t> sel,
             const std::string &selection) {
    return {kind, rcut, std::move(sel), selection};
}

NamedArrays random_arrays(const std::vector<Part> &parts, uint64_t seed) {
    Drawing drawing(seed, static_cast<int64_t>(parts[0].sel.size()));
    int64_t width = 0;
    for (size_t k = 0; k < parts.size(); ++k)
        width += drawing.part("descriptor." + std::to_string(k) + ".", parts[k]);
    drawing.fitting(width);
    return drawing.arrays;
}

NamedArrays with_pair_table(NamedArrays arrays, double rcut, const std::vector<int64_t> &sel) {
    const auto ntypes = static_cast<int64_t>(sel.size());
    const int64_t rows = 14;
    const double start = 0.6, step = 0.25;
    // A multiple of the cube of the steps that are left to the table's end.
    Values coefficients;
    for (int64_t k = 0; k < ntypes * ntypes * rows; ++k) {
        const int64_t pair = k / rows;
        const auto left = static_cast<double>(rows - k % rows);
        for (double term : {left * left * left, -3 * left * left, 3 * left, -1.0})
            coefficients.push_back(1e-4 * static_cast<double>(2 + pair) * term);
    }
    arrays.merge(
        NamedArrays{{"pair_table.coefficients", reals(coefficients, {ntypes, ntypes, rows, 4})},
                    {"pair_table.start", filled(start, {})},
                    {"pair_table.step", filled(step, {})},
                    {"pair_table.alpha", filled(0.2, {})},
                    {"pair_table.inner", filled(1.5, {})},
                    {"pair_table.outer", filled(2.4, {})},
                    {"pair_table.bias", reals(Random(1).values(ntypes), {ntypes})},
                    {"pair_table.rcut", filled(rcut, {})},
                    {"pair_table.sel", integers(sel, {ntypes})},
                    {"pair_table.selection", text("by_type")}});
    return arrays;
}
