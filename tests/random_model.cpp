#include "random_model.h"
#include "shared_tables.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace {

constexpr double THRESHOLD = 0.75; // of silut: low enough that both of its branches are taken

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

double activate(const std::string &name, double x) {
    if (name == "tanh") return std::tanh(x);
    if (name == "relu") return std::fmax(x, 0);
    if (name == "relu6") return std::clamp(x, 0.0, 6.0);
    if (name == "softplus") return std::log1p(std::exp(x));
    if (name == "sigmoid") return sigmoid(x);
    if (name == "gelu")
        return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    if (name == "linear") return x;
    if (name == "silu" || x < THRESHOLD) return x * sigmoid(x);
    double gate = sigmoid(THRESHOLD), slope = gate * (1 + THRESHOLD * (1 - gate));
    return std::tanh(slope * (x - THRESHOLD)) + THRESHOLD * gate;
}

Values run_network(const Network &network, Values x) {
    for (const Layer &layer : network) {
        Values y = layer.bias;
        for (size_t k = 0; k < y.size(); ++k) {
            for (size_t i = 0; i < x.size(); ++i)
                y[k] += x[i] * layer.weight[i * y.size() + k];
            y[k] = activate(layer.activation, y[k]);
            if (!layer.timestep.empty()) y[k] *= layer.timestep[k];
            if (layer.skip) y[k] += x[k % x.size()];
        }
        x = y;
    }
    return x;
}

Network draw_network(Random &random, const Recipe &recipe, int64_t inputs,
                     const std::vector<int64_t> &widths, const std::string &activation,
                     double first_gain) {
    Network network;
    for (int64_t outputs : widths) {
        double bound = (network.empty() ? first_gain : 1.5) / std::sqrt(inputs);
        network.push_back({random.values(inputs * outputs, -bound, bound),
                           random.values(outputs, -0.5, 0.5),
                           random.values(recipe.timesteps ? outputs : 0, 0.3, 1.2), activation,
                           recipe.skips && (outputs == inputs || outputs == 2 * inputs)});
        // One unit that reaches the upper kink.
        if (activation == "relu6") network.back().bias[0] = 5.8;
        inputs = outputs;
    }
    return network;
}

NamedArray whole_numbers(const Values &values, std::vector<int64_t> shape) {
    return integers({values.begin(), values.end()}, std::move(shape));
}

void add_layer(NamedArrays &arrays, const std::string &name, const Layer &l) {
    auto outputs = static_cast<int64_t>(l.bias.size());
    arrays[name + ".weight"] =
        reals(l.weight, {static_cast<int64_t>(l.weight.size()) / outputs, outputs});
    arrays[name + ".bias"] = reals(l.bias, {outputs});
    if (!l.timestep.empty()) arrays[name + ".timestep"] = reals(l.timestep, {outputs});
    if (l.skip) arrays[name + ".skip"] = integers({1}, {});
    arrays[name + ".activation"] = text(l.activation);
    if (l.activation == "silut") arrays[name + ".threshold"] = filled(THRESHOLD, {});
}

void add_networks(NamedArrays &arrays, const std::string &prefix, const std::vector<Network> &all) {
    for (size_t n = 0; n < all.size(); ++n)
        for (size_t l = 0; l < all[n].size(); ++l)
            add_layer(arrays, prefix + std::to_string(n) + "." + std::to_string(l), all[n][l]);
}

} // namespace

RandomModel::RandomModel(Recipe recipe) : recipe(std::move(recipe)) {
    draw();
    create(named_arrays());
}

RandomModel::RandomModel(const NamedArrays &arrays) {
    create(arrays);
}

void RandomModel::draw() {
    Random random(7);
    const Recipe &r = recipe;
    const int64_t ntypes = r.search.ntypes();
    for (int64_t n = 0; n < (r.one_side ? ntypes : ntypes * ntypes); ++n)
        embeddings_.push_back(
            draw_network(random, r, 1, r.embedding, r.embedding_activation, 0.8 * r.sharpness));
    for (int64_t pair = 0; pair < ntypes * ntypes; ++pair)
        integers_["descriptor.0.network"].push_back(static_cast<double>(
            r.without_embedding.count(pair) ? -1
                                            : pair % static_cast<int64_t>(embeddings_.size())));

    for (int64_t type = 0; type < ntypes; ++type) {
        int64_t inputs = ndescriptor() + r.nfparam + r.naparam;
        Network fitting = draw_network(random, r, inputs, r.fitting, r.fitting_activation, 3);
        if (!fitting.empty()) fitting[0].skip &= r.first_fitting_skip;
        if (!fitting.empty()) inputs = r.fitting.back();
        double bound = 4 / std::sqrt(inputs);
        fitting.push_back({random.values(inputs, -bound, bound), random.values(1), {}, "linear"});
        fittings_.push_back(fitting);
        integers_["fitting.network"].push_back(
            r.without_fitting.count(type) ? -1 : static_cast<double>(type));
        for (int a = 0; a < 4; ++a) {
            double mean = a ? random.between(-0.01, 0.01) : random.between(0.03, 0.06);
            reals_["descriptor.0.davg"].push_back(r.isotropic ? 0 : mean);
            double deviation = random.between(0.1, 0.15) * (a ? 0.5 : 1);
            reals_["descriptor.0.dstd"].push_back(r.isotropic ? 0.08 : deviation);
        }
        reals_["energy_bias"].push_back(bias_of(static_cast<double>(type)));
    }
    for (auto [name, count] : {std::pair{"fparam", r.nfparam}, {"aparam", r.naparam}}) {
        if (!count) continue;
        reals_[name + std::string(".mean")] = random.values(count);
        reals_[name + std::string(".scale")] = random.values(count, 0.5, 2);
        if (r.defaults) reals_[name + std::string(".default")] = random.values(count);
    }
}

NamedArrays RandomModel::named_arrays() const {
    const Model &search = recipe.search;
    const int64_t ntypes = search.ntypes();
    const std::string part = "descriptor.0.";
    NamedArrays arrays = {
        {part + "kind", text("se_e2_a")},
        {part + "selection", text(search.selection == ENVMAT_SELECT_POOLED ? "pooled" : "by_type")},
        {part + "rcut", filled(search.rcut, {})},
        {part + "rcut_smth", filled(search.rcut_smth, {})},
        {part + "protection", filled(search.protection, {})},
        {part + "sel", integers({search.sel.begin(), search.sel.end()}, {ntypes})},
        {part + "axis_neuron", integers({recipe.axis}, {})},
        {part + "network", whole_numbers(integers_.at(part + "network"), {ntypes, ntypes})},
        {"fitting.network", whole_numbers(integers_.at("fitting.network"), {ntypes})}};
    if (!recipe.pair_rule.empty())
        arrays[part + "pair_rule"] = whole_numbers(recipe.pair_rule, {ntypes, ntypes});
    for (const auto &[name, values] : reals_)
        arrays[name] = name.find(part) == 0 ? reals(values, {ntypes, 4})
                                            : reals(values, {static_cast<int64_t>(values.size())});
    add_networks(arrays, part + "embedding.", embeddings_);
    add_networks(arrays, "fitting.", fittings_);
    return arrays;
}

void RandomModel::create(const NamedArrays &arrays) {
    const MadeModel made = create_model(arrays);
    if (made.status) throw std::runtime_error(made.message());
    model_ = made.model;
    std::string all;
    for (const auto &[name, array] : arrays)
        all += name + array.bytes;
    fingerprint_ = std::hash<std::string>()(all);
}

envmat_potential_params RandomModel::params(const Target &target, const Settings &settings) const {
    return {sizeof(envmat_potential_params),
            model_.get(),
            target.single() ? ENVMAT_MODE_MIXED : ENVMAT_MODE_FLOAT64,
            settings.strict,
            target.backend,
            0,
            settings.threads,
            target.isa,
            settings.chunk_atoms};
}

SharedPlan RandomModel::plan(const Target &target, const Settings &settings) const {
    envmat_potential_params p = params(target, settings);
    std::vector<int64_t> key = {p.mode, p.strict, p.backend, p.threads, p.isa, p.chunk_atoms};
    key.insert(key.end(), settings.types.begin(), settings.types.end());
    std::vector<const envmat_model *> others;
    for (const RandomModel *other : settings.others) {
        others.push_back(other->model_.get());
        key.push_back(static_cast<int64_t>(other->fingerprint()));
    }
    p.types = settings.types.empty() ? nullptr : settings.types.data();
    p.ntypes = static_cast<int32_t>(settings.types.size());
    p.others = others.data();
    p.nothers = static_cast<int32_t>(others.size());
    for (double value : settings.charge_spin)
        key.push_back(static_cast<int64_t>(1000 * value) + 1000000);
    p.charge_spin = settings.charge_spin.empty() ? nullptr : settings.charge_spin.data();
    p.skin = settings.skin;
    key.push_back(-static_cast<int64_t>(1000 * p.skin));
    SharedPlan &kept = plans_[key];
    if (kept) return kept;
    envmat_error error;
    envmat_plan *made = nullptr;
    std::vector<int64_t> tables_key = {p.mode, p.threads, p.nothers,
                                       static_cast<int64_t>(fingerprint_)};
    for (const RandomModel *other : settings.others)
        tables_key.push_back(static_cast<int64_t>(other->fingerprint()));
    tables_key.insert(tables_key.end(), settings.types.begin(), settings.types.end());
    const SharingTables sharing(target, tables_key);
    if (envmat_potential_create(&p, &made, &error)) throw std::runtime_error(error.message);
    return kept = {made, envmat_plan_destroy};
}

Values RandomModel::descriptor_of(int64_t type, const double *em, const double *nlist) const {
    const int64_t channels = recipe.embedding.back(), ntypes = recipe.search.ntypes();
    const double *davg = &reals_.at("descriptor.0.davg")[4 * type];
    const double *dstd = &reals_.at("descriptor.0.dstd")[4 * type];
    Values A(4 * channels), D(ndescriptor());
    for (int64_t pair = type * ntypes; pair < (type + 1) * ntypes; ++pair) {
        auto number = static_cast<int>(integers_.at("descriptor.0.network")[pair]);
        double rule = recipe.pair_rule.empty() ? 0 : recipe.pair_rule[pair];
        for (int k = 0; k < recipe.search.sel[pair % ntypes]; ++k, em += 4, ++nlist) {
            if (number < 0 || (rule == 1 && *nlist >= 0)) continue;
            auto scaled = [&](int64_t a) { return ((rule == 2 ? 0 : em[a]) - davg[a]) / dstd[a]; };
            Values G = run_network(embeddings_[number], {scaled(0)});
            for (int64_t n = 0; n < 4 * channels; ++n)
                A[n] += scaled(n / channels) * G[n % channels] /
                        static_cast<double>(recipe.search.nnei());
        }
    }
    for (int64_t n = 0; n < ndescriptor(); ++n)
        for (int64_t a = 0; a < 4; ++a)
            D[n] += A[a * channels + n / recipe.axis] * A[a * channels + n % recipe.axis];
    return D;
}

Arrays RandomModel::by_definition(const Input &input) const {
    const Result slots = Runner({"", ENVMAT_BACKEND_REFERENCE, 0, ENVMAT_FLOAT64}, recipe.search)
                             .compute(without(input, {"fparam", "aparam"}), {"em", "nlist"});
    auto append = [&](Values &x, const std::string &name, int64_t count, int64_t row) {
        for (int64_t k = 0; k < count; ++k) {
            double value =
                input.has(name) ? input[name][row * count + k] : reals_.at(name + ".default")[k];
            x.push_back((value - reals_.at(name + ".mean")[k]) * reals_.at(name + ".scale")[k]);
        }
    };
    Arrays results;
    const int64_t nnei = recipe.search.nnei();
    for (const Place &centre : places(input, false)) {
        const auto row = static_cast<int64_t>(results["atom_energy"].size());
        const auto type = static_cast<int64_t>(centre.type);
        Values x = type < 0 ? Values(ndescriptor())
                            : descriptor_of(type, &slots["em"][4 * nnei * row],
                                            &slots["nlist"][nnei * row]);
        results["descriptor"].insert(results["descriptor"].end(), x.begin(), x.end());
        append(x, "fparam", recipe.nfparam, centre.frame);
        append(x, "aparam", recipe.naparam, row);
        bool fitted = type >= 0 && !recipe.without_fitting.count(type);
        results["atom_energy"].push_back(bias_of(centre.type) +
                                         (fitted ? run_network(fittings_[type], x)[0] : 0));
    }
    return results;
}
