// A skin changes no bit, whatever happens between calls, and spares the calls that it can.
#include "potential_suite.h"
#include "random_dpa4c.h"

#include <cmath>

namespace {

constexpr double SKIN = 1;

Settings with_skin(Settings settings = {}, double skin = SKIN) {
    settings.skin = skin;
    return settings;
}

// Two workspaces, of which one has the skin.
struct Twins {
    Twins(const Target &target, const RandomModel &model, const Settings &settings = with_skin())
        : kept(target, model, settings), fresh(target, model, with_skin(settings, 0)) {
        kept.deterministic = fresh.deterministic = true;
    }

    // Returns how many frames got new lists.
    int64_t step(const Input &input, const Names &wanted = {"energy", "force", "virial"}) {
        const Result got = kept.evaluate(input, wanted), expected = fresh.evaluate(input, wanted);
        EXPECT_EQ(got.status, expected.status);
        EXPECT_EQ(got.message(), expected.message());
        EXPECT_EQ(expected.report.list_builds, 0);
        if (expected.status != ENVMAT_OK) return got.report.list_builds;
        expect_identical(got, expected);
        EXPECT_EQ(got.max_by_type, expected.max_by_type);
        EXPECT_EQ(got.report.cut_rows, expected.report.cut_rows);
        EXPECT_EQ(got.report.min_distance, expected.report.min_distance);
        return got.report.list_builds;
    }

    Evaluator kept, fresh;
};

class PotentialSkin : public OnPotential {
  protected:
    // So many atoms that a GPU bins them. Other back ends keep no lists.
    static Input liquid() { return on_gpu() ? tiled(usual_frame(), 3, 3, 2) : usual_frame(); }
    static int64_t builds(int64_t on_a_gpu) { return on_gpu() ? on_a_gpu : 0; }
};

Input shaken(Input input, Random &random, double most) {
    for (double &x : input["coord"])
        x += random.between(-most, most);
    return input;
}

Input strained(Input input, const Values &matrix) {
    for (const char *name : {"coord", "cell"})
        input[name] = transformed(input[name], matrix);
    return input;
}

std::vector<Target> skin_targets() {
    std::vector<Target> targets = cuda_targets();
    for (const Target &t : every_target())
        if (t.backend == ENVMAT_BACKEND_CPU && t.isa == ENVMAT_ISA_BASELINE && !t.single())
            targets.push_back(t);
    return targets;
}

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialSkin, testing::ValuesIn(skin_targets()), mode_name);

TEST_P(PotentialSkin, ListsLastUntilAnAtomHasMovedHalfOfIt) {
    Twins twins(target(), usual_model());
    Input input = liquid();
    for (int step = 0; step < 9; ++step) {
        input["coord"][30] += 0.15;
        EXPECT_EQ(twins.step(input), builds(step % 4 == 0)) << step;
    }
}

TEST_P(PotentialSkin, RandomWalksOfEveryFamilyAndKindOfRow) {
    const RandomModel cutting({{4.5, 1, {15, 17}}, {4, 8}}), open(Dpa4c().arrays());
    Settings ensemble = with_skin({500});
    ensemble.others = {&cutting};
    const std::pair<const RandomModel *, Settings> cases[] = {{&usual_model(), with_skin()},
                                                              {&cutting, with_skin({}, 0.6)},
                                                              {&open, with_skin({300}, 1e9)},
                                                              {&usual_model(), ensemble}};
    Random random(1);
    for (const auto &[model, settings] : cases)
        for (const Values &pbc : {Values{1, 1, 1}, {1, 0, 1}, {0, 0, 0}}) {
            Twins twins(target(), *model, settings);
            Input input = liquid();
            input["pbc"] = pbc;
            int64_t built = 0;
            for (int step = 0; step < 10; ++step) {
                input = shaken(input, random, 0.06);
                built += step % 3 == 2 && !settings.others.empty()
                             ? twins.step(input, {"member_force"})
                             : twins.step(input);
            }
            EXPECT_GE(built, builds(1));
            EXPECT_LE(built, builds(4));
        }
}

// Two atoms that come head on from just beyond the lists' reach are the worst case.
TEST_P(PotentialSkin, APairCannotCrossItUnseen) {
    Twins twins(target(), usual_model());
    Input input = without(liquid(), {"cell"});
    for (double shift : {0.0, 0.49, 0.6, 0.9}) {
        const Values pair = {-100 + shift, 0, 0, -100 + 4.5 + SKIN + 1e-3 - shift, 0, 0};
        std::copy(pair.begin(), pair.end(), input["coord"].begin());
        EXPECT_EQ(twins.step(input), builds(shift == 0 || shift == 0.6));
    }
}

TEST_P(PotentialSkin, AtomsMayBeWrappedAndChangeTheirTypes) {
    Twins twins(target(), usual_model());
    Input input = liquid();
    Random random(2);
    twins.step(input);
    for (int64_t i = 0; i < input.atoms(); ++i) {
        const Values shift =
            transformed({random.below(5) - 2.0, random.below(3) - 1.0, random.below(200) - 100.0},
                        input["cell"]);
        for (int k = 0; k < 3; ++k)
            input["coord"][3 * i + k] += shift[k];
        input["atype"][i] = random.below(2);
    }
    EXPECT_EQ(twins.step(input), 0);
    for (double type : {-1, 1}) {
        input["atype"][7] = type;
        EXPECT_EQ(twins.step(input), builds(1));
        EXPECT_EQ(twins.step(input), 0);
    }
}

TEST_P(PotentialSkin, TheCellMayChange) {
    Twins twins(target(), usual_model());
    Input input = liquid();
    twins.step(input);
    const Values squeeze = {0.97, 0.01, 0, 0, 0.98, 0, -0.01, 0, 1.01};
    EXPECT_EQ(twins.step(input = strained(input, squeeze)), 0);
    int64_t built = 0;
    for (int step = 0; step < 8; ++step)
        built += twins.step(input = strained(input, squeeze));
    EXPECT_EQ(built > 0, on_gpu());
    input["cell"][0] -= 0.8; // under atoms that stay
    twins.step(input);
    input["pbc"] = {1, 1, 0};
    EXPECT_EQ(twins.step(input), builds(1));
}

TEST_P(PotentialSkin, OtherCallsAndFaultsInBetween) {
    Twins twins(target(), usual_model());
    const Input input = liquid();
    Input infinite = input, coincident = input, flat = input, reversed = input;
    infinite["coord"][9] = INFINITY;
    std::copy_n(input["coord"].begin(), 3, coincident["coord"].begin() + 90);
    flat["cell"] = Values(9, 1);
    std::reverse(reversed["coord"].begin(), reversed["coord"].end());
    for (const Input &other :
         {infinite, coincident, flat, reversed, usual_batch(), as_rank(input, 5)}) {
        twins.step(input);
        twins.step(other);
        twins.step(other);
        EXPECT_EQ(twins.step(input), builds(1));
    }
    twins.step(without(as_rank(input, 5), {"offsets", "indices"}));
    EXPECT_EQ(twins.step(without(as_rank(input, 5), {"offsets", "indices"})), 0);
}

// Thin cells and dense frames leave rows without a list. In a batch each frame is checked.
TEST_P(PotentialSkin, ManyFramesOfWhichSomeRowsHaveNoList) {
    Random random(3);
    std::vector<Input> frames(on_gpu() ? 60 : 3);
    for (size_t f = 0; f < frames.size(); ++f)
        frames[f] = shaken_grid(random, 3, cube(f % 3 == 0 ? 4.2 : f % 3 == 1 ? 5.6 : 9), 2);
    const RandomModel open(Dpa4c().arrays());
    for (const RandomModel *model : {&usual_model(), &open}) {
        Twins twins(target(), *model);
        Input input = joined(frames);
        EXPECT_EQ(twins.step(input), builds(60));
        EXPECT_EQ(twins.step(input = shaken(input, random, 0.1)), 0);
        input["coord"][0] += 0.7;
        EXPECT_EQ(twins.step(input), builds(1));
    }
}

TEST_P(PotentialSkin, UnsortedRowsAgreeToo) {
    Evaluator kept(target(), usual_model(), with_skin());
    Input input = liquid();
    Random random(4);
    for (int step = 0; step < 3; ++step) {
        input = shaken(input, random, 0.08);
        expect_same(kept.evaluate(input), evaluate(usual_model(), input), input);
    }
}

TEST_P(PotentialSkin, MustBeALength) {
    for (double skin : {-1.0, double{NAN}, double{INFINITY}}) {
        envmat_potential_params params = usual_model().params(target());
        params.skin = skin;
        envmat_plan *plan = nullptr;
        EXPECT_EQ(envmat_potential_create(&params, &plan, nullptr), ENVMAT_ERROR_PARAMETER);
    }
}
