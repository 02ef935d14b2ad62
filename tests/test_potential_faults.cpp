// Faults of a frame, and calls that are refused.
#include "lammps_call.h"
#include "potential_suite.h"

#include <algorithm>
#include <cmath>

namespace {

constexpr int64_t SECOND_FRAME = 27, THIRD_FRAME = 91; // first atoms in usual_batch

class PotentialFaults : public OnPotential {
  protected:
    // Spoils the second frame of usual_batch, and checks all that a fault promises.
    static void expect_fault(const std::function<void(Input &)> &spoil, int status, int64_t atom) {
        const RandomModel &model = model_with_parameters();
        const Input sound = with_parameters(usual_batch());
        Input input = sound;
        spoil(input);
        const Result expected = reference(model, input), healthy = reference(model, sound);
        for (auto [chunk_atoms, deterministic] : {std::pair{0, false}, {17, true}}) {
            SCOPED_TRACE(deterministic ? "deterministic, in chunks" : "plain");
            Evaluator evaluator(target(), model, {chunk_atoms});
            evaluator.deterministic = deterministic;
            const Result r = evaluator.evaluate(input);
            EXPECT_TRUE(failed(r, status, "frame 1"));
            EXPECT_EQ(r.error.atom, atom);
            EXPECT_EQ(r["frame_status"], (Values{0, static_cast<double>(status), 0}));
            EXPECT_TRUE(std::isnan(r["energy"][1]));
            EXPECT_TRUE(std::isnan(r["force"][3 * (SECOND_FRAME + std::max<int64_t>(atom, 0))]));
            EXPECT_NEAR(r["energy"][2], healthy["energy"][2], 8 * accuracy());
            expect_same(r, expected, input);
            if (status != ENVMAT_ERROR_NOT_FINITE)
                expect_same_report(r, described(evaluator, input));
            expect_same(evaluator.evaluate(sound), healthy, sound);
        }
    }
    // envmat_compute on the same frames.
    static Result described(const Evaluator &like, const Input &input) {
        return Runner(like.target, like.model).compute(without(input, {"fparam", "aparam"}), {});
    }
};

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialFaults, testing::ValuesIn(every_target()), mode_name);

TEST_P(PotentialFaults, TheReportIsThatOfEnvmatCompute) {
    const RandomModel model({{4.5, 1, {15, 17}}, {4, 8}});
    Evaluator evaluator(target(), model, {17});
    for (const Input &input : {usual_batch(), long_batch(), crystal(2, 3.6),
                               as_rank(usual_frame(), 5), frame({0, 0, 0})})
        expect_same_report(evaluator.evaluate(input, {"energy"}), described(evaluator, input));
}

TEST_P(PotentialFaults, CoordinateNotFinite) {
    expect_fault([](Input &in) { in["coord"][3 * (SECOND_FRAME + 5) + 1] = NAN; },
                 ENVMAT_ERROR_COORDINATE, 5);
}

TEST_P(PotentialFaults, TypeOutOfRange) {
    expect_fault([](Input &in) { in["atype"][THIRD_FRAME - 1] = 2; }, ENVMAT_ERROR_TYPE, 63);
}

TEST_P(PotentialFaults, AtomsOnOneSpot) {
    auto stack = [](Input &in) {
        std::copy_n(&in["coord"][3 * (SECOND_FRAME + 40)], 3, &in["coord"][3 * (SECOND_FRAME + 9)]);
    };
    expect_fault(stack, ENVMAT_ERROR_COINCIDENT, 9);
}

TEST_P(PotentialFaults, BadCell) {
    expect_fault([](Input &in) { std::fill_n(&in["cell"][9], 3, 0); }, ENVMAT_ERROR_CELL, -1);
}

TEST_P(PotentialFaults, ParametersNotFinite) {
    expect_fault([](Input &in) { in["fparam"][3] = NAN; }, ENVMAT_ERROR_NOT_FINITE, 0);
    expect_fault([](Input &in) { in["aparam"][3 * (SECOND_FRAME + 20) + 2] = INFINITY; },
                 ENVMAT_ERROR_NOT_FINITE, 20);
}

TEST_P(PotentialFaults, AnEnergyThatOverflows) {
    Recipe recipe{Recipe().search, {4, 8}, {24, 24}, 4, 0, 30};
    recipe.fitting_activation = "linear";
    const RandomModel model(recipe);
    Input input = with_parameters(usual_batch(), model);
    std::fill_n(&input["aparam"][30 * (SECOND_FRAME + 7)], 30, 1.7e308);
    const Result r = evaluate(model, input), expected = reference(model, input);
    EXPECT_TRUE(failed(r, ENVMAT_ERROR_NOT_FINITE, "frame 1, atom 7: the model gives"));
    expect_same(r, expected, input);
}

TEST_P(PotentialFaults, NamesTheLowestFrameAndAtom) {
    Input input = with_parameters(long_batch());
    input["atype"][64 + 550] = 9;
    input["coord"][3 * (64 + 300)] = NAN;
    input["aparam"][3 * (64 + 200)] = NAN;
    const Result expected = reference(model_with_parameters(), input);
    EXPECT_TRUE(failed(expected, ENVMAT_ERROR_NOT_FINITE, "frame 1, atom 200"));
    for (int64_t chunk_atoms : {0, 17})
        expect_same(Evaluator(target(), model_with_parameters(), {chunk_atoms}).evaluate(input),
                    expected, input);
}

TEST_P(PotentialFaults, ABadGhost) {
    Input rank = as_rank(usual_frame(), 5);
    rank["coord"][3 * 70] = NAN;
    for (const Input &input : {rank, without(rank, {"offsets", "indices"})})
        EXPECT_TRUE(failed(check(usual_model(), input), ENVMAT_ERROR_COORDINATE, "atom 70"));
}

TEST_P(PotentialFaults, AStrictPlanRefusesACut) {
    const RandomModel model({{4.5, 1, {17, 20}}, {4, 8}});
    const Settings strict{0, 3, true};
    const Input input = usual_batch();
    Evaluator evaluator(target(), model, strict);
    const Result r = evaluator.evaluate(input);
    EXPECT_EQ(r.status, ENVMAT_ERROR_CUT);
    expect_same(r, Evaluator(target().reference(), model, strict).evaluate(input), input);
    EXPECT_TRUE(succeeded(evaluator.evaluate(frame({0, 0, 0, 1, 0, 0}))));
}

TEST_P(PotentialFaults, BadLists) {
    const Input rank = as_rank(usual_frame(), 4.4); // every candidate is within rcut
    const auto first = static_cast<size_t>(rank["offsets"][7]);
    const auto last = static_cast<size_t>(rank["offsets"][8]) - 1;
    Evaluator evaluator(target(), usual_model());
    for (double index : {rank["indices"][first], static_cast<double>(rank.atoms()), -1.0}) {
        SCOPED_TRACE(testing::Message() << "candidate " << index);
        Input input = rank;
        input["indices"][last] = index;
        const Result expected = reference(usual_model(), input);
        EXPECT_TRUE(failed(expected, ENVMAT_ERROR_LIST, "atom 7"));
        expect_same(evaluator.evaluate(input), expected, input);
        LammpsCall call(evaluator, input, backwards(64), 0);
        expect_same(evaluator.run(call), expected, input);
    }
}

TEST_P(PotentialFaults, BadSlots) {
    Input input = frame({0, 0, 0, 1, 0, 0, 0, 1, 0});
    input["nlist"] = Values(3 * Recipe().search.nnei(), -1);
    input["nlist"][0] = 1;
    input["nlist"][Recipe().search.nnei() + 2] = 3;
    EXPECT_TRUE(failed(check(usual_model(), input), ENVMAT_ERROR_LIST, "atom 1"));
}

TEST_P(PotentialFaults, BadArgumentsAreRefusedAndWriteNothing) {
    using Args = envmat_evaluate_args;
    const int parameter = ENVMAT_ERROR_PARAMETER, buffer = ENVMAT_ERROR_BUFFER;
    const std::tuple<int, std::string, void (*)(envmat_batch &, Args &)> spoilers[] = {
        {parameter, "struct_size", [](auto &, Args &a) { a.struct_size = 8; }},
        {parameter, "fparam is missing", [](auto &, Args &a) { a.fparam = {}; }},
        {parameter, "aparam is missing", [](auto &, Args &a) { a.aparam = {}; }},
        {parameter, "the model has its own", [](auto &b, Args &) { b.dstd = b.coord; }},
        {buffer, "aparam", [](auto &, Args &a) { a.aparam.bytes -= 8; }},
        {buffer, "energy", [](auto &, Args &a) { a.energy.bytes += 8; }},
        {buffer, "descriptor", [](auto &, Args &a) { a.descriptor.bytes /= 2; }},
        {buffer, "force", [](auto &, Args &a) { a.force.dtype = ENVMAT_FLOAT32; }},
        {buffer, "overlap", [](auto &b, Args &a) { a.force = b.coord; }},
        {buffer, "overlap", [](auto &, Args &a) { a.atom_energy.data = a.force.data; }},
        {buffer, "coord", [](auto &b, Args &) { b.coord = {}; }}};
    Evaluator evaluator(target(), model_with_parameters());
    Call call;
    evaluator.prepare(call, with_parameters(usual_batch()));
    for (const auto &[status, words, spoil] : spoilers) {
        envmat_batch batch = call.batch;
        Args args = evaluator.args_of(call);
        spoil(batch, args);
        Result r;
        r.status = envmat_evaluate(evaluator.workspace, &batch, &args, &r.error);
        EXPECT_TRUE(failed(r, status, words)) << words;
    }
    const Args args = evaluator.args_of(call);
    EXPECT_EQ(envmat_evaluate(nullptr, &call.batch, &args, nullptr), parameter);
    EXPECT_EQ(envmat_evaluate(evaluator.workspace, nullptr, &args, nullptr), parameter);
    EXPECT_EQ(envmat_evaluate(evaluator.workspace, &call.batch, nullptr, nullptr), parameter);
    EXPECT_TRUE(failed(Evaluator(target(), usual_model()).start(call), parameter, "takes none"));
    Result r;
    Runner plain(evaluator.target, evaluator.model);
    r.status = envmat_evaluate(plain.workspace, &call.batch, &args, &r.error);
    EXPECT_TRUE(failed(r, parameter, "has no model"));
    for (const auto &[name, result] : call.results)
        EXPECT_TRUE(result->untouched()) << name;
    EXPECT_TRUE(succeeded(evaluator.run(call)));
}

TEST_P(PotentialFaults, BadParametersMakeNoPlan) {
    using Params = envmat_potential_params;
    const std::pair<std::string, void (*)(Params &)> spoilers[] = {
        {"struct_size", [](Params &p) { p.struct_size = 0; }},
        {"model", [](Params &p) { p.model = nullptr; }},
        {"mode", [](Params &p) { p.mode = 3; }},
        {"backend", [](Params &p) { p.backend = 7; }},
        {"threads", [](Params &p) { p.threads = -1; }},
        {"chunk_atoms", [](Params &p) { p.chunk_atoms = -1; }}};
    for (const auto &[words, spoil] : spoilers) {
        Params params = usual_model().params(target());
        spoil(params);
        Result r;
        envmat_plan *plan = nullptr;
        r.status = envmat_potential_create(&params, &plan, &r.error);
        EXPECT_TRUE(failed(r, ENVMAT_ERROR_PARAMETER, words));
        EXPECT_EQ(plan, nullptr);
    }
    envmat_potential_info info{sizeof info};
    EXPECT_EQ(envmat_potential_get_info(Runner(target(), small_model()).plan, &info, nullptr),
              ENVMAT_ERROR_PARAMETER);
}
