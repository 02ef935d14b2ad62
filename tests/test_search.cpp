// Which neighbours are found, and which get slots.
#include "suite.h"

#include <algorithm>
#include <cmath>

SUITE(Search, every_target);

TEST_P(Search, WrapsAtomsFarOutsideTheCell) {
    Model model{2, 0.5, {4}};
    Result r = check(model, frame({0, 0, 0, 31, 0, 0}, cube(10)));
    EXPECT_EQ(distances(r, model, 0), Values{1});
    EXPECT_EQ(rows_of(r["shift"], 3, 0), (Values{-3, 0, 0}));
    EXPECT_EQ(rows_of(r["shift"], 3, 4), (Values{3, 0, 0}));
}

TEST_P(Search, LeavesAnOpenAxisAlone) {
    Model model{2, 0.5, {4}};
    for (double filler : {0.0, 0.75, std::nan("")}) {
        Input input = frame({0, 0, -0.5, 0, 0, 0.5}, {10, 0, 0, 0, 10, 0, filler, filler, filler});
        input["pbc"] = {1, 1, 0};
        EXPECT_EQ(distances(check(model, input), model, 0), Values{1});
    }
}

TEST_P(Search, FindsAnAtomsOwnImages) {
    Model model{6, 0.5, {40}};
    Result r = check(model, frame({0.25, 0.5, 1}, cube(3)));
    EXPECT_EQ(distances(r, model, 0).size(), 32U);
    EXPECT_EQ(r.report.max_neighbors, 32);
    EXPECT_EQ(rows_of(r["shift"], 18, 0),
              (Values{-1, 0, 0, 0, -1, 0, 0, 0, -1, 0, 0, 1, 0, 1, 0, 1, 0, 0}));
}

TEST_P(Search, NeedsLittleMemoryForVacuum) {
    Model model{6, 0.5, {4}};
    Runner runner(target(), model);
    Result r = runner.compute(frame({0.5, 0, 0, 99999.5, 0, 0}, cube(100000)));
    EXPECT_EQ(distances(r, model, 1), Values{1});
    EXPECT_LT(runner.counters().total_bytes, 1U << 20);
}

TEST_P(Search, FindsDropletsInAHugeCell) {
    Random random(3);
    Input input = shaken_grid(random, 6, cube(14), 2);
    for (size_t k = 0; k < input["coord"].size(); ++k) // one across a corner, one far from it
        input["coord"][k] += k < 330 ? -7 : 640;
    input["cell"] = {14000, 0, 0, 3000, 14000, 0, 0, -5000, 14000};
    EXPECT_GT(check(small_model(), input).report.max_neighbors, 20);
    input.arrays.erase("cell");
    check(small_model(), input);
}

TEST_P(Search, CopesWithAtomsAbsurdlyFarApart) {
    Model model{6, 0.5, {4}};
    Result r = check(model, frame({0, 0, 0, 1, 0, 0, 1e30, -1e30, 0, 1e30, -1e30, 2, -3e37, 0, 0}));
    EXPECT_EQ(distances(r, model, 0), Values{1});
    EXPECT_EQ(distances(r, model, 3), Values{2});
}

TEST_P(Search, FillsARowOf4097) {
    // Only atom 0 is a centre; the rest are ghosts at known distances, in no order.
    const int count = 4097;
    Model model{6, 0.5, {count + 3}};
    Values coord(3), expected(count + 3, -1);
    for (int j = 1; j <= count; ++j) {
        int rank = j * 1000 % count;
        double r = 1 + rank / 1024.0;
        coord.insert(coord.end(), {r * std::cos(j), r * std::sin(j), 0});
        expected[rank] = j;
    }
    Input input = frame(coord);
    input.natoms = {1};
    input.nghost = {count};
    Result r = check(model, input);
    EXPECT_EQ(r["nlist"], expected);
    EXPECT_EQ(r.report.max_neighbors, count);

    model.sel = {5};
    EXPECT_EQ(check(model, input)["nlist"], rows_of(expected, 5, 0));
}

TEST_P(Search, FillsLongRowsOfImages) {
    for (int nnei : {700, 2500, 7000}) { // on the GPU: few warps a block, then off the chip
        Result r = check({6, 0.5, {nnei / 2, nnei / 2}},
                         frame({0, 0, 0, 0.3, 0.3, 0.3}, cube(0.6), {0, 1}));
        EXPECT_GT(r.report.max_neighbors, 8000);
    }
}

TEST_P(Search, CutsAPerfectCrystalInsideAShellAlikeEverywhere) {
    Input input = crystal(3, 3.615);
    Model model{6, 0.5, {30}}; // the shells end at 12, 18, 42, 54 and 78
    Result expected = reference(model, input);
    EXPECT_EQ(expected.report.cut_rows, 108);
    EXPECT_EQ(expected.report.max_neighbors, 78);
    for (int threads : {1, 2, 8}) {
        model.threads = threads;
        expect_same(compute(model, input), expected);
    }
    check({12, 0.5, {500}}, crystal(1, 3.615));
}

TEST_P(Search, KeepsANeighbourExactlyAtRcut) {
    Model model{5, 0.5, {2}};
    EXPECT_EQ(distances(check(model, frame({0, 0, 0, 3, 4, 0})), model, 0), Values{5});
    EXPECT_EQ(distances(check(model, frame({1, 2, 3}, cube(5))), model, 0), (Values{5, 5}));
}

TEST_P(Search, AppliesEachSelectionRule) {
    Input line = frame({0, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0, 4, 0, 0}, {}, {0, 1, 1, 1, 0});
    Model model{4.5, 0.5, {1, 2}};
    Result r = check(model, line);
    EXPECT_EQ(rows_of(r["nlist"], 3, 0), (Values{4, 1, 2}));
    EXPECT_EQ(r.max_by_type, (std::vector<int32_t>{2, 3}));
    EXPECT_EQ(r.report.cut_rows, 5);
    model.selection = ENVMAT_SELECT_POOLED;
    EXPECT_EQ(rows_of(check(model, line)["nlist"], 3, 0), (Values{-1, 1, 2}));
    model = {4.5, 0.5, {3}, ENVMAT_SELECT_MIXED, 2};
    EXPECT_EQ(rows_of(check(model, line)["nlist"], 3, 0), (Values{1, 2, 3}));
}

TEST_P(Search, ReportsNeighboursOfATypeWithoutSlots) {
    Input input = frame({0, 0, 0, 0.5, 0, 0}, cube(1.1), {0, 1});
    Result r = check({6, 0.5, {8, 0}}, input);
    EXPECT_EQ(r.report.min_distance, 0.5);
    EXPECT_EQ(r.report.min_atom, 0);
    EXPECT_EQ(r.report.min_other_atom, 1);
    EXPECT_EQ(check({6, 0.5, {0, 0}}, input).max_by_type, r.max_by_type);
}

TEST_P(Search, NeverLooksAtAVirtualAtom) {
    Model model{6, 0.5, {2}};
    Input input = frame({1, 1, 1, 1, 1, 1, NAN, INFINITY, 1e30, 2, 1, 1}, cube(20), {0, -1, -5, 0});
    add_norm(input, model);
    Result r = check(model, input);
    ASSERT_TRUE(succeeded(r));
    EXPECT_EQ(r["nlist"], (Values{3, -1, -1, -1, -1, -1, 0, -1}));
    EXPECT_EQ(rows_of(r["em"], 8, 1, 2), Values(16));
}

TEST_P(Search, AcceptsEmptyBatchesAndFrames) {
    Result none = compute(small_model(), Input{});
    EXPECT_TRUE(succeeded(none));
    EXPECT_EQ(none.report.min_distance, INFINITY);
    EXPECT_EQ(none.report.min_atom, -1);
    Input empty = frame({}, cube(0)), pair = frame({0, 0, 0, 1, 0, 0}, cube(9));
    EXPECT_TRUE(succeeded(check(small_model(), empty)));
    EXPECT_TRUE(succeeded(check(small_model(), frame({0, 0, 0}, cube(9), {-1}))));
    Result r = check(small_model(), joined({empty, empty, pair, empty, pair, empty}));
    EXPECT_EQ(r["frame_status"], Values(6));
    EXPECT_EQ(r.report.min_frame, 2);
}

TEST_P(Search, HandlesTheMostTypes) {
    Random random(5);
    Model model{4, 1, std::vector<int32_t>(1024, 1)};
    Input input = shaken_grid(random, 3, cube(6), 1024);
    input["atype"][0] = 1023;
    EXPECT_GE(check(model, input).max_by_type[1023], 1);
}

TEST_P(Search, SharesLargeFramesAmongWorkers) {
    Random random(11);
    Input large = shaken_grid(random, 11, {24, 0, 0, 5, 23, 0, -4, 7, 25}, 2);
    large["atype"][700] = -1;
    Input input = joined({shaken_grid(random, 2, cube(5), 2), large});
    input["pbc"] = {1, 1, 1, 0, 0, 1};
    EXPECT_TRUE(succeeded(check({3.5, 1, {12, 12}}, input)));
}

namespace {

Model random_model(Random &random) {
    Model model{random.between(2.5, 6), 0, {}, random.below(3), 1 + random.below(4)};
    model.exponential = random.chance(0.3);
    model.rcut_smth = model.exponential ? model.rcut - 0.6 : random.between(0, 2);
    model.radial = random.chance(0.3);
    model.protection = random.chance(0.3) ? 0.1 : 0;
    model.threads = 1 + random.below(4);
    model.sel.resize(model.selection == ENVMAT_SELECT_MIXED ? 1 : model.mixed_types);
    for (int32_t &slots : model.sel)
        slots = random.below(70);
    return model;
}

Input random_frame(Random &random, int ntypes) {
    int side = 1 + random.below(4);
    Values cell = plus(cube(side * random.between(2, 4)), side * 0.5, random.values(9));
    Input input = shaken_grid(random, side, cell, ntypes);
    Values wraps = random.values(3 * input.atoms(), -1.4, 1.4);
    for (double &cells : wraps)
        cells = std::round(cells);
    if (random.chance(0.5)) input["coord"] = plus(input["coord"], 1, transformed(wraps, cell));
    if (random.chance(0.3)) input["cell"] = transformed({1, 0, 0, 2, -1, 0, -1, 1, 1}, cell);
    if (random.chance(0.2)) input["cell"] = transformed({1, 0, 0, 0, 50, 0, 0, 0, 200}, cell);
    for (int axis = 0; axis < 3; ++axis)
        input["pbc"].push_back(random.chance(0.75));
    for (double &type : input["atype"])
        if (random.chance(0.05)) type = -1;
    return input;
}

} // namespace

TEST_P(Search, MatchesTheReferenceOnRandomSystems) {
    for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Random random(seed);
        Model model = random_model(random);
        std::vector<Input> frames(1 + random.below(3));
        for (Input &next : frames)
            next = random_frame(random, model.ntypes());
        // Errors count against an output's largest value, which must not be the switch's far tail.
        frames.push_back(frame({0, 0, 0, 1, 0, 0}, cube(20), {0, model.ntypes() - 1.0}));
        frames.back()["pbc"] = {1, 1, 1};
        Input input = joined(frames);
        if (random.chance(0.7)) add_norm(input, model, seed);
        EXPECT_TRUE(succeeded(check(model, input)));
        EXPECT_TRUE(succeeded(check(model, with_equal_frames(input))));
    }
}

// On a GPU, a frame alone and one among many go through different kernels.
TEST_P(Search, GivesAFrameTheSameBitsAloneAndInABatch) {
    for (int seed = 0; seed < 20 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Random random(100 + seed);
        Model model = random_model(random);
        Input alone = random_frame(random, model.ntypes()), lone_atom = frame({0, 0, 0}, cube(20));
        lone_atom["pbc"] = {1, 1, 1};
        Input batch = joined({alone, lone_atom});
        add_norm(alone, model, seed);
        add_norm(batch, model, seed);
        const Names wanted = {"em", "em_deriv", "rij", "nlist", "shift", "sw", "ntype"};
        Result among_others = compute(model, batch, wanted);
        for (const auto &[name, values] : compute(model, alone, wanted).arrays)
            EXPECT_EQ(values, rows_of(among_others[name], values.size(), 0)) << name;
    }
}
