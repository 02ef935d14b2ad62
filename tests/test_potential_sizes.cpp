// Sizes at which kernels, tiles and chunks change, and results that do not depend on them.
#include "potential_suite.h"

#include <algorithm>
#include <array>

namespace {

class PotentialSizes : public OnPotential {
  protected:
    // Copies of the usual frame must each have that frame's results.
    static void check_tiled(const RandomModel &model, std::array<int, 3> times,
                            const Settings &settings = {}, bool as_listed_rank = false) {
        const Input small = with_parameters(usual_frame(), model);
        const Input large = tiled(small, times[0], times[1], times[2]);
        if (on_reference() && large.atoms() > 200) GTEST_SKIP() << "the reference is quadratic";
        SCOPED_TRACE(testing::Message()
                     << large.atoms() << " atoms, chunks of " << settings.chunk_atoms);
        Result one = reference(model, small);
        const int copies = times[0] * times[1] * times[2];
        Arrays expected{{"frame_status", {0}}};
        for (const char *name : {"energy", "virial"})
            expected[name] = plus(Values(one[name].size()), copies, one[name]);
        for (const char *name : {"force", "atom_energy", "atom_virial", "descriptor"})
            for (int n = 0; n < copies; ++n)
                expected[name].insert(expected[name].end(), one[name].begin(), one[name].end());

        Input input = large;
        if (as_listed_rank) {
            input = as_rank(large, 5);
            expected.erase("force");
            expected.erase("atom_virial");
        }
        Evaluator evaluator(target(), model, settings);
        for (bool deterministic : {false, true}) {
            SCOPED_TRACE(deterministic ? "deterministic" : "not deterministic");
            evaluator.deterministic = deterministic;
            Result got = evaluator.evaluate(input);
            EXPECT_TRUE(succeeded(got));
            EXPECT_EQ(got.max_by_type, one.max_by_type);
            EXPECT_EQ(got.report.cut_rows, copies * one.report.cut_rows);
            expect_close(got.arrays, expected, input);
        }
    }
};

// Its layers take several tiles of a matrix product, and end within one.
Recipe wide_recipe() {
    return {Recipe().search, {5, 10, 20}, {150, 150, 70}, 7, 1, 2};
}

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialSizes, testing::ValuesIn(every_target()), mode_name);

TEST_P(PotentialSizes, AnyNumberOfCentresOfAType) {
    Evaluator evaluator(target(), usual_model());
    for (int count : {0, 1, 15, 16, 17, 32, 33, 64}) {
        SCOPED_TRACE(testing::Message() << count << " of type 0");
        Input input = usual_frame();
        for (int i = 0; i < 64; ++i)
            input["atype"][i * 5 % 64] = i >= count;
        expect_same(evaluator.evaluate(input), reference(usual_model(), input), input);
    }
}

TEST_P(PotentialSizes, HundredsOfCentres) {
    const RandomModel model(wide_recipe());
    check_tiled(model, {3, 1, 1});
    if (on_gpu()) check_tiled(model, {3, 2, 1}); // it has three sizes of cluster
    if (!on_reference()) check_tiled(model, {3, 3, 1});
}

// On a GPU, one tile may be layers ahead of another, so no two may share memory between layers.
TEST_P(PotentialSizes, LayersOfUnequalWidthOverManyTiles) {
    check_tiled(RandomModel({Recipe().search, {5, 10, 20}, {20, 200, 40, 130, 16}, 7, 1, 2}),
                {3, on_gpu() ? 4 : 1, 1});
}

TEST_P(PotentialSizes, AboutTwoThousandCentres) {
    check_tiled(RandomModel(wide_recipe()), {3, 3, 3});
}

TEST_P(PotentialSizes, ThousandsOfCentres) {
    const RandomModel model(wide_recipe());
    check_tiled(model, {4, 4, on_gpu() ? 3 : 2}); // for its lone blocks
    if (on_gpu()) check_tiled(model, {4, 4, 4});  // and its medium ones
}

// An H100 takes 8,192 centres through all layers in one kernel, whose parts end at these widths.
TEST_P(PotentialSizes, NetworksInOneKernel) {
    if (!on_gpu()) GTEST_SKIP() << "only a GPU has such kernels";
    const std::vector<std::vector<int64_t>> fittings = {
        {256, 256}, {240, 240, 240}, {7}, {65, 64, 64, 129}, {200, 30, 30}};
    const char *activations[] = {"tanh", "gelu", "tanh", "silu", "softplus"};
    for (size_t k = 0; k < fittings.size(); ++k) {
        Recipe recipe{Recipe().search, {6, 12, k % 2 ? 48 : 5}, fittings[k], k % 2 ? 16 : 3};
        recipe.fitting_activation = activations[k];
        recipe.timesteps = k % 2;
        recipe.nfparam = k == 2;
        const RandomModel model(recipe);
        check_tiled(model, {8, 4, 4}, {k == 1 ? 3000 : 0});
        const Input input = with_parameters(tiled(usual_frame(), 8, 4, 4), model);
        Evaluator evaluator(target(), model);
        evaluator.deterministic = true;
        expect_identical(evaluator.evaluate(input, {"atom_energy"}), evaluator.evaluate(input));
    }
}

TEST_P(PotentialSizes, ThousandsOfCentresInChunks) {
    check_tiled(model_with_parameters(), {4, 3, 2}, {500});
}

TEST_P(PotentialSizes, ThousandsOfCentresWithAList) {
    check_tiled(usual_model(), {4, 3, 2}, {500}, true);
}

TEST_P(PotentialSizes, ThousandsOfCutRows) {
    for (int32_t selection : {ENVMAT_SELECT_BY_TYPE, ENVMAT_SELECT_POOLED})
        check_tiled(RandomModel({{4.5, 1, {15, 17}, selection}, {4, 8}}), {3, 3, 2});
}

TEST_P(PotentialSizes, TwentyThousandCentresLarge) {
    check_tiled(RandomModel(on_gpu() ? wide_recipe() : Recipe{Recipe().search, {4, 8}}), {7, 7, 7});
}

TEST_P(PotentialSizes, HundredsOfSmallFrames) {
    Random random(1);
    std::vector<Input> frames;
    frames.reserve(300);
    for (int f = 0; f < 300; ++f)
        frames.push_back(shaken_grid(random, random.below(3), cube(random.between(7, 9)), 2));
    const Input input = with_parameters(joined(frames));
    const Result expected = reference(model_with_parameters(), input);
    ASSERT_TRUE(succeeded(expected));
    for (int64_t chunk_atoms : {0, 500})
        expect_same(Evaluator(target(), model_with_parameters(), {chunk_atoms}).evaluate(input),
                    expected, input);
}

TEST_P(PotentialSizes, RowsOfHundredsOfNeighbours) {
    Random random(1);
    const Input dense = shaken_grid(random, 2, cube(3.6), 2);
    for (const std::vector<int32_t> &sel : {std::vector{700, 700}, {150, 40}}) {
        Result r = check(RandomModel({{9, 1, sel}, {4, 8}}), dense);
        EXPECT_GT(r.report.max_neighbors, 500);
        EXPECT_EQ(r.report.cut_rows, sel[0] == 700 ? 0 : 8);
    }
}

// The fast paths skip channels that only closer pairs than those at hand would need.
TEST_P(PotentialSizes, AClosePairElsewhereChangesNoBit) {
    auto dimer = [](double r) { return frame({0, 0, 0, r, 0, 0}, cube(12), {0, 1}); };
    for (int64_t axis : {6, 16}) {
        const RandomModel model({Recipe().search, {6, 12, 64}, {40, 40}, axis});
        Evaluator evaluator(target(), model);
        evaluator.deterministic = true;
        for (const Input &input :
             {crystal(2, 4.4), crystal(on_gpu() ? 7 : 2, 3.7), usual_frame()}) {
            Values first;
            for (double r : {5.0, 2.0, 1.3, 0.9, 0.5}) {
                SCOPED_TRACE(testing::Message() << input.atoms() << " atoms, a pair at " << r);
                Input both = joined({dimer(r), input});
                both["coord"][6] += 0.1;
                const Result got = evaluator.evaluate(both);
                ASSERT_TRUE(succeeded(got));
                if (input.atoms() < 100) expect_same(got, reference(model, both), both);
                const Values forces(got["force"].begin() + 6, got["force"].end());
                if (first.empty()) first = forces;
                EXPECT_EQ(forces, first);
            }
        }
    }
}

TEST_P(PotentialSizes, TheChunkSizeChangesNothing) {
    const Input input = with_parameters(usual_batch());
    const Result expected = reference(model_with_parameters(), input);
    for (int64_t chunk_atoms : {1, 17, 500}) {
        SCOPED_TRACE(testing::Message() << "chunks of " << chunk_atoms);
        expect_same(Evaluator(target(), model_with_parameters(), {chunk_atoms}).evaluate(input),
                    expected, input);
    }
}

TEST_P(PotentialSizes, DeterministicBitsForAnyRunThreadsAndChunks) {
    for (const Input &frames : {usual_batch(), long_batch()}) {
        const Input input = with_parameters(frames);
        Result first;
        for (const Settings &settings : {Settings{}, {0, 1}, {17}, {500}}) {
            SCOPED_TRACE(testing::Message()
                         << input.atoms() << " atoms, chunks of " << settings.chunk_atoms
                         << ", threads " << settings.threads);
            Evaluator evaluator(target(), model_with_parameters(), settings);
            evaluator.deterministic = true;
            if (first.arrays.empty()) {
                first = evaluator.evaluate(input);
                expect_same(first, reference(model_with_parameters(), input), input);
            }
            expect_identical(evaluator.evaluate(input), first);
        }
    }
}
