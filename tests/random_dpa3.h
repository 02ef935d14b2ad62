// Small DPA-3 models with random weights.
#pragma once

#include "array_drawer.h"

struct Dpa3 {
    int64_t node = 10, edge = 6, angle = 4, layers = 2, messages = 1;
    int64_t edges = 24, arms = 7, nfparam = 0, naparam = 0;
    Names flags;
    bool state = false;
    double threshold = 0.7;
    // Mixes keep the old features and add little, as after training. Otherwise a deep model is
    // chaotic.
    bool residual = false;

    void draw_mix(ArrayDrawer &d, const std::string &name, int64_t rows, int64_t width) const {
        Values mix = d.random.values(rows * width, -0.5, 0.5);
        for (int64_t k = 0; k < rows * width && residual; ++k)
            mix[k] = k < width ? 1 : mix[k] / 8;
        d.arrays[name] = reals(mix, {rows, width});
    }

    void draw_layer(ArrayDrawer &d, const std::string &name) const {
        d.affine(name + "node_self", node, node);
        d.affine(name + "node_moments", AXIS * (node + edge), node);
        for (int64_t k = 0; k < messages; ++k)
            d.affine(name + "message." + std::to_string(k), 2 * node + edge, node);
        d.affine(name + "edge_self", 2 * node + edge, edge);
        draw_mix(d, name + "node_mix", 3 + messages, node);
        draw_mix(d, name + "edge_mix", angle ? 3 : 2, edge);
        if (!angle) return;
        d.affine(name + "angle_message", angle + node + 2 * edge, edge);
        d.affine(name + "angle_self", angle + node + 2 * edge, angle);
        d.affine(name + "edge_angle", edge, edge);
        draw_mix(d, name + "angle_mix", 2, angle);
    }

    static void draw_choice(ArrayDrawer &d, const std::string &name, double rcut, int64_t sel) {
        d.arrays[name + ".selection"] = text("mixed");
        d.arrays[name + ".sel"] = integers({sel, 0}, {2});
        d.arrays[name + ".rcut"] = filled(rcut, {});
        d.arrays[name + ".rcut_smth"] = filled(0.8 * rcut, {});
        d.arrays[name + ".divisor"] = filled(4, {});
    }

    NamedArrays arrays(uint64_t seed = 1) const {
        ArrayDrawer d{Random(seed),
                      {{"architecture", text("dpa3")},
                       {"axis_neuron", integers({AXIS}, {})},
                       {"layer.activation", text("silut")},
                       {"layer.threshold", filled(threshold, {})},
                       {"protection", filled(0.1, {})},
                       {"dstd", filled(0.3, {2, 4})},
                       {"fitting.network", integers({0, 0}, {2})}}};
        for (const std::string &flag : flags)
            d.arrays[flag] = integers({1}, {});
        d.table("davg", 2, 4);
        d.table("type_embedding", 2, node);
        draw_choice(d, "edges", RCUT, edges);
        d.affine("edge_embedding", 1, edge);
        if (angle) draw_choice(d, "arms", 3.5, arms);
        if (angle) d.affine("angle_embedding", 1, angle);
        if (state) d.table("state.charge", 200, node);
        if (state) d.table("state.multiplicity", 100, node);
        if (state) d.arrays["charge_spin"] = reals({-1, 2}, {2});
        for (int64_t k = 0; k < layers; ++k)
            draw_layer(d, "layer." + std::to_string(k) + ".");
        d.vector("energy_bias", 2, -30000, -20000);
        d.fitting(node * (d.arrays.count("shows_type") ? 2 : 1), {2 * node, 2 * node}, nfparam,
                  naparam);
        return d.arrays;
    }

    static constexpr int64_t AXIS = 3;
    static constexpr double RCUT = 4.5;
};
