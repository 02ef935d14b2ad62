// DPA4C against its reference. The Python tests hold that to DeePMD-kit.
#include "potential_suite.h"
#include "random_dpa4c.h"
#include "random_parts.h"

#include <cmath>

POTENTIAL_SUITE(PotentialDpa4c, every_target);

namespace {

Input small_frame(double spacing = 2.3, int ntypes = 2, int side = 2) {
    Random random(3);
    return shaken_grid(random, side, cube(side * spacing), ntypes);
}

// Three frames: a lone atom, a dimer, and a periodic one.
Input lone_and_bulk() {
    return joined(
        {frame({0, 0, 0}, cube(20)), frame({0, 0, 0, 1, 1, 0.5}, cube(20), {1, 0}), small_frame()});
}

std::string refusal(const RandomModel &model, const Target &target, const Settings &settings) {
    try {
        model.plan(target, settings);
    } catch (const std::runtime_error &error) {
        return error.what();
    }
    return "";
}

} // namespace

TEST_P(PotentialDpa4c, EveryWidthDegreeAndNumberOfModes) {
    int64_t turn = 0;
    for (int64_t channels : {8, 16, 32, 64, 128})
        for (int64_t modes : {0, channels == 16 ? 1 : 4, channels == 16 ? 6 : 64}) {
            if (modes > 4 && channels != 16 && channels != 128) continue;
            Dpa4c recipe{channels, channels < 64 && !modes ? 2 : 2 + (turn + 2) % 3, modes};
            recipe.gaussian = ++turn % 2;
            SCOPED_TRACE(testing::Message() << channels << " " << recipe.lmax << " " << modes);
            const Result got = check(RandomModel(recipe.arrays()), lone_and_bulk());
            EXPECT_GT(largest_of(got["force"]), 0.05);
            EXPECT_EQ(got.report.crowded_rows, 0);
        }
}

TEST_P(PotentialDpa4c, AnyFittingNetworkWithParameters) {
    for (const std::vector<int64_t> &fitting :
         {std::vector<int64_t>{}, {7}, {75, 150, 20}, {96, 96, 96}, {200, 200}, {400, 400}}) {
        SCOPED_TRACE(fitting.size());
        Input input = usual_frame();
        input["fparam"] = {0.3, -1};
        input["aparam"] = Random(1).values(3 * input.centres());
        EXPECT_TRUE(
            succeeded(check(RandomModel(Dpa4c{8, 2, 0, 2, fitting, 2, 3}.arrays()), input)));
    }
}

TEST_P(PotentialDpa4c, ExclusionsAndTheZblTerm) {
    Dpa4c recipe{8, 2, 0, 3};
    recipe.zbl = true;
    NamedArrays arrays = recipe.arrays();
    arrays["pair_rule"] = integers({0, 1, 0, 1, 0, 0, 0, 0, 1}, {3, 3});
    arrays["zbl.pair_rule"] = integers({1, 0, 0, 0, 0, 1, 0, 1, 0}, {3, 3});
    arrays["fitting.network"] = integers({0, -1, 0}, {3});
    const RandomModel model(arrays);
    Input input = joined({small_frame(2.3, 3, 3), small_frame(1.3, 3)});
    input["atype"][4] = -1;
    EXPECT_TRUE(succeeded(check(model, input)));
    for (const Names &wanted : {Names{"energy"}, {"force"}, Names{"force", "virial"}})
        expect_close(evaluate(model, input, wanted).arrays, reference(model, input).arrays, input);
    auto force_in_dimer = [&](const Values &types) {
        return largest_of(evaluate(model, frame({0, 0, 0, 1, 0, 0}, {}, types))["force"]);
    };
    EXPECT_GT(force_in_dimer({1, 1}), 0.1);
    arrays.erase("zbl.numbers");
    arrays.erase("zbl.pair_rule");
    EXPECT_EQ(
        largest_of(evaluate(RandomModel(arrays), frame({0, 0, 0, 1, 0, 0}, {}, {2, 2}))["force"]),
        0);
}

TEST_P(PotentialDpa4c, NoDensityLosesANeighbour) {
    for (const RandomModel &model :
         {RandomModel(Dpa4c{8, 3, 4}.arrays()), RandomModel(Dpa4c{}.arrays())}) {
        Evaluator evaluator(target(), model);
        for (const Input &input :
             {small_frame(), small_frame(1.5), small_frame(1.5), small_frame(0.68),
              as_rank(small_frame(1.5), 5), small_frame()}) {
            const Result got = evaluator.evaluate(input);
            SCOPED_TRACE(got.report.max_neighbors);
            EXPECT_EQ(got.report.cut_rows, 0);
            expect_same(got, reference(model, input), input);
        }
    }
}

TEST_P(PotentialDpa4c, ClosePairsKeepTheBounds) {
    NamedArrays arrays = Dpa4c{16, 4, 4}.arrays();
    arrays["radial.frequencies"] = reals({1, 2, 3, 4, 5, 6}, {6});
    arrays["stddev"] = filled(20, {Dpa4c{16, 4}.ndescriptor()});
    std::vector<Input> frames;
    for (double r : {1.0, 0.6, 0.3, 0.1, 1e-2, 1e-4}) {
        frames.push_back(small_frame());
        Values &coord = frames.back()["coord"];
        for (int k = 0; k < 3; ++k)
            coord[3 + k] = coord[k] + r * (k + 1) / std::sqrt(14);
    }
    const Result got = check(RandomModel(arrays), joined(frames));
    EXPECT_TRUE(succeeded(got));
    EXPECT_EQ(got.report.crowded_rows > 0, mixed() && !on_reference());
}

TEST_P(PotentialDpa4c, ALargeFrameOfManyTypesInChunks) {
    for (const Dpa4c &recipe : {Dpa4c{32, 3, 4, 40, {48, 48, 48}},
                                {8, 2, 0, 3},
                                {16, 2, 0, 40},
                                {32, 2, 0, 2, {192, 192, 192}}}) {
        SCOPED_TRACE(recipe.channels);
        const RandomModel model(recipe.arrays());
        const int side = target().backend == ENVMAT_BACKEND_CUDA ? 6 : on_reference() ? 1 : 2;
        const Input cell = small_frame(2.3, static_cast<int>(recipe.ntypes), 3),
                    input = tiled(cell, side, side, side);
        const Result expected = reference(model, cell);
        Result first;
        for (int64_t chunk : {0, 100}) {
            Evaluator evaluator(target(), model, {chunk, chunk ? 2 : 3});
            evaluator.deterministic = true;
            const Result got = evaluator.evaluate(input);
            for (int64_t copy = 0; copy < input.atoms() / cell.atoms(); ++copy)
                expect_close({{"force", rows_of(got["force"], 3 * cell.atoms(), copy)},
                              {"atom_energy", rows_of(got["atom_energy"], cell.atoms(), copy)}},
                             expected.arrays, cell);
            if (chunk) expect_identical(got, first);
            first = got;
        }
    }
}

TEST_P(PotentialDpa4c, OnlyTheTypesThatOccurTakeRoom) {
    const RandomModel many(Dpa4c{8, 2, 4, 118}.arrays());
    Input input = small_frame(), whole = input;
    for (double &type : whole["atype"])
        type = type > 0 ? 5 : 117;
    expect_close(Evaluator(target(), many, {0, 3, false, {117, 5}}).evaluate(input).arrays,
                 reference(many, whole).arrays, input);
    auto bytes = [&](const RandomModel &model, const Settings &settings) {
        envmat_potential_info info{sizeof info};
        envmat_potential_get_info(model.plan(target(), settings).get(), &info, nullptr);
        return info.table_bytes;
    };
    EXPECT_LE(bytes(many, {0, 3, false, {117, 5}}),
              2 * bytes(RandomModel(Dpa4c{8, 2, 4}.arrays()), {}));
}

TEST_P(PotentialDpa4c, AnEnsembleMayMixFamiliesAndCutoffs) {
    Dpa4c shorter{16, 3};
    shorter.rcut = 3.5;
    const RandomModel first(shorter.arrays()), second(random_arrays({Part{}})),
        third(Dpa4c{}.arrays(2));
    const Input input = usual_frame();
    const Result got = Evaluator(target(), first, {0, 3, false, {}, {&second, &third}})
                           .evaluate(input, {"force", "member_force"});
    int64_t index = 0;
    for (const RandomModel *member : {&first, &second, &third}) {
        Values force;
        for (int64_t atom = 0; atom < input.atoms(); ++atom)
            for (double value : rows_of(got["member_force"], 3, 3 * atom + index))
                force.push_back(value);
        expect_close({{"force", force}}, reference(*member, input).arrays, input);
        ++index;
    }
}

TEST_P(PotentialDpa4c, AFaultSpoilsOnlyItsOwnFrame) {
    const RandomModel model(Dpa4c{8, 2, 0, 2, {24}, 1}.arrays());
    Input input = joined({small_frame(), small_frame(), small_frame(), small_frame()});
    input["fparam"] = {0, NAN, 0, 0};
    std::copy_n(input["coord"].begin() + 48, 3, input["coord"].begin() + 51);
    const Result got = evaluate(model, input);
    EXPECT_EQ(got["frame_status"], reference(model, input)["frame_status"]);
    EXPECT_TRUE(std::isnan(got["energy"][1]) && std::isnan(got["energy"][2]));
    EXPECT_NEAR(got["energy"][0], reference(model, input)["energy"][3], 8 * accuracy());
    EXPECT_NEAR(got["energy"][3], got["energy"][0], 8 * accuracy());
}

TEST_P(PotentialDpa4c, ChargeAndSpinComeFromThePotentialOrTheModel) {
    Dpa4c recipe;
    recipe.state = true;
    NamedArrays arrays = recipe.arrays();
    const RandomModel without_default(arrays);
    arrays["charge_spin"] = reals({-2, 3}, {2});
    const RandomModel model(arrays);
    const Input input = small_frame();
    auto with = [&](const RandomModel &m, const Values &state) {
        return Evaluator(target(), m, {0, 3, false, {}, {}, state}).evaluate(input);
    };
    const Result by_default = check(model, input);
    expect_close(with(without_default, {-2, 3}).arrays, by_default.arrays, input);
    EXPECT_GT(largest_of(plus(with(model, {99, 0})["force"], -1, by_default["force"])), 0.01);
    expect_close(evaluate(model, input).arrays, by_default.arrays, input);

    const RandomModel plain(Dpa4c{}.arrays());
    for (const auto &[m, state, words] :
         std::vector<std::tuple<const RandomModel *, Values, std::string>>{
             {&without_default, {}, "needs charge_spin"},
             {&plain, {0, 1}, "takes no charge_spin"},
             {&model, {0.5, 1}, "charge in charge_spin is 0.5"},
             {&model, {100, 1}, "from -100 to 99"},
             {&model, {0, -1}, "multiplicity in charge_spin is -1"}})
        EXPECT_NE(refusal(*m, target(), {0, 3, false, {}, {}, state}).find(words),
                  std::string::npos)
            << words;
}

TEST_P(PotentialDpa4c, WhatFloat32CannotHoldStaysInFloat64) {
    NamedArrays arrays = Dpa4c{}.arrays();
    arrays["fitting.0.1.bias"] = filled(3000, {24});
    const Result got = check(RandomModel(arrays), small_frame());
    EXPECT_TRUE(succeeded(got));
    EXPECT_EQ(got.report.crowded_rows, 0);
}

TEST(Dpa4cArrays, InconsistentOnesAreNamed) {
    for (const auto &[name, array] : NamedArrays{{"type_embedding", filled(0, {2, 12})},
                                                 {"lmax", integers({5}, {})},
                                                 {"radial.basis", text("chebyshev")},
                                                 {"radial.modes", filled(0, {5, 65})},
                                                 {"pair.output", filled(0, {5, 24})},
                                                 {"probes.2", filled(0, {4, 3})},
                                                 {"stddev", filled(0, {70})},
                                                 {"pair_rule", integers({0, 3, 0, 0}, {2, 2})},
                                                 {"fitting.network", integers({0, 1}, {2})},
                                                 {"zbl.numbers", filled(0, {2})},
                                                 {"charge_spin", filled(1, {2})}}) {
        NamedArrays arrays = Dpa4c{}.arrays();
        arrays[name] = array;
        const MadeModel made = create_model(arrays);
        EXPECT_NE(made.status, ENVMAT_OK) << name;
        EXPECT_NE(made.message().find(name), std::string::npos) << made.message();
    }
}

// The file also seeds the fuzzer.
TEST(Dpa4cArrays, AStoredModelKeepsItsResults) {
    const MadeModel made = load_model(stored_model("dpa4c.envmat"));
    ASSERT_TRUE(succeeded(made));
    const Input input = frame({0, 0, 0, 1.5, 0, 0, 0.3, 1.8, 0.4}, {}, {0, 1, 1});
    for (int32_t backend : {ENVMAT_BACKEND_REFERENCE, ENVMAT_BACKEND_CPU}) {
        const Result r = run_model(made.model.get(), backend, ENVMAT_MODE_FLOAT64, input);
        EXPECT_NEAR(r["atom_energy"][0], -0.47168600859, 1e-9);
        EXPECT_NEAR(r["force"][4], -0.55661786736, 1e-9);
    }
}

TEST(Dpa4cArrays, AsTrainedIsMixedForFloat32) {
    for (const auto &[precision, mode] :
         {std::pair{"float32", ENVMAT_MODE_MIXED}, {"float64", ENVMAT_MODE_FLOAT64}}) {
        NamedArrays arrays = Dpa4c{}.arrays();
        arrays["trained_precision"] = text(precision);
        const MadeModel made = create_model(arrays);
        const envmat_potential_params params{sizeof params, made.model.get(),
                                             ENVMAT_MODE_AS_TRAINED};
        envmat_plan *plan = nullptr;
        envmat_potential_info info{sizeof info};
        ASSERT_EQ(envmat_potential_create(&params, &plan, nullptr), ENVMAT_OK);
        envmat_potential_get_info(plan, &info, nullptr);
        EXPECT_EQ(info.mode, mode);
        EXPECT_EQ(info.force_error > 1e-8, mode == ENVMAT_MODE_MIXED);
        envmat_plan_destroy(plan);
    }
}
