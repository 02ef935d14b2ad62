// Draws the arrays of a model with random weights.
#pragma once

#include "model_arrays.h"

#include <cmath>

struct ArrayDrawer {
    Random random;
    NamedArrays arrays;

    void matrix(const std::string &name, int64_t rows, int64_t columns, double gain = 1) {
        const double bound = gain * std::sqrt(3.0 / static_cast<double>(rows));
        arrays[name] = reals(random.values(rows * columns, -bound, bound), {rows, columns});
    }
    void vector(const std::string &name, int64_t count, double low, double high) {
        arrays[name] = reals(random.values(count, low, high), {count});
    }
    void table(const std::string &name, int64_t rows, int64_t columns) {
        arrays[name] = reals(random.values(rows * columns, -0.5, 0.5), {rows, columns});
    }
    void affine(const std::string &name, int64_t inputs, int64_t outputs, double gain = 1) {
        matrix(name + ".weight", inputs, outputs, gain);
        vector(name + ".bias", outputs, -1, 1);
    }
    // One network for all types. `hidden` lacks the last layer.
    void fitting(int64_t ndescriptor, const std::vector<int64_t> &hidden, int64_t nfparam,
                 int64_t naparam) {
        for (auto [name, count] :
             {std::pair{std::string("fparam"), nfparam}, {"aparam", naparam}}) {
            if (count) vector(name + ".mean", count, -1, 1);
            if (count) vector(name + ".scale", count, 0.5, 2);
        }
        int64_t inputs = ndescriptor + nfparam + naparam;
        for (size_t k = 0; k <= hidden.size(); ++k) {
            const std::string layer = "fitting.0." + std::to_string(k);
            const int64_t outputs = k < hidden.size() ? hidden[k] : 1;
            affine(layer, inputs, outputs, 1.5);
            if (k < hidden.size()) arrays[layer + ".activation"] = text("silu");
            if (outputs == inputs || outputs == 2 * inputs)
                arrays[layer + ".skip"] = integers({1}, {});
            inputs = outputs;
        }
    }
};
