// DPA-1's attention layers. The Python tests hold the reference to DeePMD-kit's results for them.
#include "potential_suite.h"
#include "random_parts.h"

#include <cmath>

namespace {

Part attending(int64_t gate = -1, int64_t slots = 64, const std::string &selection = "mixed") {
    Part part = part_of("se_e2_a", 4.5, {slots, 0}, selection);
    part.gate = gate;
    part.type_inputs = gate < 0;
    part.layers = 2;
    return part;
}

const RandomModel &smooth_model() {
    static const RandomModel model(random_arrays({attending(1), part_of("constant")}));
    return model;
}

// Eight atoms in a cell so small that each has about that many neighbours within 4.5.
Input frame_with(double neighbors) {
    Random random(2);
    return shaken_grid(random, 2, cube(std::cbrt(8 * 382 / neighbors)), 2);
}

// Its statistics are those of rows that long, so they are not crowded.
Part for_long_rows(Part part) {
    part.more["dstd"] = filled(0.3, {2, 4});
    return part;
}

class PotentialAttention : public OnPotential {
  protected:
    static Result check_model(const RandomModel &model, const Input &input = usual_batch()) {
        Result r = check(model, input);
        EXPECT_TRUE(succeeded(r));
        EXPECT_GT(largest_of(r["force"]), 0.02) << "too weak a model to show an error";
        return r;
    }
    static Result check_part(const Part &part, const Input &input = usual_batch()) {
        return check_model(RandomModel(random_arrays({part})), input);
    }
};

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialAttention, testing::ValuesIn(every_target()), mode_name);

TEST_P(PotentialAttention, SmoothOrNotAndInTheGraphForm) {
    EXPECT_EQ(check_model(smooth_model()).report.crowded_rows, 0);
    for (const Part &part : {attending(), attending(2), attending(1, 64, "all")})
        EXPECT_EQ(check_part(part).report.crowded_rows, 0);
}

TEST_P(PotentialAttention, EachOptionExclusionsAndCutRows) {
    Part part = attending(1, 20);
    part.layers = 3;
    part.width = 23;
    part.more = {{"attention.masked", integers({1}, {})},
                 {"attention.cosine", integers({0}, {})},
                 {"attention.scale", filled(-3, {})},
                 {"pair_rule", integers({0, 1, 2, 0}, {2, 2})},
                 {"protection", filled(0.1, {})}};
    EXPECT_GT(check_part(part).report.cut_rows, 0);
    part.gate = 0;
    part.layers = 1;
    part.more["attention.scale"] = filled(0.3, {});
    part.more["attention.normalize"] = integers({0}, {});
    check_part(part);
}

// Trained weights do decay that far.
TEST_P(PotentialAttention, LengthsBelowTheFloor) {
    Part part = attending();
    part.more = {{"attention.floor", filled(1.1, {})}};
    check_part(part, usual_frame());
}

TEST_P(PotentialAttention, InAHybridWithAPairTable) {
    Part shorter = attending(0, 20);
    shorter.rcut = 3.4;
    shorter.more = {{"reach", filled(4.5, {})}};
    check_model(RandomModel(
        with_pair_table(random_arrays({Part{}, shorter, attending(1), part_of("constant")}))));
}

// A GPU has kernels for 64, 112 and 128 channels, and one for any number.
TEST_P(PotentialAttention, Widths) {
    const std::vector<std::pair<int64_t, int64_t>> all = {
        {37, 128}, {100, 128}, {120, 256}, {128, 128}, {130, 9}};
    for (const auto &[channels, width] : all) {
        if (!on_gpu() && channels > 37) break;
        SCOPED_TRACE(channels);
        Part part = for_long_rows(attending(1, 140));
        part.channels = channels;
        part.width = width;
        EXPECT_EQ(check_part(part, joined({frame_with(30), frame_with(90), frame_with(125)}))
                      .report.crowded_rows,
                  0);
    }
}

TEST_P(PotentialAttention, RowsTooLongForTheChipAndEmptyOnes) {
    Part part = for_long_rows(attending(-1, 300));
    part.channels = on_gpu() ? 100 : 8;
    part.layers = on_gpu() ? 2 : 1;
    const Result got = check_part(
        part, joined({frame_with(260), frame_with(150), frame_with(0.5), frame_with(4)}));
    EXPECT_GT(got.report.max_neighbors, 224);
    EXPECT_EQ(got.report.crowded_rows, 0);
}

// The first call's rows overflow.
TEST_P(PotentialAttention, AllNeighboursCountUpToALimit) {
    const RandomModel model(random_arrays({for_long_rows(attending(1, 64, "all"))}));
    const Input input = joined({frame_with(140), usual_frame()});
    const Result expected = reference(model, input);
    Evaluator evaluator(target(), model);
    for (int call = 0; call < 2; ++call)
        expect_same(evaluator.evaluate(input), expected, input);
    EXPECT_TRUE(failed(evaluator.evaluate(frame_with(1300)), ENVMAT_ERROR_NOT_FINITE,
                       "attention layers take at most 1024"));
}

TEST_P(PotentialAttention, ClosePairsAndSqueezedCrystals) {
    Input close = usual_frame();
    for (int k = 0; k < 3; ++k)
        close["coord"][3 + k] = close["coord"][k] + 0.1;
    const Result got =
        check_model(smooth_model(), joined({close, crystal(1, 2.4), crystal(1, 1.2)}));
    EXPECT_TRUE(on_reference() || got.report.crowded_rows >= 2);
}

TEST_P(PotentialAttention, ChunksListsVirtualAtomsEnsemblesAndOnlyEnergies) {
    const RandomModel &model = smooth_model();
    Input input = long_batch();
    input["atype"][5] = -1;
    const Result expected = reference(model, input);
    Evaluator whole(target(), model), chunked(target(), model, {150, 2});
    whole.deterministic = chunked.deterministic = true;
    const Result first = whole.evaluate(input);
    expect_same(first, expected, input);
    expect_identical(chunked.evaluate(input), first);
    expect_same(evaluate(model, input, {"atom_energy"}), expected, input);
    check_model(model, as_rank(usual_frame(), 5));
    expect_same(Evaluator(target(), model, {0, 3, false, {}, {&usual_model()}})
                    .evaluate(usual_frame(), {"force", "deviation"}),
                reference(model, usual_frame()), usual_frame());
}

TEST_P(PotentialAttention, ForcesAreTheEnergysGradient) {
    if (mixed()) GTEST_SKIP() << "differences need float64";
    const Input input = frame_with(30);
    const Values way = Random(4).values(int64_t(input["coord"].size()));
    const auto energy_at = [&](double step) {
        Input moved = input;
        for (size_t k = 0; k < way.size(); ++k)
            moved["coord"][k] += step * way[k];
        return evaluate(smooth_model(), moved, {"energy"})["energy"][0];
    };
    EXPECT_NEAR((energy_at(-1e-5) - energy_at(1e-5)) / 2e-5,
                inner(evaluate(smooth_model(), input)["force"], way), 1e-7);
}

TEST_P(PotentialAttention, NeedsTwoGigabytesAndUnderAKilobyteAnAtomLarge) {
    if (!on_gpu()) GTEST_SKIP() << "only a GPU keeps tapes for many centres";
    Part part = attending(-1, 120);
    part.channels = 100;
    part.width = 128;
    const RandomModel model(random_arrays({part}));
    Evaluator evaluator(target(), model);
    envmat_capacity capacity{sizeof capacity, 1, 1000000};
    EXPECT_EQ(envmat_reserve(evaluator.workspace, &capacity, nullptr), ENVMAT_OK);
    EXPECT_LT(evaluator.counters().total_bytes, 3000000000U);
}

TEST(AttentionArrays, ThoseThatDoNotFitAreRefusedByName) {
    const std::vector<std::pair<std::string, NamedArray>> faults = {
        {"attention.1.bias", filled(0, {14})},
        {"attention.1.epsilon", filled(0, {})},
        {"attention.floor", filled(-1, {})},
        {"sel", integers({1025, 0}, {2})}};
    for (const auto &[name, array] : faults) {
        Part part = attending();
        part.more = {{name, array}};
        EXPECT_TRUE(failed(create_model(random_arrays({part})), ENVMAT_ERROR_MODEL, name));
    }
    EXPECT_TRUE(failed(create_model(random_arrays({attending(-1, 9, "by_type")})),
                       ENVMAT_ERROR_MODEL, "mixed or all"));
}

// These are DeePMD-kit's results. The file also seeds the fuzzer.
TEST(AttentionArrays, AStoredModelKeepsItsResults) {
    const MadeModel made = load_model(stored_model("attention.envmat"));
    ASSERT_TRUE(succeeded(made));
    const Input input = frame({0, 0, 0, 1.5, 0, 0, 0.3, 1.8, 0.4}, {}, {0, 1, 1});
    for (int32_t backend : {ENVMAT_BACKEND_REFERENCE, ENVMAT_BACKEND_CPU}) {
        const Result r = run_model(made.model.get(), backend, ENVMAT_MODE_FLOAT64, input);
        EXPECT_NEAR(r["atom_energy"][0], -6.21946018203, 1e-7);
        EXPECT_NEAR(r["force"][4], -0.00722416905, 1e-7);
    }
}
