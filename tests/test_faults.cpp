// Faults of a frame: their codes and messages, and what the outputs then hold.
#include "suite.h"

#include <algorithm>
#include <cmath>

SUITE(Faults, every_target);

namespace {

constexpr int64_t SECOND_FRAME = 27, THIRD_FRAME = 91; // first atoms in small_batch

void expect_nan_row(const Result &r, int64_t row) {
    const Model model = small_model();
    const std::map<std::string, Values> slots = {
        {"em", Values(4, NAN)},  {"em_deriv", Values(12, NAN)},
        {"rij", Values(3, NAN)}, {"sw", {NAN}},
        {"nlist", {-1}},         {"shift", {0, 0, 0}},
        {"ntype", {2}}};
    for (const auto &[name, slot] : slots) {
        int64_t width = model.nnei() * static_cast<int64_t>(slot.size());
        EXPECT_TRUE(near(rows_of(r[name], width, row), Values(width, slot[0]), 0)) << name;
    }
}

void expect_same_fault(const Result &got, const Result &expected, double tolerance) {
    EXPECT_EQ(got.message(), expected.message());
    for (const auto &[name, values] : expected.arrays)
        EXPECT_TRUE(near(got[name], values, tolerance)) << name;
}

// Spoils the second frame of small_batch, and checks all that a fault promises.
void expect_fault(const Target &target, const std::function<void(Input &)> &spoil, int status,
                  int64_t atom, const std::string &words) {
    Runner runner(target, small_model());
    Input input = small_batch();
    Result sound = runner.compute(input);
    spoil(input);
    Result r = runner.compute(input);
    std::string place = atom < 0 ? "frame 1: " : "frame 1, atom " + std::to_string(atom) + ": ";
    EXPECT_TRUE(failed(r, status, place));
    EXPECT_TRUE(failed(r, status, words));
    EXPECT_EQ(r.error.frame, 1);
    EXPECT_EQ(r.error.atom, atom);
    EXPECT_EQ(r["frame_status"], (Values{0, static_cast<double>(status), 0}));
    for (int64_t i = 0; i < THIRD_FRAME - SECOND_FRAME; ++i)
        if (atom < 0 || i == atom) expect_nan_row(r, SECOND_FRAME + i);
    int64_t width = 4 * small_model().nnei();
    EXPECT_EQ(rows_of(r["em"], width, 0, SECOND_FRAME),
              rows_of(sound["em"], width, 0, SECOND_FRAME));
    EXPECT_EQ(rows_of(r["em"], width, THIRD_FRAME, 8), rows_of(sound["em"], width, THIRD_FRAME, 8));
    EXPECT_EQ(r["nlist"], Runner(target.reference(), small_model()).compute(input)["nlist"]);

    Input equal = with_equal_frames(input);
    expect_same_fault(runner.compute(equal),
                      Runner(target.reference(), small_model()).compute(equal), target.tolerance());

    Result again = runner.compute(small_batch());
    EXPECT_TRUE(succeeded(again));
    EXPECT_EQ(again.arrays, sound.arrays);
}

} // namespace

TEST_P(Faults, CoordinateNotFinite) {
    for (double value : {NAN, INFINITY, -INFINITY})
        expect_fault(
            target(), [&](Input &in) { in["coord"][3 * (SECOND_FRAME + 5) + 1] = value; },
            ENVMAT_ERROR_COORDINATE, 5, "not finite");
}

TEST_P(Faults, CoordinateTooManyCellsOut) {
    double limit = target().single() ? 0x1p10 : 0x1p28;
    expect_fault(
        target(), [&](Input &in) { in["coord"][3 * (SECOND_FRAME + 63)] = -9 * (limit + 2); },
        ENVMAT_ERROR_COORDINATE, 63, "outside the cell");
    Model model{2, 0.5, {2}};
    Result r = check(model, frame({0, 0, 0, 8 * (limit - 1) + 1, 0, 0}, cube(8)));
    EXPECT_EQ(distances(r, model, 0), Values{1});
}

TEST_P(Faults, TypeOutOfRange) {
    expect_fault(
        target(), [](Input &in) { in["atype"][SECOND_FRAME] = 2; }, ENVMAT_ERROR_TYPE, 0, "ntypes");
}

TEST_P(Faults, AWideTypeIsNotNarrowed) {
    Runner runner(target(), small_model());
    runner.dtypes["atype"] = ENVMAT_INT64;
    for (Input input : {small_batch(), with_equal_frames(small_batch())}) {
        input["atype"][3] = -1;
        Result expected = compute(small_model(), input);
        Arrays given = {
            {"nlist", expected["nlist"]}, {"rij", expected["rij"]}, {"net_deriv", expected["em"]}};
        input["atype"][3] = -0x1p32; // both of these would be 0
        EXPECT_EQ(runner.compute(input)["em"], expected["em"]);
        EXPECT_TRUE(succeeded(runner.derive(Derivative::forces, input, given, {"force"})));
        input["atype"][3] = 0x1p32;
        EXPECT_TRUE(failed(runner.compute(input), ENVMAT_ERROR_TYPE, "frame 0, atom 3"));
        EXPECT_TRUE(failed(runner.derive(Derivative::forces, input, given, {"force"}),
                           ENVMAT_ERROR_TYPE, "frame 0, atom 3"));
    }
}

TEST_P(Faults, AtomsOnOneSpot) {
    auto stack = [](Input &in) {
        std::copy_n(&in["coord"][3 * (SECOND_FRAME + 40)], 3, &in["coord"][3 * (SECOND_FRAME + 9)]);
    };
    expect_fault(target(), stack, ENVMAT_ERROR_COINCIDENT, 9, "of atom 40");
    Result r = check(small_model(), frame({3, 3, 3, 1, 1, 1, 1, 9, 1}, cube(8)));
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_COINCIDENT, "frame 0, atom 1"));
    EXPECT_EQ(r.error.other_atom, 2);
    expect_nan_row(r, 2);
}

TEST_P(Faults, BadCell) {
    const std::pair<Values, std::string> cells[] = {{cube(0), "singular"},
                                                    {cube(0.001), "reduce the cell"},
                                                    {{9, 0, 0, 0, 9, 0, 9, 9, 0}, "singular"},
                                                    {{9, 0, 0, 0, 9, 0, 0, 9, 1e-7}, "thin"},
                                                    {{9, 0, 0, 0, NAN, 0, 0, 0, 9}, "not finite"},
                                                    {cube(INFINITY), "not finite"}};
    for (const auto &cell : cells)
        expect_fault(
            target(), [&](Input &in) { std::copy_n(cell.first.begin(), 9, &in["cell"][9]); },
            ENVMAT_ERROR_CELL, -1, cell.second);
}

TEST_P(Faults, StrictPlanRefusesACut) {
    Model model{2.5, 0.5, {2}};
    Input line = frame({0, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0});
    EXPECT_TRUE(succeeded(check(model, line)));
    model.strict = true;
    Result r = check(model, line);
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_CUT, "frame 0, atom 1"));
    EXPECT_EQ(r.report.cut_rows, 2);
    EXPECT_EQ(r.report.max_neighbors, 3);
    model.sel = {3};
    EXPECT_TRUE(succeeded(check(model, line)));
}

TEST_P(Faults, NamesTheLowestFrameAndAtom) {
    Input input = small_batch();
    input["atype"][THIRD_FRAME] = 9;
    input["atype"][SECOND_FRAME + 30] = 9;
    input["coord"][3 * (SECOND_FRAME + 20)] = NAN;
    Result r = check(small_model(), input);
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_COORDINATE, "frame 1, atom 20"));
    EXPECT_EQ(r["frame_status"], (Values{0, ENVMAT_ERROR_COORDINATE, ENVMAT_ERROR_TYPE}));
    EXPECT_EQ(check(small_model(), with_equal_frames(input)).message(), r.message());
}

TEST_P(Faults, AreFoundInAnyPartOfALargeFrame) {
    Random random(1);
    Input input = frame(shaken_grid(random, 13, cube(40), 1)["coord"]);
    input.natoms = {50};
    input.nghost = {2147};
    input["atype"][2100] = 7;
    input["coord"][3 * 1500] = NAN;
    EXPECT_TRUE(failed(check(small_model(), input), ENVMAT_ERROR_COORDINATE, "frame 0, atom 1500"));
}

TEST_P(Faults, BadNormalisationIsRefused) {
    const std::pair<std::string, double> spoilers[] = {
        {"dstd", 0}, {"dstd", NAN}, {"dstd", INFINITY}, {"davg", NAN}};
    Runner runner(target(), small_model());
    for (const auto &[name, value] : spoilers) {
        Input input = small_batch();
        input[name].back() = value;
        EXPECT_TRUE(failed(runner.compute(input), ENVMAT_ERROR_PARAMETER, name));
        EXPECT_TRUE(failed(runner.compute(with_equal_frames(input)), ENVMAT_ERROR_PARAMETER, name));
        EXPECT_TRUE(succeeded(runner.compute(small_batch())));
    }
}
