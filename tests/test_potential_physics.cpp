// What holds for any potential: forces are slopes, symmetries, and no jumps.
#include "potential_suite.h"
#include "random_dpa4c.h"

#include <algorithm>
#include <cmath>

POTENTIAL_SUITE(PotentialPhysics, every_target);

namespace {

// Differences of energies would lose digits to the bias.
Recipe unbiased() {
    Recipe recipe;
    recipe.bias = 0;
    return recipe;
}

NamedArrays unbiased_dpa4c() {
    NamedArrays arrays = Dpa4c{16, 3, 3}.arrays();
    arrays.erase("energy_bias");
    return arrays;
}

Input transformed(Input input, const Values &matrix) {
    for (const char *name : {"coord", "cell"})
        input[name] = ::transformed(input[name], matrix);
    return input;
}

// Each coordinate in turn, and then each component of the strain.
Input changed(Input input, int64_t which, double step) {
    if (which < 3 * input.atoms()) {
        input["coord"][which] += step;
        return input;
    }
    Values strain = cube(1);
    const int64_t k = which - 3 * input.atoms();
    strain[k % 3 * 3 + k / 3] += step / 4; // it acts on pairs of up to rcut
    return transformed(input, strain);
}

} // namespace

TEST_P(PotentialPhysics, ForcesAndVirialAreSlopesOfTheEnergy) {
    Random random(2);
    const Input input = shaken_grid(random, 2, {5, 0, 0, 1, 4.8, 0, -0.5, 1, 5.2}, 2);
    // The mixed mode's energy is rough at 1e-6, so its steps are long.
    const double step = mixed() ? 1e-2 : 1e-4, tolerance = mixed() ? 2e-3 : 1e-7;
    const int64_t coordinates = 3 * input.atoms();
    std::vector<Input> frames;
    for (int64_t which = 0; which < coordinates + 9; ++which)
        for (double steps : {-2, -1, 1, 2})
            frames.push_back(changed(input, which, steps * step));

    for (const RandomModel &model : {RandomModel(unbiased()), RandomModel(unbiased_dpa4c())}) {
        const Result r = evaluate(model, input),
                     around = evaluate(model, joined(frames), {"energy"});
        ASSERT_TRUE(succeeded(around));
        ASSERT_EQ(around.report.cut_rows, 0);
        const double limit = tolerance * std::fmax(largest_of(r["force"]), 1);
        for (int64_t which = 0; which < coordinates + 9; ++which) {
            double slope = inner(rows_of(around["energy"], 4, which), {1, -8, 8, -1}) / (12 * step);
            if (which < coordinates)
                EXPECT_NEAR(r["force"][which], -slope, limit) << "force " << which;
            else
                EXPECT_NEAR(r["virial"][which - coordinates] / 4, -slope, limit)
                    << "virial " << which - coordinates;
        }
    }
}

TEST_P(PotentialPhysics, ThePartsAddUp) {
    const Input input = usual_frame();
    const Result r = evaluate(usual_model(), input);
    for (const auto &[name, total] :
         Arrays{{"atom_energy", r["energy"]}, {"atom_virial", r["virial"]}, {"force", {0, 0, 0}}}) {
        Values sums(total.size());
        for (size_t k = 0; k < r[name].size(); ++k)
            sums[k % sums.size()] += r[name][k];
        // The sums are in float64 in both modes.
        EXPECT_LT(largest_of(plus(sums, -1, total)), name == "atom_energy" ? 1e-7 : 1e-9) << name;
    }
}

TEST_P(PotentialPhysics, MovingAndReorderingAtomsChangesNothing) {
    const Input input = usual_frame();
    Input other = input;
    const Result r = evaluate(usual_model(), input);
    Arrays expected = r.arrays;
    auto reverse_rows = [&](Values &values) {
        const auto width = static_cast<int64_t>(values.size()) / input.atoms();
        std::reverse(values.begin(), values.end());
        for (auto row = values.begin(); row != values.end(); row += width)
            std::reverse(row, row + width);
    };
    for (const char *name : {"coord", "atype"})
        reverse_rows(other[name]);
    for (const char *name : {"force", "atom_energy", "atom_virial", "descriptor"})
        reverse_rows(expected[name]);
    // So far that float32 would not resolve a pair.
    for (size_t k = 0; k < other["coord"].size(); ++k)
        other["coord"][k] += 31415.9 * static_cast<double>(k % 3 + 1);
    expect_close(evaluate(usual_model(), other).arrays, expected, other);
}

TEST_P(PotentialPhysics, ForcesTurnWithTheFrame) {
    Recipe recipe;
    recipe.isotropic = true;
    const RandomModel model(recipe);
    const Input input = usual_frame();
    const Result r = evaluate(model, input);
    const Values rotation = plus(Values(9), 1.0 / 3, {2, -1, 2, 2, 2, -1, -1, 2, 2});
    for (double sign : {1, -1}) {
        const Values matrix = plus(Values(9), sign, rotation);
        Values virial = ::transformed(r["virial"], matrix);
        for (auto [a, b] : {std::pair{1, 3}, {2, 6}, {5, 7}})
            std::swap(virial[a], virial[b]);
        expect_close(evaluate(model, transformed(input, matrix)).arrays,
                     {{"energy", r["energy"]},
                      {"atom_energy", r["atom_energy"]},
                      {"descriptor", r["descriptor"]},
                      {"force", ::transformed(r["force"], matrix)},
                      {"virial", ::transformed(virial, matrix)}},
                     input);
    }
}

TEST_P(PotentialPhysics, ANeighbourFadesOutAtTheCutoff) {
    const Values depths = {-1, -1e-9, 0, 1e-12, 1e-7, 1e-4, 1e-2, 0.1, 0.5};
    std::vector<Input> frames;
    for (double depth : depths)
        frames.push_back(frame({0, 0, 0, -1.2, 0.5, 0, 4.5 - depth, 0, 0}, {}, {0, 0, 1}));
    const Result r = check(RandomModel(unbiased()), joined(frames));
    const double rounding = mixed() ? 1e-5 : 1e-12;
    for (size_t k = 1; k < depths.size(); ++k) {
        double depth = std::fmax(depths[k], 0);
        EXPECT_NEAR(r["energy"][k], r["energy"][0], std::pow(depth, 3) + rounding) << depths[k];
        EXPECT_NEAR(r["force"][9 * k + 6], 0, 3 * depth * depth + rounding * 1e-3) << depths[k];
    }
    EXPECT_GT(std::fabs(r["energy"].back() - r["energy"][0]), 1e-4);
}

TEST_P(PotentialPhysics, VerletStepsConserveEnergy) {
    Random random(1);
    const Input cluster = without(shaken_grid(random, 2, cube(4), 2), {"cell"});
    Evaluator evaluator(target(), usual_model());
    Call call;
    evaluator.prepare(call, cluster, {"energy", "force"});
    const double dt = 0.004; // with masses of 1
    Values x = cluster["coord"], v(x.size());
    Result r = evaluator.run(call);
    const double start = r["energy"][0];
    double drift = 0, kinetic = 0;
    for (int step = 0; step < 150; ++step) {
        v = plus(v, dt / 2, r["force"]);
        x = plus(x, dt, v);
        call.inputs["coord"]->write(x);
        r = evaluator.run(call);
        ASSERT_TRUE(succeeded(r));
        v = plus(v, dt / 2, r["force"]);
        kinetic = std::fmax(inner(v, v) / 2, kinetic);
        drift = std::fmax(std::fabs(r["energy"][0] - start + inner(v, v) / 2), drift);
    }
    EXPECT_GT(kinetic, 0.1);
    EXPECT_LT(drift, 5e-4 * kinetic);
}

namespace {

// The usual frame with some pairs of atoms `distance` apart.
Input with_close_pairs(double distance) {
    Input input = usual_frame();
    Random random(4);
    for (int64_t i = 0; i < 60; i += 10) {
        Values d = random.values(3);
        Values x = plus(rows_of(input["coord"], 3, i), distance / std::sqrt(inner(d, d)), d);
        std::copy(x.begin(), x.end(), &input["coord"][3 * (i + 1)]);
    }
    return input;
}

} // namespace

TEST_P(PotentialPhysics, PairsAtHalfAnAngstromAreAsAccurate) {
    Result r = check(usual_model(), joined({with_close_pairs(0.5), with_close_pairs(0.7)}));
    EXPECT_TRUE(succeeded(r));
    EXPECT_NEAR(r.report.min_distance, 0.5, 1e-9);
}

TEST_P(PotentialPhysics, CloserPairsAreAsAccurate) {
    for (double distance : {0.2, 0.03, 1e-3, 2e-6}) {
        SCOPED_TRACE(testing::Message() << "pairs at " << distance);
        EXPECT_TRUE(succeeded(check(usual_model(), with_close_pairs(distance))));
    }
}

TEST_P(PotentialPhysics, AnAtomWithoutNeighboursHasTheEnergyOfUnusedSlots) {
    const Input input = frame({0, 0, 0, 20, 0, 0, 0, 20, 0, 0, 21, 0}, {}, {0, 1, 0, 1});
    const Result r = check(usual_model(), input);
    ASSERT_TRUE(succeeded(r));
    EXPECT_EQ(rows_of(r["force"], 3, 0, 2), Values(6));
    EXPECT_EQ(rows_of(r["atom_virial"], 9, 0, 2), Values(18));
    EXPECT_GT(largest_of(rows_of(r["descriptor"], 64, 0)), 1e-3);
    EXPECT_TRUE(succeeded(check(usual_model(), frame({0, 0, 0}))));
}
