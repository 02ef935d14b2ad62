// Small models with random weights, large enough that each term shows in energy and forces.
#pragma once

#include "model_arrays.h"

#include <set>

struct Recipe {
    Model search{4.5, 1, {30, 34}}; // it cuts no row of the usual frames
    std::vector<int64_t> embedding = {4, 8, 16}, fitting = {24, 24}; // without the last layer
    int64_t axis = 4, nfparam = 0, naparam = 0;
    std::string embedding_activation = "tanh", fitting_activation = "tanh";
    bool one_side = false, timesteps = false, defaults = false;
    bool skips = true, first_fitting_skip = false; // wherever the widths allow one
    bool isotropic = false; // davg is 0 and dstd one number; others would single out a direction
    double sharpness = 1;   // scales the embeddings' first layer
    double bias = -30000.1; // times type + 1; float32 would lose a millielectronvolt
    Values pair_rule;       // [ntypes][ntypes], or empty
    std::set<int64_t> without_embedding; // centre type * ntypes + section
    std::set<int64_t> without_fitting;
};

class RandomModel;

// What envmat_potential_params has beyond the model and the target.
struct Settings {
    int64_t chunk_atoms = 0;
    int32_t threads = 3;
    bool strict = false;
    std::vector<int32_t> types;
    std::vector<const RandomModel *> others;
    Values charge_spin;
    double skin = 0;
};

struct Layer {
    Values weight, bias, timestep;
    std::string activation;
    bool skip;
};
using Network = std::vector<Layer>;

class RandomModel {
  public:
    explicit RandomModel(Recipe recipe = {});
    // Any other model. It has no recipe, and no definition here.
    explicit RandomModel(const NamedArrays &arrays);

    // A float32 target stands for the mixed mode. Tables take time, so the model keeps its plans.
    SharedPlan plan(const Target &target, const Settings &settings = {}) const;
    // Without the settings' types, others and charge_spin.
    envmat_potential_params params(const Target &target, const Settings &settings = {}) const;

    // atom_energy and descriptor by the definition, from the em of envmat_compute.
    Arrays by_definition(const Input &input) const;
    bool has_definition() const { return !fittings_.empty(); }

    size_t fingerprint() const { return fingerprint_; } // a hash of all its arrays
    double bias_of(double type) const { return type < 0 ? 0 : recipe.bias * (type + 1); }
    int64_t ndescriptor() const { return recipe.embedding.back() * recipe.axis; }

    const Recipe recipe;

  private:
    void draw();
    NamedArrays named_arrays() const;
    void create(const NamedArrays &arrays);
    Values descriptor_of(int64_t type, const double *em, const double *nlist) const;

    Arrays reals_, integers_; // by their names in a model
    std::vector<Network> embeddings_, fittings_;
    std::shared_ptr<envmat_model> model_;
    size_t fingerprint_ = 0;
    mutable std::map<std::vector<int64_t>, SharedPlan> plans_;
};
