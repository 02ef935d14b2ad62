// Kinds of memory, what a workspace holds, lifetimes and threads.
#include "pool.h"
#include "potential_suite.h"

#include <cfenv>
#include <thread>

POTENTIAL_SUITE(PotentialWorkspace, every_target);

namespace {

uint64_t reserved_bytes(const Target &target, int64_t chunk_atoms, int64_t natoms) {
    Evaluator evaluator(target, usual_model(), {chunk_atoms});
    envmat_capacity capacity{sizeof capacity, 1, natoms};
    EXPECT_EQ(envmat_reserve(evaluator.workspace, &capacity, nullptr), ENVMAT_OK);
    return evaluator.counters().total_bytes;
}

} // namespace

TEST_P(PotentialWorkspace, AnyMixOfKindsPitchesAndOffsetsWorks) {
    const Input input = with_parameters(usual_batch());
    const Result expected = reference(model_with_parameters(), input);
    const std::vector<int32_t> kinds = memories(target());
    for (int seed = 0; seed < 10; ++seed) {
        Random random(seed);
        // From less than a row to more than everything.
        Evaluator evaluator(target(), model_with_parameters(), {seed % 2 ? 17 : 0},
                            {0, size_t{64} << 2 * seed});
        evaluator.deterministic = seed % 3 == 0;
        std::string chosen = "seed " + std::to_string(seed) + ", memory of";
        evaluator.spot = [&](const std::string &name) {
            int32_t kind = kinds[random.below(static_cast<int>(kinds.size()))];
            chosen += " " + name + "=" + std::to_string(kind);
            return Spot{kind, static_cast<size_t>(random.below(3)),
                        static_cast<size_t>(random.below(4)), random.chance(0.5)};
        };
        const Result got = evaluator.evaluate(input);
        SCOPED_TRACE(chosen);
        expect_same(got, expected, input);
    }
}

TEST_P(PotentialWorkspace, HostRowsPassThroughASmallStage) {
    const Input input = with_parameters(long_batch());
    const Result expected = reference(model_with_parameters(), input);
    for (const std::string on_host : {"descriptor", "aparam", "all"})
        for (bool deterministic : {false, true}) {
            SCOPED_TRACE(on_host + " on the host" + (deterministic ? ", deterministic" : ""));
            Evaluator evaluator(target(), model_with_parameters(), {}, {0, 40000});
            evaluator.deterministic = deterministic;
            evaluator.spot = [&](const std::string &name) {
                return Spot{on_host == name || on_host == "all" ? ENVMAT_MEMORY_PAGEABLE : 0};
            };
            expect_same(evaluator.evaluate(input), expected, input);
        }
}

TEST_P(PotentialWorkspace, NoCallAllocatesAfterReserve) {
    const Input rank = with_parameters(as_rank(usual_frame(), 5));
    Input one_type = usual_frame();
    one_type["atype"] = Values(64, 1);
    const Input inputs[] = {with_parameters(usual_batch()), rank, with_parameters(one_type),
                            with_parameters(long_batch())};
    for (int32_t memory : {0, +ENVMAT_MEMORY_PAGEABLE})
        for (int64_t chunk_atoms : {0, 17}) {
            Evaluator evaluator(target(), model_with_parameters(), {chunk_atoms});
            evaluator.spot = [memory](const std::string &) { return Spot{memory}; };
            envmat_capacity capacity{sizeof capacity, 3, std::max<int64_t>(rank.atoms(), 640),
                                     memory ? static_cast<int64_t>(rank["indices"].size()) : 0,
                                     memory};
            ASSERT_EQ(envmat_reserve(evaluator.workspace, &capacity, nullptr), ENVMAT_OK);
            const uint64_t allocations = evaluator.counters().allocations;
            for (const Input &input : inputs)
                for (bool deterministic : {false, true}) {
                    if (on_reference() && input.centres() > 500) continue;
                    evaluator.deterministic = deterministic;
                    EXPECT_TRUE(succeeded(evaluator.evaluate(input)));
                    ASSERT_EQ(evaluator.counters().allocations, allocations)
                        << "memory " << memory << ", chunks of " << chunk_atoms << ", "
                        << input.centres() << " centres, deterministic " << deterministic;
                }
        }
}

TEST_P(PotentialWorkspace, GrowsByUnderAKilobyteAnAtom) {
    EXPECT_LT(reserved_bytes(target(), 500, 40000) - reserved_bytes(target(), 500, 20000),
              20000U * 1000);
}

TEST_P(PotentialWorkspace, NeedsAGigabyteAndUnderAKilobyteAnAtomLarge) {
    const int64_t natoms = on_gpu() ? 10000000 : 300000;
    EXPECT_LT(reserved_bytes(target(), 0, natoms), 1000000000U + 1000U * natoms);
}

TEST_P(PotentialWorkspace, AGrownOneGivesWhatAFreshOneGives) {
    Random random(1);
    const Input sparse = shaken_grid(random, 2, cube(40), 2), rank = as_rank(usual_frame(), 5);
    const Input dense = shaken_grid(random, 4, cube(6), 2), batch = usual_batch();
    Evaluator evaluator(target(), usual_model());
    for (const Input *input : {&sparse, &dense, &rank, &batch, &sparse}) {
        expect_same(evaluator.evaluate(*input), reference(usual_model(), *input), *input);
        const uint64_t allocations = evaluator.counters().allocations;
        evaluator.evaluate(*input);
        EXPECT_EQ(evaluator.counters().allocations, allocations);
    }
}

TEST_P(PotentialWorkspace, AlsoTakesEnvmatCompute) {
    const Input input = usual_batch();
    Evaluator evaluator(target(), usual_model());
    const Result described = Runner(evaluator.target.reference(), evaluator.model).compute(input);
    for (int repeat = 0; repeat < 2; ++repeat) {
        Call call;
        evaluator.Runner::prepare(call, input, {"em"});
        const Result r = evaluator.collect(call, evaluator.Runner::start(call));
        EXPECT_TRUE(near(r["em"], described["em"], 1e-12));
        expect_same(evaluator.evaluate(input), reference(usual_model(), input), input);
    }
}

TEST_P(PotentialWorkspace, SurvivesAFailureAtEachAllocation) {
    const Input input = usual_batch();
    const Result expected = reference(usual_model(), input);
    Evaluator evaluator(target(), usual_model());
    int failures = 0;
    for (bool failed_once = true; failed_once; ++failures) {
        Pool pool{evaluator.plan, failures};
        envmat_workspace_options options{sizeof options, 0, Pool::allocate, Pool::release, &pool};
        envmat_workspace_destroy(evaluator.workspace);
        int status =
            envmat_workspace_create(evaluator.plan, &options, &evaluator.workspace, nullptr);
        if (status == ENVMAT_OK) {
            Result r = evaluator.evaluate(input);
            status = r.status;
            expect_same(status == ENVMAT_OK ? r : evaluator.evaluate(input), expected, input);
        }
        failed_once = pool.failed_memory != 0;
        EXPECT_EQ(status, failed_once ? pool.failure() : ENVMAT_OK);
        envmat_workspace_destroy(evaluator.workspace);
        evaluator.workspace = nullptr;
        EXPECT_TRUE(pool.blocks.empty());
    }
    EXPECT_GT(failures, 2);
}

TEST_P(PotentialWorkspace, OutlivesItsPlanAndModel) {
    Evaluator evaluator(target(), usual_model());
    envmat_workspace_destroy(evaluator.workspace);
    {
        const RandomModel model;
        const envmat_potential_params params = model.params(target());
        envmat_plan *plan = nullptr; // not model.plan(), whose shared tables keep a model alive
        ASSERT_EQ(envmat_potential_create(&params, &plan, nullptr), ENVMAT_OK);
        ASSERT_EQ(envmat_workspace_create(plan, nullptr, &evaluator.workspace, nullptr), ENVMAT_OK);
        envmat_plan_destroy(plan);
    }
    expect_same(evaluator.evaluate(usual_batch()), reference(usual_model(), usual_batch()),
                usual_batch());
}

TEST_P(PotentialWorkspace, ThreadsShareAPlan) {
    usual_model().plan(target()); // before the threads look for it
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int seed = 1; seed <= 4; ++seed)
        threads.emplace_back([seed, expected = reference(usual_model(), usual_batch(seed))] {
            Evaluator evaluator(target(), usual_model());
            for (int repeat = 0; repeat < 4; ++repeat)
                expect_same(evaluator.evaluate(usual_batch(seed)), expected, usual_batch(seed));
        });
    for (std::thread &thread : threads)
        thread.join();
}

TEST_P(PotentialWorkspace, SpringsNoFloatingPointTraps) {
    const RandomModel model;
    const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    std::feclearexcept(FE_ALL_EXCEPT);
    if (feenableexcept(traps) < 0) GTEST_SKIP() << "this processor cannot trap";
#pragma omp parallel num_threads(3)
    feenableexcept(traps);
    Result r = evaluate(model, usual_batch());
    int afterwards = fegetexcept();
#pragma omp parallel num_threads(3)
    fedisableexcept(traps);
    EXPECT_TRUE(succeeded(r));
    EXPECT_EQ(afterwards, traps);
}
