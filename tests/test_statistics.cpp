// davg and dstd.
#include "suite.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>

SUITE(Statistics, every_target);
SUITE(StatisticsFloat64, float64_targets);

namespace {

// The first slot of davg and of dstd, for each type; all slots must be alike.
Arrays finish(Runner &runner, const Values &sums) {
    Call call;
    auto usual = runner.spot;
    runner.spot = [](const std::string &) { return Spot{ENVMAT_MEMORY_PAGEABLE}; };
    EXPECT_EQ(envmat_finish_statistics(runner.plan, runner.place(call, "statistics", &sums, false),
                                       runner.place(call, "davg", nullptr, true),
                                       runner.place(call, "dstd", nullptr, true), nullptr),
              ENVMAT_OK);
    runner.spot = usual;
    Arrays first_slots;
    const int64_t nnei = runner.model.nnei(), ncol = runner.model.ncol();
    for (const auto &[name, values] : runner.collect(call).arrays)
        for (int64_t slot = 0; slot < runner.model.ntypes() * nnei; ++slot) {
            Values own = rows_of(values, ncol, slot);
            EXPECT_EQ(own, rows_of(values, ncol, slot - slot % nnei));
            if (slot % nnei == 0)
                first_slots[name].insert(first_slots[name].end(), own.begin(), own.end());
        }
    return first_slots;
}

double deviation(const Values &values) {
    double count = static_cast<double>(values.size()),
           mean = inner(values, Values(values.size(), 1)) / count;
    return std::sqrt(inner(values, values) / count - mean * mean);
}

} // namespace

TEST_P(Statistics, AreThoseOfEm) {
    const Model model{4.5, 1, {17, 20, 3}}; // type 2 never occurs
    Input input = small_batch();
    input.arrays.erase("davg");
    input.arrays.erase("dstd");
    input["atype"][3] = -1;
    Runner runner(target(), model);
    Values em = runner.compute(input)["em"], davg(12), dstd(12, 0.1);
    for (size_t type = 0; type < 2; ++type) {
        Values radial, angular;
        for (size_t k = 0; k < em.size(); ++k)
            if (input["atype"][k / 160] == static_cast<double>(type))
                (k % 4 ? angular : radial).push_back(em[k]);
        davg[4 * type] =
            inner(radial, Values(radial.size(), 1)) / static_cast<double>(radial.size());
        for (size_t c = 0; c < 4; ++c)
            dstd[4 * type + c] = deviation(c ? angular : radial);
    }
    add_norm(input, model); // which must not matter
    Arrays got = finish(runner, runner.compute(input, {"statistics"})["statistics"]);
    EXPECT_TRUE(near(got["davg"], davg, target().tolerance()));
    EXPECT_TRUE(near(got["dstd"], dstd, target().tolerance()));
}

TEST_P(Statistics, DeviationHasALowerBound) {
    Model model{3, 1, {2}};
    model.radial = true;
    Runner runner(target(), model);
    Arrays got = finish(runner, runner.compute(frame({0, 0, 0}), {"statistics"})["statistics"]);
    EXPECT_TRUE(near(got["dstd"], {0.01}, 1e-7));
}

TEST_P(Statistics, AddUpOverCallsAndSkipFaultyFrames) {
    Random random(1);
    Input sound = shaken_grid(random, 3, cube(7), 2), faulty = sound;
    faulty["coord"][7] = NAN;
    Runner runner(target(), small_model());
    Values once = runner.compute(sound, {"statistics"})["statistics"];
    Call call;
    runner.prepare(call, joined({sound, faulty, sound}), {"statistics"});
    runner.run(call);
    Result r = runner.run(call);
    EXPECT_EQ(r.status, ENVMAT_ERROR_COORDINATE);
    EXPECT_TRUE(near(r["statistics"], plus(once, 3, once), 1e-12));
}

// DeePMD-kit's ab initio water is not ours to ship; ENVMAT_DEEPMD_WATER may name its folder.
TEST_P(StatisticsFloat64, OfDeepmdsWaterAreDeepmds) {
    const char *folder = std::getenv("ENVMAT_DEEPMD_WATER");
    if (!folder || !std::filesystem::exists(folder))
        GTEST_SKIP() << "ENVMAT_DEEPMD_WATER names no folder";
    Runner runner(target(), Model{});
    Result r = runner.compute(from_system(folder), {"statistics"});
    EXPECT_EQ(r.max_by_type, (std::vector<int32_t>{38, 72}));
    EXPECT_NEAR(r.report.min_distance, 0.8924515, 1e-7);
    Arrays got = finish(runner, r["statistics"]);
    const double o = 0.0858106053, h = 0.0767414329;
    EXPECT_TRUE(near(got["davg"], {0.0503531354, 0, 0, 0, 0.0481382977, 0, 0, 0}, 2e-9));
    EXPECT_TRUE(near(got["dstd"], {0.1398406984, o, o, o, 0.1238974038, h, h, h}, 1e-9));
}
