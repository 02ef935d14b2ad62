// The bounds hold at any distance and density, since crowded centres leave the tables.
#include "potential_suite.h"
#include "random_parts.h"

#include <cmath>

POTENTIAL_SUITE(PotentialCrowding, every_target);

namespace {

std::vector<NamedArrays> each_kind() {
    Part gated = part_of("se_e2_a", 4.5, {30, 34}, "mixed"), typed = gated, compressed, ruled;
    gated.gate = 1;
    typed.type_inputs = true;
    compressed.compressed = true;
    ruled.more = {{"pair_rule", integers({0, 1, 2, 0}, {2, 2})}};
    ruled.channels = 40;
    return {random_arrays({Part{}}),
            random_arrays({part_of("se_e2_r")}),
            random_arrays({part_of("se_e3", 3.5, {14, 14})}),
            random_arrays({gated, part_of("constant")}),
            random_arrays({typed}),
            random_arrays({compressed}),
            with_pair_table(random_arrays(
                {ruled, part_of("se_e2_r", 4, {9, 9}), part_of("se_e3", 3, {6, 6})}))};
}

// Every seventh atom comes closer to the one before it, each time by the same ratio.
Input with_close_pairs(Input input, double nearest) {
    Random random(5);
    const int64_t natoms = input.natoms[0];
    for (int64_t i = 1; i < natoms; i += 7) {
        const double r =
            0.9 * std::pow(nearest / 0.9, static_cast<double>(i) / static_cast<double>(natoms));
        const Values way = random.values(3);
        for (int k = 0; k < 3; ++k)
            input["coord"][3 * i + k] =
                input["coord"][3 * i + k - 3] + r * way[k] / std::sqrt(inner(way, way));
    }
    return input;
}

} // namespace

TEST_P(PotentialCrowding, UsualFramesStayInTheTables) {
    for (const NamedArrays &arrays : each_kind())
        EXPECT_EQ(evaluate(RandomModel(arrays), usual_batch()).report.crowded_rows, 0);
}

TEST_P(PotentialCrowding, ClosePairsAndSqueezedCrystalsWithEveryKindOfDescriptor) {
    int kind = 0;
    for (const NamedArrays &arrays : each_kind()) {
        SCOPED_TRACE(kind++);
        const RandomModel model(arrays);
        const Result got =
            check(model, joined({with_close_pairs(usual_frame(), 0.02), usual_frame(2)}));
        EXPECT_TRUE(succeeded(got));
        EXPECT_TRUE(on_reference() ||
                    (got.report.crowded_rows > 0 && got.report.crowded_rows < 64));
        check(model, joined({crystal(1, 3), crystal(1, 2.4), crystal(1, 1.8), crystal(1, 1.2)}));
    }
}

TEST_P(PotentialCrowding, WithParametersChunksListsAndOnlyEnergies) {
    const RandomModel &model = model_with_parameters();
    const Input close = with_close_pairs(usual_frame(), 0.1);
    for (const Input &input :
         {with_parameters(as_rank(close, 5)), with_parameters(tiled(close, 1, 1, 3))}) {
        const Result expected = reference(model, input);
        expect_same(Evaluator(target(), model, {50}).evaluate(input), expected, input);
        expect_same(evaluate(model, input, {"atom_energy"}), expected, input);
    }
    Input faulty = with_parameters(close);
    faulty["aparam"][3 * 57] = NAN;
    EXPECT_TRUE(failed(check(model, faulty), ENVMAT_ERROR_NOT_FINITE, "atom 57"));
}

TEST_P(PotentialCrowding, DeterministicResultsDoNotDependOnChunks) {
    const Input input = with_close_pairs(usual_frame(), 0.1);
    Evaluator whole(target(), usual_model()), chunked(target(), usual_model(), {17, 2});
    whole.deterministic = chunked.deterministic = true;
    const Result first = whole.evaluate(input), second = chunked.evaluate(input);
    expect_same(first, reference(usual_model(), input), input);
    expect_identical(second, first);
    EXPECT_EQ(second.report.crowded_rows, evaluate(usual_model(), input).report.crowded_rows);
}

TEST_P(PotentialCrowding, AnEnsembleKeepsOnlyTheMemberThatNeedsItInFloat64) {
    NamedArrays arrays = random_arrays({Part{}});
    const RandomModel usual(arrays);
    for (const char *name : {"fitting.0.2.weight", "fitting.1.2.weight"})
        arrays[name] = reals(Random(1).values(20, -300, 300), {20, 1});
    const RandomModel strong(arrays);
    const Input input = usual_frame();
    expect_same(Evaluator(target(), strong, {0, 3, false, {}, {&usual}})
                    .evaluate(input, {"atom_energy", "force", "deviation"}),
                reference(strong, input), input);
}

// Quadratic work would take hours.
TEST_P(PotentialCrowding, AFloodOfCoincidentAtomsIsRefused) {
    if (on_reference()) GTEST_SKIP() << "the reference compares all pairs";
    const Input flood = frame(Values(3 * 50000, 1), cube(30));
    EXPECT_EQ(evaluate(usual_model(), flood, {"energy"}).status, ENVMAT_ERROR_COINCIDENT);
}
