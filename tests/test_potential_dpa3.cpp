// DPA-3, and ghosts whose atoms pass messages. The Python tests hold the reference to DeePMD-kit.
#include "potential_suite.h"
#include "random_dpa3.h"

#include <thread>

namespace {

Input mapped_rank(const Input &periodic) {
    Input rank = as_rank(periodic, Dpa3::RCUT + 0.3);
    for (int64_t owner : owners(rank, periodic["cell"]))
        rank["mapping"].push_back(double(owner));
    return rank;
}

template <typename Real>
void move_rows(const envmat_exchange &what, const Values &mapping, int64_t centres) {
    ASSERT_EQ(what.rows.bytes, mapping.size() * what.width * sizeof(Real));
    auto *rows = static_cast<Real *>(what.rows.data);
    for (int64_t i = centres; i < int64_t(mapping.size()); ++i)
        for (int64_t k = 0; k < what.width; ++k) {
            Real &ghost = rows[i * what.width + k],
                 &owner = rows[int64_t(mapping[i]) * what.width + k];
            if (what.reverse)
                owner += ghost;
            else
                ghost = owner;
        }
}

// With the ghosts' forces on their owners.
Arrays folded(const Result &result, const Input &rank) {
    Arrays found{{"force", Values(3 * rank.centres())}};
    for (const char *name : {"energy", "atom_energy", "virial"})
        found[name] = result[name];
    for (size_t k = 0; k < result["force"].size(); ++k)
        found["force"][3 * size_t(rank["mapping"][k / 3]) + k % 3] += result["force"][k];
    return found;
}

// Models that float32 can hold, with one, two and three tiles of arms in a GPU's passes.
std::vector<Dpa3> fused_shapes() {
    std::vector<Dpa3> shapes = {{32, 64, 32, 9, 1, 60, 20},
                                {20, 64, 64, 3, 2, 60, 40},
                                {20, 48, 16, 3, 1, 60, 40},
                                {10, 6, 4, 17}};
    for (Dpa3 &each : shapes) {
        each.residual = true;
        each.threshold = 1.5;
        each.flags = {each.edge == 48 ? "sequential" : "smooth"};
    }
    return shapes;
}

double force_error_of(const Target &target, const RandomModel &model) {
    envmat_potential_info info{sizeof info};
    EXPECT_EQ(envmat_potential_get_info(model.plan(target).get(), &info, nullptr), ENVMAT_OK);
    return info.force_error;
}

} // namespace

POTENTIAL_SUITE(PotentialDpa3, every_target);

TEST_P(PotentialDpa3, EachOptionAndWidth) {
    std::vector<Dpa3> cases(6);
    cases[1].flags = {"smooth", "exponential", "by_distance", "shows_type"};
    cases[1].state = true;
    cases[2].flags = {"sequential"};
    cases[2].messages = 3;
    cases[2].layers = 3;
    cases[3].angle = 0;
    cases[4].nfparam = 2;
    cases[4].naparam = 3;
    cases[4].layers = 1;
    cases[5] = {80, 33, 17, 2, 1, 1200, 300};
    for (const Dpa3 &each : cases) {
        SCOPED_TRACE(&each - cases.data());
        const RandomModel model(each.arrays());
        const Input input = each.nfparam     ? with_parameters(usual_batch())
                            : each.node > 10 ? usual_frame()
                                             : usual_batch();
        EXPECT_GT(largest_of(check(model, input)["force"]), 0.01);
    }
}

// A GPU fuses layers of up to 64 inputs, has a shorter way below silut's threshold, and makes the
// features of a deep model again on the way back.
TEST_P(PotentialDpa3, PublishedWidthsAndManyLayers) {
    Random random(4);
    const Input input = shaken_grid(random, 2, cube(3.9), 2);
    for (Dpa3 each : {Dpa3{128, 64, 32, 3, 1, 60, 20}, Dpa3{20, 48, 48, 3}, Dpa3{10, 6, 4, 9}}) {
        SCOPED_TRACE(each.edge);
        each.threshold = 10;
        EXPECT_GT(largest_of(check(RandomModel(each.arrays()), input)["force"]), 0.01);
    }
}

// The error is reported only if the model does run in float32.
TEST_P(PotentialDpa3, MixedModeKeepsOnlyAChaoticModelInFloat64) {
    if (!mixed() || on_reference()) GTEST_SKIP() << "it computes in float64";
    Dpa3 deep{10, 6, 4, 9};
    deep.threshold = 10;
    EXPECT_EQ(force_error_of(target(), RandomModel(deep.arrays())), 0);
    for (const Dpa3 &each : fused_shapes()) {
        const double error = force_error_of(target(), RandomModel(each.arrays()));
        EXPECT_TRUE(error > 0 && error < 2e-5) << each.edge << ": " << error;
    }
}

TEST_P(PotentialDpa3, CrowdedFramesRunInFloat64) {
    const RandomModel model(fused_shapes()[3].arrays());
    Random random(3);
    Input close = usual_frame();
    for (int k = 0; k < 3; ++k)
        close["coord"][3 + k] = close["coord"][k] + 0.06;
    for (const Input &crowded : {close, shaken_grid(random, 2, cube(1.8), 2)}) {
        const Input batch = joined({usual_frame(), crowded, usual_frame()});
        const Result got = check(model, batch), right = reference(model, batch);
        EXPECT_EQ(got.report.crowded_rows > 0, mixed() && !on_reference());
        EXPECT_LE(got.report.crowded_rows, crowded.centres());
        EXPECT_NEAR(got["energy"][1], right["energy"][1], 1e-7);
        Evaluator ordered(target(), model), apart(target(), model, {1});
        ordered.deterministic = apart.deterministic = true;
        expect_identical(ordered.evaluate(batch), apart.evaluate(batch));
    }
}

TEST_P(PotentialDpa3, EachShapeOfAFusedLayer) {
    Random random(4);
    const Input input =
        joined({shaken_grid(random, 2, cube(3.9), 2), shaken_grid(random, 1, cube(20), 2),
                shaken_grid(random, 2, cube(3.3), 2), shaken_grid(random, 2, cube(5.2), 2)});
    for (const Dpa3 &each : fused_shapes()) {
        SCOPED_TRACE(each.edge + each.layers);
        const RandomModel model(each.arrays());
        const Result got = check(model, input);
        EXPECT_GT(largest_of(got["force"]), 1e-3);
        EXPECT_EQ(got.report.crowded_rows, 0);
        Evaluator ordered(target(), model); // a GPU then gathers what it otherwise scatters
        ordered.deterministic = true;
        expect_close(ordered.evaluate(input).arrays, reference(model, input).arrays, input);
    }
}

// These sizes take a GPU through its teams of warps and its clusters of blocks.
TEST_P(PotentialDpa3, CopiesOfAFrameHaveCopiesOfItsForces) {
    if (target().backend != ENVMAT_BACKEND_CUDA) GTEST_SKIP() << "only a GPU has those";
    const RandomModel model(fused_shapes()[0].arrays());
    const Values one = reference(model, usual_frame())["force"];
    for (const int side : {2, 3, 5}) {
        Values all;
        for (int n = 0; n < side * side * side; ++n)
            all.insert(all.end(), one.begin(), one.end());
        const Input input = tiled(usual_frame(), side, side, side);
        expect_close(evaluate(model, input, {"force"}).arrays, {{"force", all}}, input);
    }
}

TEST_P(PotentialDpa3, MoreArmsThanABlockHasLanesFor) {
    NamedArrays arrays = Dpa3{4, 4, 4, 2, 1, 400, 135}.arrays();
    arrays["trained_precision"] = text("float32"); // or mixed mode would leave it to float64
    const RandomModel model(arrays);
    const Input input =
        frame({0, 0, 0, 0.7, 0.6, 0.5}, {1.3, 0, 0, 0.1, 1.4, 0, 0, 0.2, 1.35}, {0, 1});
    EXPECT_GT(largest_of(check(model, input)["force"]), 0.01);
}

TEST_P(PotentialDpa3, ForcesAreTheGradient) {
    if (mixed()) GTEST_SKIP() << "float32 is too coarse for a difference";
    const RandomModel model(Dpa3().arrays());
    const Input input = usual_batch();
    const Values way = Random(3).values(3 * input.atoms());
    const auto energy_at = [&](double step) {
        Input moved = input;
        for (size_t k = 0; k < way.size(); ++k)
            moved["coord"][k] += step * way[k];
        const Values each = evaluate(model, moved, {"energy"})["energy"];
        return std::accumulate(each.begin(), each.end(), 0.0);
    };
    const Values force = evaluate(model, input)["force"];
    EXPECT_NEAR((energy_at(-1e-5) - energy_at(1e-5)) / 2e-5,
                std::inner_product(way.begin(), way.end(), force.begin(), 0.0), 1e-4);
}

TEST_P(PotentialDpa3, LoneAtomsAndVirtualOnes) {
    const RandomModel model(Dpa3().arrays());
    check(model, with_equal_frames(usual_batch()));
    check(model, joined({frame({0, 0, 0}), frame({}), frame({0, 0, 0, 0, 0, 4}),
                         frame({0, 0, 0, 0, 0, 2})}));
}

TEST_P(PotentialDpa3, PartsAndThreadsChangeNoBit) {
    const RandomModel model(Dpa3().arrays());
    Evaluator one(target(), model, {0, 1}), several(target(), model, {40, 3});
    one.deterministic = several.deterministic = true;
    several.evaluate(usual_frame());
    expect_identical(several.evaluate(usual_batch()), one.evaluate(usual_batch()));
}

TEST_P(PotentialDpa3, AFaultSpoilsItsFrameAlone) {
    const RandomModel model(Dpa3().arrays());
    Input input = usual_batch();
    Evaluator evaluator(target(), model);
    evaluator.deterministic = true;
    const Result sound = evaluator.evaluate(input);
    std::copy_n(input["coord"].begin(), 3, input["coord"].begin() + 3);
    input["coord"].back() = NAN;
    const Result got = evaluator.evaluate(input);
    EXPECT_NE(got.status, ENVMAT_OK);
    EXPECT_TRUE(std::isnan(got["energy"][2]));
    EXPECT_NEAR(got["energy"][1], sound["energy"][1], 1e-9);
}

TEST_P(PotentialDpa3, InAnEnsembleWithAnotherFamily) {
    const RandomModel first(Dpa3().arrays()), last(Dpa3{20, 8, 0}.arrays(2));
    Settings settings;
    settings.others = {&usual_model(), &last};
    const Input input = usual_batch();
    const Result got = Evaluator(target(), first, settings).evaluate(input, {"member_force"});
    ASSERT_TRUE(succeeded(got));
    size_t member = 0;
    for (const RandomModel *model : {&first, &usual_model(), &last}) {
        Values own;
        for (size_t k = 0; k < input["coord"].size(); ++k)
            own.push_back(got["member_force"][(k / 3 * 3 + member) * 3 + k % 3]);
        expect_close({{"force", own}}, reference(*model, input).arrays, input);
        ++member;
    }
}

TEST_P(PotentialDpa3, GhostsWithAMappingOrAnExchange) {
    const RandomModel model(Dpa3{10, 6, 4, 3}.arrays());
    Random random(2);
    for (const Input &periodic : {usual_frame(), shaken_grid(random, 2, cube(3.9), 2)}) {
        const Input rank = mapped_rank(periodic);
        const Result expected = reference(model, periodic);
        expect_close(folded(evaluate(model, rank), rank), expected.arrays, periodic);

        Evaluator host(target(), model);
        std::vector<std::pair<int32_t, int32_t>> calls;
        const Input *current = &rank;
        host.exchange = [&, caller = std::this_thread::get_id()](const envmat_exchange &what) {
            EXPECT_EQ(std::this_thread::get_id(), caller);
            calls.emplace_back(what.width, what.reverse);
            (what.rows.dtype == ENVMAT_FLOAT32
                 ? move_rows<float>
                 : move_rows<double>)(what, (*current)["mapping"], current->centres());
        };
        expect_close(folded(host.evaluate(without(rank, {"mapping"})), rank), expected.arrays,
                     periodic);
        const auto of_first = std::exchange(calls, {});
        EXPECT_LE(of_first.back().first, 16); // only the features travel, with their padding
        EXPECT_EQ(of_first.size(), 5U); // the first layer's features do not depend on positions
        Input empty = frame({});
        empty["mapping"] = {};
        current = &empty;
        EXPECT_TRUE(succeeded(host.evaluate(without(empty, {"mapping"}))));
        EXPECT_EQ(calls, of_first);
    }
}

TEST_P(PotentialDpa3, GhostsWithoutOwnersAreRefused) {
    const RandomModel model(Dpa3().arrays());
    Input rank = mapped_rank(usual_frame());
    EXPECT_TRUE(failed(evaluate(model, without(rank, {"mapping"})), ENVMAT_ERROR_PARAMETER,
                       "ghosts need a mapping"));
    for (double owner : {-1.0, double(rank.centres())}) {
        rank["mapping"].back() = owner;
        EXPECT_TRUE(failed(evaluate(model, rank), ENVMAT_ERROR_PARAMETER, "no centre of its type"));
    }
}

TEST(Dpa3Model, EveryArrayOfAnotherShapeIsRefused) {
    const NamedArrays sound = Dpa3().arrays();
    ASSERT_TRUE(succeeded(create_model(sound)));
    for (const auto &[name, array] : sound) {
        if (array.dtype != ENVMAT_FLOAT64 || array.shape.empty()) continue;
        NamedArrays changed = sound;
        std::vector<int64_t> shape = array.shape;
        ++shape[0];
        changed[name] = filled(1, shape);
        EXPECT_EQ(create_model(changed).status, ENVMAT_ERROR_MODEL) << name;
    }
}

// The file also seeds the fuzzer.
TEST(Dpa3Model, AStoredOneKeepsItsResults) {
    const MadeModel made = load_model(stored_model("dpa3.envmat"));
    ASSERT_TRUE(succeeded(made));
    const Input input = frame({0, 0, 0, 1.5, 0, 0, 0.3, 1.8, 0.4}, {}, {0, 1, 1});
    for (int32_t backend : {ENVMAT_BACKEND_REFERENCE, ENVMAT_BACKEND_CPU}) {
        const Result r = run_model(made.model.get(), backend, ENVMAT_MODE_FLOAT64, input);
        EXPECT_NEAR(r["atom_energy"][0], -15.26982675628, 1e-9);
        EXPECT_NEAR(r["force"][4], -0.00738273983, 1e-9);
    }
}
