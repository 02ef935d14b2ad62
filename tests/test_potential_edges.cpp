// Models that take all their neighbours, and which neighbours the others keep.
#include "potential_suite.h"
#include "random_parts.h"

#include <cmath>
#if WITH_CUDA
#include "streams.h"
#endif

POTENTIAL_SUITE(PotentialEdges, every_target);

namespace {

// Its sel only divides. The usual frames have about 30 neighbours, and a row starts with 53 places.
Part open_part(double rcut = 4.5, const std::string &selection = "all") {
    Part part = part_of("se_e2_a", rcut, {200, 200}, selection);
    part.gate = 1;
    return part;
}

NamedArrays with_open_table(const NamedArrays &arrays) {
    NamedArrays all = with_pair_table(arrays);
    all["pair_table.selection"] = text("all");
    return all;
}

// An atom has about 380 / spacing^3 neighbours.
Input dense_frame(double spacing, int side = 3, uint64_t seed = 1) {
    Random random(seed);
    return shaken_grid(random, side, cube(side * spacing), 2);
}

} // namespace

TEST_P(PotentialEdges, AllIsMixedSelectionWithRoomForEveryoneAndNoUnusedSlots) {
    const NamedArrays open = random_arrays({open_part()});
    NamedArrays limited = open;
    limited["descriptor.0.selection"] = text("mixed");
    const Input input = dense_frame(1.2);
    const Result expected = reference(RandomModel(limited), input);
    ASSERT_GT(expected.report.max_neighbors, 200);
    ASSERT_EQ(expected.report.cut_rows, 0);
    expect_close(evaluate(RandomModel(open), input).arrays, expected.arrays, input);
}

TEST_P(PotentialEdges, NoDensityLosesANeighbour) {
    const RandomModel alone(random_arrays({open_part(), part_of("constant")}));
    const RandomModel hybrid(
        with_open_table(random_arrays({open_part(3.5), part_of("se_e2_r", 4, {9, 12}), open_part(),
                                       part_of("se_e3", 3, {5, 6})})));
    for (const RandomModel *model : {&alone, &hybrid}) {
        Evaluator evaluator(target(), *model);
        for (const Input &input :
             {usual_batch(), dense_frame(1.6), dense_frame(1.6), dense_frame(1),
              joined({usual_frame(), dense_frame(0.6, 2)}), usual_batch()}) {
            const Result got = evaluator.evaluate(input);
            SCOPED_TRACE(got.report.max_neighbors);
            EXPECT_TRUE(succeeded(got));
            EXPECT_TRUE(model == &hybrid || got.report.cut_rows == 0);
            expect_same(got, reference(*model, input), input);
        }
    }
}

TEST_P(PotentialEdges, LongRowsOfALargeFrameAndOfACallersList) {
    const RandomModel model(random_arrays({open_part()}));
    Input large = dense_frame(1.6, 11);
    large["pbc"] = {1, 0, 0};
    EXPECT_GT(check(model, large).report.max_neighbors, 80);
    EXPECT_GT(check(model, as_rank(dense_frame(1.6), 5)).report.max_neighbors, 80);
}

TEST_P(PotentialEdges, AListThatNamesAFarNeighbourTwiceIsAFault) {
    Input rank = as_rank(dense_frame(1.6), 4.5);
    Values &indices = rank["indices"];
    auto distance = [&](double j) {
        const Values d = plus(rows_of(rank["coord"], 3, static_cast<int64_t>(j)), -1,
                              rows_of(rank["coord"], 3, 0));
        return inner(d, d);
    };
    const auto end = indices.begin() + static_cast<int64_t>(rank["offsets"][1]);
    std::sort(indices.begin(), end, [&](double a, double b) { return distance(a) < distance(b); });
    end[-1] = end[-2];
    EXPECT_EQ(evaluate(RandomModel(random_arrays({open_part()})), rank).status, ENVMAT_ERROR_LIST);
}

TEST_P(PotentialEdges, DeterministicResultsDoNotDependOnEarlierFrames) {
    const RandomModel model(random_arrays({open_part()}));
    Evaluator evaluator(target(), model);
    evaluator.deterministic = true;
    const Input input = joined({dense_frame(1.6), dense_frame(1.2)});
    const Result first = evaluator.evaluate(input);
    expect_same(first, reference(model, input), input);
    EXPECT_TRUE(succeeded(evaluator.evaluate(dense_frame(0.9))));
    expect_identical(evaluator.evaluate(input), first);
}

TEST_P(PotentialEdges, AnEnsembleMayMixMembersWithAndWithoutSel) {
    const RandomModel open(random_arrays({open_part()})), limited(random_arrays({Part{}}));
    const Input input = dense_frame(1.3);
    const Result got = Evaluator(target(), limited, {0, 3, false, {}, {&open}})
                           .evaluate(input, {"force", "member_force"});
    EXPECT_EQ(got.report.cut_rows, input.centres());
    int64_t index = 0;
    for (const RandomModel *member : {&limited, &open}) {
        Values force;
        for (int64_t atom = 0; atom < input.atoms(); ++atom)
            for (double value : rows_of(got["member_force"], 3, 2 * atom + index))
                force.push_back(value);
        expect_close({{"force", force}}, reference(*member, input).arrays, input);
        ++index;
    }
}

TEST_P(PotentialEdges, AModelWithoutSelHasNoSlots) {
    const RandomModel model(random_arrays({open_part()}));
    Evaluator evaluator(target(), model);
    envmat_batch batch{sizeof batch};
    envmat_outputs outputs{sizeof outputs};
    Result r;
    r.status = envmat_compute(evaluator.workspace, &batch, &outputs, &r.error);
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_PARAMETER, "the model has no sel"));
}

TEST_P(PotentialEdges, ADroppedNeighbourCountsTowardThePoolAndTakesNoSlot) {
    Part part = part_of("se_e2_a", 4.5, {1, 1}, "mixed");
    part.more = {{"pair_rule", integers({0, 3, 0, 0}, {2, 2})}, {"pool", integers({3}, {})}};
    const RandomModel model(random_arrays({part}));
    auto centre_with = [&](const Values &types) { // of neighbours that are ever further away
        const Values coord = {0, 0, 0, 1.5, 0, 0, 0, 1.8, 0, 0, 0, 2.1, -2.4, 0, 0};
        Values atype = {0};
        atype.insert(atype.end(), types.begin(), types.end());
        return check(model, frame(coord, {}, atype))["atom_energy"][0];
    };
    EXPECT_NEAR(centre_with({1, 0, 0, 0}), centre_with({-1, 0, 0, -1}), accuracy());
    EXPECT_NEAR(centre_with({1, 1, 0, 0}), centre_with({-1, -1, 0, -1}), accuracy());
    EXPECT_GT(std::abs(centre_with({1, 1, 0, 0}) - centre_with({-1, -1, 0, 0})), 1e-3);
    part.sel = {6, 7};
    part.more["pool"] = integers({20}, {});
    EXPECT_GT(check(RandomModel(random_arrays({part, Part{}})), usual_batch()).report.cut_rows, 0);
}

TEST_P(PotentialEdges, BelowAFloorUnderItsWeightsThePairTableTakesOver) {
    NamedArrays arrays = with_pair_table(random_arrays({Part{}}));
    const Input far = frame({0, 0, 0, 4.2, 0, 0});
    const double of_networks = check(RandomModel(arrays), far)["atom_energy"][0];
    arrays["pair_table.least_sum"] = filled(std::exp(-3.5 / 0.2), {});
    const RandomModel floored(arrays);
    EXPECT_NEAR(check(floored, far)["atom_energy"][0], Random(1).values(1)[0], accuracy());
    EXPECT_GT(std::abs(of_networks - Random(1).values(1)[0]), 0.01);
    EXPECT_GT(largest_of(check(floored, frame({0, 0, 0, 3.62, 0, 0}))["force"]), 0.1);
}

// The second shell of fcc has six atoms, of which two get a slot.
TEST_P(PotentialEdges, TiesInACutRowGoByDirectionAndNotByNumber) {
    for (const std::vector<Part> &parts :
         {std::vector{part_of("se_e2_a", 4.5, {14})},
          {part_of("se_e2_r", 4.5, {60}), part_of("se_e2_a", 4.5, {14})}}) {
        const RandomModel model(random_arrays(parts));
        const Input input = crystal(2, 4);
        Input reversed = input;
        for (int64_t k = 0; k < 3 * input.atoms(); ++k)
            reversed["coord"][k] = input["coord"][3 * (input.atoms() - 1 - k / 3) + k % 3];
        const Result got = check(model, input);
        EXPECT_EQ(got.report.cut_rows, input.centres());
        for (const Input &other : {reversed, as_rank(input, 5)})
            expect_close(evaluate(model, other, {"energy", "virial"}).arrays, got.arrays, input);
        EXPECT_LT(largest_of(got["force"]), accuracy()) << "all atoms are alike";
    }
}

#if WITH_CUDA
POTENTIAL_SUITE(PotentialEdgeStreams, cuda_targets);

TEST_P(PotentialEdgeStreams, AGraphLosesNothingOnDenserFramesThanItWasCapturedWith) {
    const RandomModel model(random_arrays({open_part()}));
    Evaluator evaluator(target(), model);
    Call call;
    evaluator.prepare(call, dense_frame(2.4));
    reserve_for(evaluator, call.input);
    Stream stream;
    const Graph graph(stream, [&] { EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream))); });
    for (const Input &input : {dense_frame(1.5), dense_frame(0.9), dense_frame(2.4)}) {
        for (const char *name : {"coord", "cell"})
            call.inputs[name]->write(input[name]);
        EXPECT_CUDA(cudaGraphLaunch(graph.executable, stream.handle));
        expect_same(evaluator.collect(call), reference(model, input), input);
        EXPECT_TRUE(succeeded(evaluator.evaluate(input))); // with longer rows
    }
}

TEST_P(PotentialEdgeStreams, RowsGrowAfterACallThatOnlyEnqueued) {
    const RandomModel model(random_arrays({open_part()}));
    const Input input = dense_frame(1.7);
    Evaluator evaluator(target(), model);
    Call call;
    evaluator.prepare(call, input);
    reserve_for(evaluator, input);
    Stream stream;
    for (int64_t overflowing : {input.centres(), int64_t{0}}) {
        EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream)));
        const Result got = evaluator.collect(call);
        expect_same(got, reference(model, input), input);
        EXPECT_EQ(got.report.crowded_rows, overflowing);
    }
}
#endif
