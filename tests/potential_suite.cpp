#include "potential_suite.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <sstream>

const Names ALL_RESULTS = {"energy",      "force",      "virial",      "atom_energy",
                           "atom_virial", "descriptor", "frame_status"};

static envmat_potential_info info_of(const SharedPlan &plan) {
    envmat_potential_info info{sizeof info};
    EXPECT_EQ(envmat_potential_get_info(plan.get(), &info, nullptr), ENVMAT_OK);
    return info;
}

static Model search_of(const RandomModel &model, const envmat_potential_info &info) {
    if (model.has_definition()) return model.recipe.search;
    return {info.rcut, 1, {info.sel, info.sel + info.ntypes}};
}

Evaluator::Evaluator(const Target &target, const RandomModel &model, const Settings &settings,
                     envmat_workspace_options options)
    : Runner({target.name, target.backend, target.isa, ENVMAT_FLOAT64},
             search_of(model, info_of(model.plan(target, settings))), model.plan(target, settings),
             options) {
    info_ = info_of(model.plan(target, settings));
}

void Evaluator::prepare(Call &call, const Input &input, const Names &wanted) {
    Runner::prepare(call, without(input, {"fparam", "aparam", "value_weights", "mapping"}), {});
    for (const char *name : {"fparam", "aparam", "value_weights", "mapping"})
        if (input.has(name)) place(call, name, &input[name], false);
    for (const std::string &name : wanted)
        place(call, name, nullptr, true);
}

envmat_evaluate_args Evaluator::args_of(const Call &call) const {
    auto array = [&](const char *name) {
        if (call.inputs.count(name)) return call.inputs.at(name)->array;
        return call.results.count(name) ? call.results.at(name)->array : envmat_array{};
    };
    void (*forward)(void *, const envmat_exchange *) = [](void *self, const envmat_exchange *what) {
        static_cast<Evaluator *>(self)->exchange(*what);
    };
    return {sizeof(envmat_evaluate_args),
            array("fparam"),
            array("aparam"),
            array("energy"),
            array("force"),
            array("virial"),
            array("atom_energy"),
            array("atom_virial"),
            array("descriptor"),
            array("frame_status"),
            accumulate,
            deterministic,
            array("member_energy"),
            array("member_force"),
            array("member_virial"),
            array("deviation"),
            array("atom_deviation"),
            relative,
            relative_virial,
            deferred,
            array("value"),
            array("atom_value"),
            array("value_weights"),
            array("mapping"),
            exchange ? forward : nullptr,
            const_cast<Evaluator *>(this)};
}

Result Evaluator::start(Call &call) {
    Result result;
    envmat_evaluate_args args = args_of(call);
    result.status = envmat_evaluate(workspace, &call.batch, &args, &result.error);
    return result;
}

Result Evaluator::evaluate(const Input &input, const Names &wanted) {
    Call call;
    prepare(call, input, wanted);
    return run(call);
}

namespace {

// Plans on a GPU have to go before the CUDA runtime does, so these are no static objects.
struct SharedModels : testing::Environment {
    void SetUp() override {
        Recipe recipe;
        usual.emplace(recipe);
        recipe.nfparam = 2;
        recipe.naparam = 3;
        with_parameters.emplace(recipe);
    }
    void TearDown() override {
        usual.reset();
        with_parameters.reset();
    }
    std::optional<RandomModel> usual, with_parameters;
};

const auto *const shared_models =
    static_cast<SharedModels *>(testing::AddGlobalTestEnvironment(new SharedModels));

// What each row of an array may be off by.
struct Allowance {
    std::vector<Place> rows;
    Values limits;
};

Allowance allowance_for(const std::string &name, const Arrays &expected, const Input &input,
                        double tolerance) {
    const double lever = 4; // in Å: a virial is a force times a pair's distance
    const std::vector<Place> atoms = places(input, true);
    Values force_scale(input.nframes(), 1);
    for (size_t k = 0; expected.count("force") && k < 3 * atoms.size(); ++k) {
        double &scale = force_scale[atoms[k / 3].frame];
        scale = std::fmax(std::fabs(expected.at("force")[k]), scale);
    }
    Allowance a;
    if (name == "force" || name == "atom_virial")
        a.rows = atoms;
    else if (name == "atom_energy" || name == "descriptor")
        a.rows = places(input, false);
    else
        for (int64_t f = 0; f < input.nframes(); ++f)
            a.rows.push_back({f, -1, 0});

    const Values &values = expected.at(name);
    const auto width = static_cast<int64_t>(values.size() / std::max<size_t>(a.rows.size(), 1));
    for (const Place &row : a.rows) {
        auto natoms = static_cast<double>(input.natoms[row.frame]);
        auto index = static_cast<int64_t>(a.limits.size());
        double scale = force_scale[row.frame];
        if (name == "frame_status") scale = 0;
        if (name == "atom_energy") scale = 1;
        if (name == "energy") scale = natoms;
        if (name == "atom_virial") scale *= lever;
        if (name == "virial") scale *= std::fmax(natoms, lever);
        if (name == "descriptor") scale = std::fmax(largest_of(rows_of(values, width, index)), 1);
        // A frame at fault promises its NaNs, and nothing about its other rows.
        bool at_fault =
            expected.count("frame_status") && expected.at("frame_status")[row.frame] != 0;
        bool open = at_fault && name != "frame_status";
        a.limits.push_back(open ? INFINITY : tolerance * scale);
    }
    return a;
}

testing::AssertionResult within(const std::string &name, const Values &got, const Values &expected,
                                const Allowance &allowed) {
    if (got.size() != expected.size())
        return testing::AssertionFailure()
               << name << " has " << got.size() << " elements, not " << expected.size();
    const size_t width = got.size() / std::max<size_t>(allowed.rows.size(), 1);
    std::vector<size_t> wrong;
    std::set<size_t> rows, columns;
    for (size_t k = 0; k < got.size(); ++k) {
        double limit = allowed.limits[k / width];
        if (std::isnan(expected[k]) ? std::isnan(got[k])
                                    : std::isinf(limit) || std::fabs(got[k] - expected[k]) <= limit)
            continue;
        wrong.push_back(k);
        rows.insert(k / width);
        columns.insert(k % width);
    }
    if (wrong.empty()) return testing::AssertionSuccess();

    std::ostringstream text;
    text << name << ": " << wrong.size() << " elements differ, in " << rows.size() << " of "
         << allowed.rows.size() << " rows (" << *rows.begin() << " to " << *rows.rbegin()
         << ") and " << columns.size() << " of " << width << " columns (" << *columns.begin()
         << " to " << *columns.rbegin() << ")";
    auto excess = [&](size_t k) {
        double ratio = std::fabs(got[k] - expected[k]) / allowed.limits[k / width];
        return std::isnan(ratio) ? INFINITY : ratio;
    };
    size_t worst = *std::max_element(wrong.begin(), wrong.end(),
                                     [&](size_t a, size_t b) { return excess(a) < excess(b); });
    for (auto [label, k] : {std::pair{"first", wrong[0]}, {"worst", worst}}) {
        const Place &at = allowed.rows[k / width];
        text.precision(13);
        text << "\n  " << label << " [" << k / width << "][" << k % width << "], frame "
             << at.frame;
        if (at.atom >= 0) text << " atom " << at.atom << " type " << at.type;
        text << ": " << got[k] << ", not " << expected[k];
        text.precision(2);
        text << "; off by " << got[k] - expected[k] << ", limit " << allowed.limits[k / width];
    }
    return testing::AssertionFailure() << text.str();
}

} // namespace

const RandomModel &usual_model() {
    return *shared_models->usual;
}

const RandomModel &model_with_parameters() {
    return *shared_models->with_parameters;
}

Input usual_frame(uint64_t seed, int ntypes) {
    Random random(seed);
    return shaken_grid(random, 4, {9, 0, 0, 2, 8.5, 0, -1, 3, 10}, ntypes);
}

Input usual_batch(uint64_t seed, int ntypes) {
    Random random(seed + 100);
    return joined({shaken_grid(random, 3, cube(7), ntypes), usual_frame(seed, ntypes),
                   shaken_grid(random, 2, cube(4.75), ntypes)});
}

Input long_batch(uint64_t seed) {
    Input batch = joined({usual_frame(seed), tiled(usual_frame(seed + 1), 3, 3, 1)});
    batch["pbc"] = {1, 1, 1, 1, 0, 0};
    return batch;
}

Input with_parameters(Input input, const RandomModel &model) {
    Random random(3);
    const Recipe &r = model.recipe;
    if (r.nfparam) input["fparam"] = random.values(r.nfparam * input.nframes());
    if (r.naparam) input["aparam"] = random.values(r.naparam * input.centres());
    return input;
}

Input tiled(const Input &periodic, int na, int nb, int nc) {
    std::vector<Input> copies(static_cast<size_t>(na) * nb * nc, periodic);
    for (int n = 0; n < na * nb * nc; ++n) {
        const int steps[] = {n / nc / nb, n / nc % nb, n % nc};
        Values shift = transformed({std::begin(steps), std::end(steps)}, periodic["cell"]);
        for (int64_t k = 0; k < 3 * periodic.atoms(); ++k)
            copies[n]["coord"][k] += shift[k % 3];
    }
    Input all = joined(copies);
    all.natoms = {all.centres()};
    all.nghost.clear();
    if (all.has("fparam")) all["fparam"] = periodic["fparam"];
    all["cell"] = transformed({1.0 * na, 0, 0, 0, 1.0 * nb, 0, 0, 0, 1.0 * nc}, periodic["cell"]);
    return all;
}

double largest_of(const Values &values) {
    double largest = 0;
    for (double value : values)
        largest = std::fmax(std::fabs(value), largest);
    return largest;
}

Result OnPotential::reference(const RandomModel &model, const Input &input) {
    std::string key = std::to_string(model.fingerprint()) + " " + std::to_string(input.mask);
    Arrays all = input.arrays;
    all["natoms"].assign(input.natoms.begin(), input.natoms.end());
    all["nghost"].assign(input.nghost.begin(), input.nghost.end());
    for (const auto &[name, values] : all)
        key.append(name).append(reinterpret_cast<const char *>(values.data()),
                                values.size() * sizeof(double));
    static std::map<std::string, Result> known;
    if (!known.count(key)) known[key] = Evaluator(target().reference(), model).evaluate(input);
    return known[key];
}

void OnPotential::expect_close(const Arrays &got, const Arrays &expected, const Input &input,
                               double tolerance) {
    for (const auto &[name, values] : got) {
        if (!expected.count(name)) continue;
        testing::AssertionResult close = within(name, values, expected.at(name),
                                                allowance_for(name, expected, input, tolerance));
        if (!close) ADD_FAILURE() << close.message();
    }
}

void OnPotential::expect_same(const Result &got, const Result &expected, const Input &input) {
    expect_same_report(got, expected);
    expect_close(got.arrays, expected.arrays, input);
}

Result OnPotential::check(const RandomModel &model, const Input &input) {
    Result got = on_reference() && !mixed() ? reference(model, input) : evaluate(model, input);
    if (!on_reference())
        expect_same(got, reference(model, input), input);
    else if (got.status == ENVMAT_OK && model.has_definition())
        expect_close(got.arrays, model.by_definition(input), input, 1e-9);
    return got;
}

std::string mode_name(const testing::TestParamInfo<Target> &instance) {
    std::string name = instance.param.name;
    return instance.param.single() ? name.substr(0, name.rfind('_')) + "_mixed" : name;
}

void expect_identical(const Result &got, const Result &expected) {
    for (const auto &[name, values] : got.arrays) {
        const Values &other = expected[name];
        auto [a, b] = std::mismatch(values.begin(), values.end(), other.begin(), other.end());
        if (a != values.end())
            ADD_FAILURE() << name << ": element " << a - values.begin() << " is " << *a
                          << ", and off by " << *a - *b;
    }
}
