// A model's named arrays in a form that a test can alter, and the plainest way to run a model.
#pragma once

#include "suite.h"

struct NamedArray {
    int32_t dtype;
    std::vector<int64_t> shape;
    std::string bytes;
};
using NamedArrays = std::map<std::string, NamedArray>;

template <typename Item>
NamedArray array_of(int32_t dtype, const std::vector<Item> &items, std::vector<int64_t> shape) {
    const auto *first = reinterpret_cast<const char *>(items.data());
    return {dtype, std::move(shape), {first, first + items.size() * sizeof(Item)}};
}
NamedArray reals(const Values &values, std::vector<int64_t> shape);
NamedArray filled(double value, const std::vector<int64_t> &shape);
NamedArray integers(const std::vector<int64_t> &values, std::vector<int64_t> shape);
NamedArray text(const std::string &words);

// The result of a call that makes a model.
struct MadeModel : Result {
    std::shared_ptr<envmat_model> model;
};

std::vector<envmat_model_array> views_of(const NamedArrays &arrays);
MadeModel create_model(const std::vector<envmat_model_array> &arrays);
MadeModel create_model(const NamedArrays &arrays);
MadeModel load_model(const std::string &path);
NamedArrays arrays_of(const envmat_model *model);

// The path of a file in tests/models. The first has three types, and every name and activation.
std::string stored_model(const std::string &name = "version1.envmat");

// One type, no switch until 3, rcut 4, and em = R. Its one slot has an embedding of one linear
// layer of ones, and the energy is the sum of D.
NamedArrays bare_model(int64_t channels = 1);

// Gives atom_energy, force and descriptor of a frame without a cell, or the potential's failure.
Result run_model(const envmat_model *model, int32_t backend, int32_t mode, const Input &input);
