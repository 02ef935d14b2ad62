// Tables: their form, their accuracy at every distance, and the reduction of channels.
#include "model_arrays.h"
#include "models/deeppot_se/tabulated.h"
#include "random_model.h"

#include <cfenv>
#include <cmath>

namespace {

using Tables = std::shared_ptr<const tabulated>;

class ModelTables : public testing::TestWithParam<int32_t> {
  protected:
    static bool mixed() { return GetParam() == ENVMAT_MODE_MIXED; }
    static double promise() { return mixed() ? 1e-4 : 1e-7; }

    static Tables tabulate(const envmat_model *model, int threads = 1) {
        prepared_model *made = nullptr;
        envmat_error error;
        if (evm_tabulate(model, GetParam(), threads, &made, &error))
            throw std::runtime_error(error.message);
        return {std::shared_ptr<prepared_model>(made, evm_free_prepared), as_tabulated(made)};
    }

    // The largest error of an energy, or of a dimer's forces or descriptor over the larger of 1 and
    // their largest. The distances have equal ratios, and all pairs of types take turns.
    static double dimer_error(const envmat_model *model, double near, double far, int count = 1000,
                              const Names &names = {"atom_energy", "force", "descriptor"}) {
        std::vector<Input> dimers;
        for (int k = 0; k < count; ++k) {
            double r = near * std::pow(far / near, k / (count - 1.0));
            int first = k % model->ntypes, second = k / model->ntypes % model->ntypes;
            dimers.push_back(
                frame({0, 0, 0, 0.6 * r, 0, -0.8 * r}, {}, {1.0 * first, 1.0 * second}));
        }
        const Input input = joined(dimers);
        const Result got = run_model(model, ENVMAT_BACKEND_CPU, GetParam(), input);
        const Result exact = run_model(model, ENVMAT_BACKEND_REFERENCE, 0, input);
        EXPECT_TRUE(succeeded(got));
        double worst = 0;
        for (const std::string &name : names) {
            const Values &values = exact[name];
            const size_t width = values.size() / count;
            for (size_t start = 0; start < values.size(); start += width) {
                double size = 1;
                for (size_t k = start; k < start + width && name != "atom_energy"; ++k)
                    size = std::max(size, std::abs(values[k]));
                for (size_t k = start; k < start + width; ++k) {
                    double error = std::abs(got[name][k] - values[k]) / size;
                    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
                }
            }
        }
        return worst;
    }
};

const envmat_model *model_of(const RandomModel &random) {
    return random.params({}).model;
}

Recipe wide_recipe() {
    Recipe recipe;
    recipe.embedding = {6, 12, 64};
    return recipe;
}

Values knots_of(const spline &s) {
    return {s.knots, s.knots + s.count + SPLINE_ORDER};
}

Values numbers_of(const tabulated &tables) {
    Values all = {tables.base.energy_error, tables.base.force_error};
    auto add = [&](const double *first, int count) { all.insert(all.end(), first, first + count); };
    const tabulated_part &part = tables.parts[0];
    for (int type = 0; type < tables.model->base.ntypes; ++type) {
        const type_tables &t = part.types[type];
        const auto *first = tables.fittings[type].hidden.layers;
        add(t.basis, part.channels * part.trained->channels);
        add(first->weight, first->inputs * first->outputs);
        for (const spline *s = t.splines; s < t.splines + tables.model->base.ntypes; ++s) {
            add(s->knots, s->count + SPLINE_ORDER);
            add(s->coefficients, s->count * part.channels);
        }
    }
    return all;
}

// bare_model, whose embedding adds up its first layer's neurons with the given weights.
NamedArrays with_neurons(const std::string &activation, const Values &slopes, const Values &biases,
                         const Values &weights) {
    const auto count = static_cast<int64_t>(slopes.size());
    NamedArrays arrays = bare_model();
    arrays["descriptor.0.embedding.0.0.weight"] = reals(slopes, {1, count});
    arrays["descriptor.0.embedding.0.0.bias"] = reals(biases, {count});
    arrays["descriptor.0.embedding.0.0.activation"] = text(activation);
    arrays["descriptor.0.embedding.0.1.weight"] = reals(weights, {count, 1});
    arrays["descriptor.0.embedding.0.1.bias"] = filled(0.5, {1});
    return arrays;
}

} // namespace

INSTANTIATE_TEST_SUITE_P(, ModelTables, testing::Values(ENVMAT_MODE_FLOAT64, ENVMAT_MODE_MIXED),
                         [](const auto &instance) { return instance.param ? "mixed" : "float64"; });

TEST_P(ModelTables, KnotsSpanEveryDistance) {
    const MadeModel made = load_model(stored_model());
    const Tables tables = tabulate(made.model.get());
    for (int pair = 0; pair < 9; ++pair) {
        const spline &s = tables->parts[0].types[pair / 3].splines[pair % 3];
        EXPECT_EQ(s.rule, pair == 2 ? PAIR_MASKED : pair == 5 ? PAIR_IGNORED : PAIR_NORMAL);
        ASSERT_EQ(s.count == 0, pair == 6);
        if (!s.count) continue;
        const Values knots = knots_of(s);
        EXPECT_TRUE(std::is_sorted(knots.begin(), knots.end()));
        EXPECT_EQ(std::count(knots.begin(), knots.end(), 0), SPLINE_ORDER);
        EXPECT_EQ(std::count(knots.begin(), knots.end(), knots.back()), SPLINE_ORDER);
        EXPECT_GT(knots.back(), 1e6);
        for (double knot : knots)
            EXPECT_TRUE(!mixed() || knot == static_cast<float>(knot));
    }
    EXPECT_FALSE(tables->fittings[2].has_network);
    EXPECT_EQ(tables->fittings[2].bias, 2);
}

TEST_P(ModelTables, HoldAtEveryDistanceAndReportAboutThatError) {
    const RandomModel random(wide_recipe());
    const Tables tables = tabulate(model_of(random));
    const double error = dimer_error(model_of(random), 0.5, 4.5);
    const double reported = std::max(tables->base.energy_error, tables->base.force_error);
    EXPECT_LT(error, promise() / 2);
    EXPECT_LT(error, 5 * reported);
    EXPECT_GT(error, reported / 20);
}

TEST_P(ModelTables, GiveWayToTheNetworksForCloserAtoms) {
    const RandomModel random(wide_recipe());
    EXPECT_LT(dimer_error(model_of(random), 0.35, 0.5, 100), promise());
    EXPECT_LT(dimer_error(model_of(random), 2e-6, 0.35, 200), promise());
}

TEST_P(ModelTables, DoNotDependOnTheThreads) {
    const RandomModel random(wide_recipe());
    EXPECT_EQ(numbers_of(*tabulate(model_of(random), 1)),
              numbers_of(*tabulate(model_of(random), 3)));
}

TEST_P(ModelTables, KeepFewerChannelsThatSpanTheAxis) {
    const RandomModel random(wide_recipe());
    const Tables tables = tabulate(model_of(random));
    const tabulated_part &part = tables->parts[0];
    ASSERT_LT(part.channels, part.trained->channels);
    for (int t = 0; t < part.trained->ntypes; ++t)
        for (int k = part.trained->axis; k < part.channels; ++k)
            for (int j = 0; j < part.trained->axis; ++j)
                EXPECT_EQ(part.types[t].basis[k * part.trained->channels + j], 0);
}

TEST_P(ModelTables, DistantNeighboursLeaveTheLaterChannelsZero) {
    const RandomModel random(wide_recipe());
    const Tables tables = tabulate(model_of(random));
    const tabulated_part &part = tables->parts[0];
    EXPECT_TRUE(std::is_sorted(part.onsets, part.onsets + part.channels));
    EXPECT_EQ(part.onsets[part.trained->axis - 1], -1);
    EXPECT_GT(part.onsets[part.channels - 1], 0.5) << "the last should not be needed beyond 2";
    const int ntypes = part.trained->ntypes;
    for (int pair = 0; pair < ntypes * ntypes; ++pair) {
        const spline &s = part.types[pair / ntypes].splines[pair % ntypes];
        for (int k = 0; k < s.count * part.channels; ++k)
            ASSERT_TRUE(s.coefficients[k] == 0 ||
                        s.knots[k / part.channels] >= part.onsets[k % part.channels]);
    }
}

TEST_P(ModelTables, EqualChannelsBecomeOneUnlessASkipPassesThemOn) {
    NamedArrays arrays = bare_model(20);
    arrays["fitting.0.0.weight"] = filled(1e-3, {20, 20});
    arrays["fitting.0.1.weight"] = filled(1e-2, {20, 1});
    for (int64_t skip : {0, 1}) {
        arrays["fitting.0.0.skip"] = integers({skip}, {});
        const MadeModel made = create_model(arrays);
        EXPECT_EQ(tabulate(made.model.get())->parts[0].channels, skip ? 20 : 1);
        EXPECT_LT(dimer_error(made.model.get(), 0.5, 4, 100), promise());
    }
}

TEST_P(ModelTables, KinksGetRepeatedKnots) {
    struct Case {
        const char *activation;
        Values kinks;
        int repeats;
    };
    // The neurons are 10 s - 3, the same again but for rounding, and 1 - 2 s.
    for (const Case &c : {Case{"relu", {0.3, 0.5}, 7}, Case{"relu6", {0.3, 0.5, 0.9}, 7},
                          Case{"silut", {0.3, 0.5}, 6}}) {
        SCOPED_TRACE(c.activation);
        NamedArrays arrays =
            with_neurons(c.activation, {10, 1 / 0.3, -2}, {-3, -1, 1}, {0.02, -0.03, 0.3});
        if (c.repeats == 6) arrays["descriptor.0.embedding.0.0.threshold"] = filled(0, {});
        const MadeModel made = create_model(arrays);
        const Values knots = knots_of(tabulate(made.model.get())->parts[0].types[0].splines[0]);
        for (double kink : c.kinks)
            EXPECT_EQ(std::count_if(knots.begin(), knots.end(),
                                    [&](double knot) {
                                        return std::abs(knot - kink) < (mixed() ? 1e-7 : 1e-14);
                                    }),
                      c.repeats);
        EXPECT_LT(dimer_error(made.model.get(), 0.5, 3.9), promise());
    }
}

// Two steep neurons that cancel except within 0.002 of r = 1.25, where no probe is likely to land.
TEST_P(ModelTables, FindANarrowBump) {
    const MadeModel made =
        create_model(with_neurons("tanh", {3000, 3000}, {-2399, -2401}, {1e-3, -1e-3}));
    EXPECT_LT(dimer_error(made.model.get(), 1.24, 1.26), mixed() ? 10 * promise() : promise());
    const Result top =
        run_model(made.model.get(), ENVMAT_BACKEND_CPU, GetParam(), frame({0, 0, 0, 1.25, 0, 0}));
    EXPECT_NEAR(top["atom_energy"][0], 2 * std::pow(0.8 * (0.5 + 2e-3 * std::tanh(1)), 2),
                promise());
}

TEST_P(ModelTables, KeepFloat64WhereFloat32RoundsByMoreThanThePromise) {
    NamedArrays strong = bare_model();
    EXPECT_EQ(tabulate(create_model(strong).model.get())->base.mixed, mixed());
    strong["fitting.0.0.weight"] = filled(1e5, {1, 1});
    const MadeModel made = create_model(strong);
    EXPECT_FALSE(tabulate(made.model.get())->base.mixed);
    EXPECT_LT(dimer_error(made.model.get(), 0.1, 4), promise());
    strong["fitting.0.0.weight"] = filled(1e9, {1, 1}); // too much for the other mode's promise
    if (mixed()) {
        EXPECT_LT(dimer_error(create_model(strong).model.get(), 1, 4), promise());
    }
}

TEST_P(ModelTables, RefuseAModelThatTheyCannotHold) {
    auto outcome = [](const NamedArrays &arrays, int32_t backend = ENVMAT_BACKEND_CPU) {
        return run_model(create_model(arrays).model.get(), backend, GetParam(), frame({0, 0, 0}));
    };
    NamedArrays strong = bare_model(); // its energies round by more than the promise
    strong["fitting.0.0.weight"] = filled(mixed() ? 1e15 : 1e11, {1, 1});
    EXPECT_TRUE(failed(outcome(strong), ENVMAT_ERROR_MODEL, "use the reference"));
    EXPECT_TRUE(succeeded(outcome(strong, ENVMAT_BACKEND_REFERENCE)));
    EXPECT_TRUE(failed(outcome(with_neurons("tanh", {1e20}, {-0.7e20}, {1})), ENVMAT_ERROR_MODEL,
                       "too sharp"));
    EXPECT_TRUE(failed(outcome(with_neurons("relu", {1e200}, {0}, {1e200})), ENVMAT_ERROR_MODEL,
                       "overflows"));
}

TEST_P(ModelTables, SpringNoFloatingPointTraps) {
    const MadeModel made = create_model(with_neurons("relu", {1e200}, {0}, {1e200}));
    const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    prepared_model *tables = nullptr;
    feclearexcept(FE_ALL_EXCEPT);
    if (feenableexcept(traps) < 0) GTEST_SKIP() << "this processor has no traps";
    const int status = evm_tabulate(made.model.get(), GetParam(), 1, &tables, nullptr);
    EXPECT_EQ(fedisableexcept(traps), traps);
    EXPECT_EQ(status, ENVMAT_ERROR_MODEL);
}
