// Models that give values. The Python tests hold the reference to DeePMD-kit's results for them.
#include "potential_suite.h"
#include "random_dpa3.h"
#include "random_dpa4c.h"
#include "random_parts.h"

#include <cmath>

namespace {

struct Head {
    std::string quantity;
    int64_t width;
    bool flag = false; // diagonal, or intensive
    double size = 1;   // of the values

    int64_t outputs(int64_t nvectors) const {
        if (quantity == "polar" && !flag) return nvectors * (nvectors + 1) / 2;
        return quantity == "dipole" || quantity == "polar" ? nvectors : width;
    }
};

const Head DIPOLE{"dipole", 3}, POLAR{"polar", 9}, DIAGONAL{"polar", 9, true}, DOS{"dos", 37},
    MEAN{"property", 2, true};

// Puts the head in place of each fitting network's last layer.
NamedArrays with_head(NamedArrays arrays, const Head &head, int64_t nvectors) {
    Random random(5);
    const int64_t ntypes = arrays["fitting.network"].shape[0], outputs = head.outputs(nvectors);
    for (auto &[name, array] : arrays) {
        if (name.find("fitting.") != 0 || array.shape.empty() || array.shape.back() != 1) continue;
        const int64_t rows = array.shape[0];
        array.shape.back() = outputs;
        array = reals(random.values(rows * outputs), array.shape);
    }
    Values scale, shift;
    for (int64_t k = 0; k < ntypes * head.width; ++k) {
        const int64_t type = k / head.width;
        scale.push_back(head.size * double(type + 1));
        const bool shifted = head.quantity != "dipole" && k % head.width % 4 == 0;
        shift.push_back(shifted ? 0.1 * head.size : 0);
    }
    arrays.erase("energy_bias");
    arrays["quantity"] = text(head.quantity);
    arrays["head.scale"] = reals(scale, {ntypes, head.width});
    arrays["head.shift"] = reals(shift, {ntypes, head.width});
    if (head.flag)
        arrays[head.quantity == "polar" ? "head.diagonal" : "head.intensive"] = integers({1}, {});
    return arrays;
}

NamedArrays on_parts(const Head &head, const std::vector<Part> &parts = {Part{}}) {
    int64_t nvectors = 0;
    for (const Part &part : parts)
        nvectors += part.kind == "se_e2_a" ? part.channels : 0;
    return with_head(random_arrays(parts), head, nvectors);
}

NamedArrays on_dpa3(const Head &head, const Dpa3 &shape = {}) {
    return with_head(shape.arrays(), head, shape.edge);
}

Input weighted(Input input, const Head &head) {
    input["value_weights"] = Random(6).values(input.nframes() * head.width);
    return input;
}

NamedArrays of_first_type(NamedArrays arrays) {
    arrays["fitting.network"] = integers({0, -1}, {2});
    return arrays;
}

Part with_channels(int64_t channels) {
    Part part;
    part.channels = channels;
    return part;
}

Part attending() {
    Part part = part_of("se_e2_a", 4, {64, 0}, "mixed");
    part.type_inputs = true;
    part.layers = 1;
    return part;
}

// Its first two atoms differ in type, and by 0.1 Å along each axis.
Input with_close_pair(Input input) {
    input["atype"][0] = 0;
    input["atype"][1] = 1;
    for (int k = 0; k < 3; ++k)
        input["coord"][3 + k] = input["coord"][k] + 0.1;
    return input;
}

const Names VALUES = {"value", "atom_value"},
            WEIGHED = {"value", "atom_value", "energy", "force", "virial", "atom_virial"};

// A model with its head, for each way that a GPU has from the search to the values.
std::vector<std::pair<NamedArrays, Head>> each_engine() {
    return {{on_parts(POLAR, {with_channels(40)}), POLAR},
            {on_parts(DIPOLE, {part_of("se_e2_r"), Part{}, attending()}), DIPOLE},
            {with_head(Dpa4c{}.arrays(), MEAN, 0), MEAN},
            {on_dpa3(POLAR), POLAR}};
}

class PotentialHeads : public OnPotential {
  protected:
    static Result plainly(const RandomModel &model, const Input &input) {
        return Evaluator(target().reference(), model).evaluate(input, WEIGHED);
    }

    static void expect_near(const Result &got, const Result &expected) {
        for (const auto &[name, values] : got.arrays)
            EXPECT_TRUE(near(values, expected[name], accuracy())) << name;
    }

    static Result check_head(const NamedArrays &arrays, const Head &head,
                             const Input &frames = usual_batch()) {
        SCOPED_TRACE(head.quantity + (head.flag ? ", with its flag" : ""));
        const RandomModel model(arrays);
        const Input input = weighted(frames, head);
        Result got = evaluate(model, input, WEIGHED);
        const Result expected = plainly(model, input);
        EXPECT_TRUE(succeeded(got));
        EXPECT_GT(largest_of(got["force"]), 1e-3 * head.size) << "too weak to show an error";
        expect_same_report(got, expected);
        expect_near(got, expected);
        // Otherwise a GPU takes the neighbours in the order in which it finds them.
        Evaluator ordered(target(), model);
        ordered.deterministic = target().backend == ENVMAT_BACKEND_CUDA;
        const Result alone = ordered.evaluate(frames, {"value"});
        expect_near(alone, expected);
        expect_identical(alone, ordered.deterministic ? ordered.evaluate(input, WEIGHED) : got);
        return got;
    }
};

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialHeads, testing::ValuesIn(every_target()), mode_name);

TEST_P(PotentialHeads, EachQuantityOnAllChannelsAndOnFewer) {
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL, DOS, MEAN})
        for (const Part &part : {Part{}, with_channels(40)})
            check_head(on_parts(head, {part}), head);
}

TEST_P(PotentialHeads, OnHybridsAndAttention) {
    const std::vector<Part> parts = {part_of("se_e2_r"), with_channels(24), attending(),
                                     part_of("constant")};
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL})
        check_head(on_parts(head, parts), head, usual_frame());
    check_head(on_parts(DOS, {part_of("se_e3", 3, {12, 12})}), DOS, usual_frame());
}

// Atoms without values still pass messages, and so feel the derivatives.
TEST_P(PotentialHeads, OnDpa3) {
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL, DOS, MEAN})
        check_head(of_first_type(on_dpa3(head)), head);
    Dpa3 sequential{20, 33, 4, 3};
    sequential.flags = {"sequential"};
    for (const Dpa3 &shape : {sequential, Dpa3{32, 64, 32}, Dpa3{10, 6, 0, 1}})
        check_head(on_dpa3(POLAR, shape), POLAR, usual_frame());
}

TEST_P(PotentialHeads, OnDpa4c) {
    for (const Head &head : {DOS, MEAN})
        check_head(with_head(Dpa4c{}.arrays(), head, 0), head);
}

TEST_P(PotentialHeads, TheBoundsAreRelativeToValuesOfAnySize) {
    for (double size : {1e-6, 1e6}) {
        const Head vector{"dipole", 3, false, size}, plain{"dos", 5, false, size};
        check_head(on_parts(vector), vector);
        check_head(with_head(Dpa4c{}.arrays(), plain, 0), plain);
    }
}

TEST_P(PotentialHeads, ClosePairsSqueezedCrystalsAndGhosts) {
    Random random(2);
    for (const Input &input : {with_close_pair(usual_frame()), shaken_grid(random, 2, cube(1.8), 2),
                               as_rank(usual_frame(), 5)})
        check_head(on_parts(POLAR), POLAR, input);
}

TEST_P(PotentialHeads, CrowdedCentresOfEveryFormAndOfOtherTypes) {
    const Input close = with_close_pair(usual_frame());
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL, DOS})
        for (const std::vector<Part> &parts :
             {std::vector<Part>{with_channels(40)}, {part_of("se_e2_r"), Part{}, attending()}}) {
            const Result got = check_head(of_first_type(on_parts(head, parts)), head, close);
            EXPECT_EQ(got.report.crowded_rows, on_reference() ? 0 : 1);
        }
}

// A GPU gathers their edges anew.
TEST_P(PotentialHeads, RowsThatOverflow) {
    Part open = part_of("se_e2_a", 4.5, {200, 200}, "all");
    open.gate = 1;
    Random random(1);
    const Input dense = joined({shaken_grid(random, 3, cube(4.5), 2), usual_frame()});
    for (const auto &[arrays, head] : {std::pair{on_parts(POLAR, {open}), POLAR},
                                       {on_parts(DIPOLE, {Part{}, open}), DIPOLE},
                                       {with_head(Dpa4c{}.arrays(), DOS, 0), DOS}}) {
        const Result got = check_head(of_first_type(arrays), head, dense);
        EXPECT_TRUE(got.report.crowded_rows > 0 || target().backend != ENVMAT_BACKEND_CUDA);
    }
}

TEST_P(PotentialHeads, MoreValuesThanABlockHasThreads) {
    const Head wide{"property", 300, true};
    check_head(on_parts(wide), wide, long_batch());
}

// These sizes take a GPU through its ways to share out tiles, layers and a frame's sum.
TEST_P(PotentialHeads, CopiesOfAFrameHaveCopiesOfItsValues) {
    if (on_reference()) GTEST_SKIP() << "the reference compares all pairs";
    for (const auto &[arrays, head] : each_engine()) {
        const RandomModel model(arrays);
        const Result one = plainly(model, weighted(usual_frame(), head));
        for (const int side : {2, 3, 5}) {
            SCOPED_TRACE(head.quantity + ", side " + std::to_string(side));
            const int copies = side * side * side;
            Result all = one;
            for (int n = 1; n < copies; ++n) {
                for (const char *name : {"atom_value", "force"})
                    all.arrays[name].insert(all[name].end(), one[name].begin(), one[name].end());
                if (head.quantity != "property")
                    all.arrays["value"] = plus(all["value"], 1, one["value"]);
            }
            const Input input = weighted(tiled(usual_frame(), side, side, side), head);
            expect_near(evaluate(model, input, VALUES), all);
            expect_near(evaluate(model, input, {"value", "force"}), all);
        }
    }
}

TEST_P(PotentialHeads, ChunksAndHostArraysChangeNoBitAndAllocateNothingAfterReserve) {
    for (const auto &[arrays, head] : each_engine()) {
        const RandomModel model(of_first_type(arrays));
        const Input input = weighted(with_close_pair(usual_batch()), head);
        Evaluator whole(target(), model), chunked(target(), model, {17}, {0, 2000});
        whole.deterministic = chunked.deterministic = true;
        chunked.spot = [](const std::string &) { return Spot{ENVMAT_MEMORY_PAGEABLE}; };
        const Result first = whole.evaluate(input, WEIGHED);
        expect_near(first, plainly(model, input));
        const envmat_capacity capacity{sizeof capacity, input.nframes(), input.atoms(), 0, 1};
        ASSERT_EQ(envmat_reserve(chunked.workspace, &capacity, nullptr), ENVMAT_OK);
        const uint64_t allocations = chunked.counters().allocations;
        for (const Names &wanted : {WEIGHED, VALUES, Names{"atom_value"}, Names{"energy"}})
            expect_identical(chunked.evaluate(input, wanted), first);
        const bool counts_edges = arrays.count("edges.rcut"); // DPA-3 grows with those
        EXPECT_TRUE(chunked.counters().allocations == allocations || counts_edges);
    }
}

TEST_P(PotentialHeads, OtherTypesAndVirtualAtomsGiveZerosAndLeaveTheMean) {
    Input input = usual_frame();
    input["atype"][5] = -1;
    for (const NamedArrays &arrays : {on_parts(MEAN), with_head(Dpa4c{}.arrays(), MEAN, 0)}) {
        const Result got = check_head(of_first_type(arrays), MEAN, input);
        double sum = 0, count = 0;
        for (int64_t i = 0; i < input.centres(); ++i) {
            EXPECT_EQ(got["atom_value"][2 * i] != 0, input["atype"][i] == 0);
            sum += got["atom_value"][2 * i];
            count += input["atype"][i] == 0;
        }
        EXPECT_NEAR(got["value"][0], sum / count, 1e-12);
    }
}

TEST_P(PotentialHeads, AFrameAtFaultHasNoValue) {
    Input input = usual_batch();
    input["atype"][30] = 2;
    const Result got = evaluate(RandomModel(on_parts(DIPOLE)), input, {"value"});
    EXPECT_EQ(got.status, ENVMAT_ERROR_TYPE);
    for (int k = 0; k < 9; ++k)
        EXPECT_EQ(std::isnan(got["value"][k]), k / 3 == 1);
}

// An infinite parameter may leave a network's outputs finite.
TEST_P(PotentialHeads, ACentreAtFaultHasNoValuesWhateverItsType) {
    Dpa4c dpa4c;
    dpa4c.naparam = 1;
    const RandomModel model(of_first_type(with_head(dpa4c.arrays(), DOS, 0)));
    for (const double type : {0, 1}) {
        Input input = weighted(usual_batch(), DOS);
        input["aparam"] = Random(7).values(input.centres());
        input["atype"][30] = type;
        input["aparam"][30] = INFINITY;
        const Result got = evaluate(model, input, VALUES), expected = plainly(model, input);
        EXPECT_TRUE(failed(got, ENVMAT_ERROR_NOT_FINITE, "atom 3"));
        expect_near(got, expected);
    }
}

TEST_P(PotentialHeads, AStrictModelHasNoValuesForRowsThatItCuts) {
    const RandomModel model(on_parts(DIPOLE, {Part{}, part_of("se_e2_a", 4, {12, 12})}));
    const Settings strict = {0, 3, true};
    const Result got = Evaluator(target(), model, strict).evaluate(usual_batch(), VALUES);
    EXPECT_EQ(got.status, ENVMAT_ERROR_CUT);
    expect_near(got,
                Evaluator(target().reference(), model, strict).evaluate(usual_batch(), VALUES));
}

TEST_P(PotentialHeads, VectorsAndTensorsTurnWithTheFrame) {
    const Values turn = {0.36, 0.48, -0.8, -0.8, 0.6, 0, 0.48, 0.64, 0.6};
    Part part;
    part.more = {{"davg", filled(0, {2, 4})}, {"dstd", filled(0.08, {2, 4})}};
    Input turned = usual_frame();
    for (const char *name : {"coord", "cell"})
        turned[name] = transformed(turned[name], turn);
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL}) {
        const RandomModel model(on_parts(head, {part}));
        Values expected =
            transformed(evaluate(model, usual_frame(), {"atom_value"})["atom_value"], turn);
        for (size_t k = 0; k < expected.size() && head.width == 9; k += 9)
            for (size_t ab : {1, 2, 5})
                std::swap(expected[k + ab], expected[k + ab % 3 * 3 + ab / 3]);
        if (head.width == 9) expected = transformed(expected, turn);
        EXPECT_TRUE(
            near(evaluate(model, turned, {"atom_value"})["atom_value"], expected, accuracy()));
    }
}

TEST_P(PotentialHeads, ForcesAreTheGradientOfTheWeightedSum) {
    if (mixed()) GTEST_SKIP() << "differences need float64";
    for (const Head &head : {DIPOLE, POLAR, DIAGONAL, DOS}) {
        const RandomModel model(on_parts(head));
        const Input input = weighted(usual_frame(), head);
        const Values way = Random(4).values(int64_t(input["coord"].size()));
        const auto sum_at = [&](double step) {
            Input moved = input;
            moved["coord"] = plus(input["coord"], step, way);
            return inner(evaluate(model, moved, {"value"})["value"], input["value_weights"]);
        };
        const Values force = evaluate(model, input, {"force"})["force"];
        EXPECT_NEAR((sum_at(-1e-5) - sum_at(1e-5)) / 2e-5, inner(force, way),
                    1e-6 * largest_of(force));
    }
}

TEST_P(PotentialHeads, AModelOfTheWrongKindIsNamed) {
    const RandomModel dipole(on_parts(DIPOLE));
    EXPECT_TRUE(failed(evaluate(dipole, usual_frame(), {"force"}), ENVMAT_ERROR_PARAMETER,
                       "gives a dipole, and not an energy"));
    EXPECT_TRUE(failed(evaluate(dipole, usual_frame(), {"descriptor"}), ENVMAT_ERROR_PARAMETER,
                       "gives a dipole, and has no descriptor"));
    Evaluator evaluator(target(), usual_model());
    Call call;
    evaluator.prepare(call, usual_frame(), {"force"});
    envmat_evaluate_args args = evaluator.args_of(call);
    args.value = args.force;
    envmat_error error;
    EXPECT_EQ(envmat_evaluate(evaluator.workspace, &call.batch, &args, &error),
              ENVMAT_ERROR_PARAMETER);
    EXPECT_STREQ(error.message, "value is given, but the model gives an energy");
    EXPECT_THROW(usual_model().plan(target(), {0, 3, false, {}, {&dipole}}), std::runtime_error);
}

TEST(HeadArrays, ThoseThatDoNotFitAreRefusedByName) {
    const std::vector<std::tuple<std::string, NamedArray, std::string>> faults = {
        {"quantity", text("spin"), "quantity"},
        {"quantity", text("dipole"), "head.shift has 9 columns"},
        {"head.diagonal", integers({1}, {}), "with 8 outputs"},
        {"head.scale", filled(1, {2, 3}), "head.scale"},
        {"head.intensive", integers({1}, {}), "head.intensive"},
        {"energy_bias", filled(0, {2}), "no energy_bias"}};
    for (const auto &[name, array, words] : faults) {
        NamedArrays arrays = on_parts(POLAR);
        arrays[name] = array;
        const MadeModel made = create_model(arrays);
        EXPECT_TRUE(made.status && failed(made, made.status, words))
            << name << ": " << made.message();
    }
    EXPECT_TRUE(
        failed(create_model(with_pair_table(on_parts(DOS))), ENVMAT_ERROR_MODEL, "no pair_table"));
    EXPECT_TRUE(failed(create_model(with_head(random_arrays({part_of("se_e2_r")}), DIPOLE, 8)),
                       ENVMAT_ERROR_MODEL, "needs a part of the kind se_e2_a"));
    EXPECT_TRUE(failed(create_model(with_head(Dpa4c{}.arrays(), DIPOLE, 8)), ENVMAT_ERROR_MODEL,
                       "DPA4C has no vectors"));
}
