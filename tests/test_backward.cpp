// The per-slot backward pass, and its own.
#include "suite.h"

#include <cmath>

SUITE(Backward, every_target);
SUITE(BackwardFloat64, float64_targets);

namespace {

const Names SECOND = {"grad_grad_em", "grad_grad_rij", "grad_grad_sw", "grad_d"};
constexpr int SLOTS = 40, VARIANTS = 8;

Model model_of(int variant) {
    Model model{4, variant & 1 ? 3.5 : 1.5, {SLOTS}};
    model.exponential = variant & 1;
    model.radial = variant & 2;
    model.protection = variant & 4 ? 0.3 : 0;
    return model;
}

// One centre at the origin whose slot k holds a ghost at d[k], some past rcut; slot 5 is a hole.
Input star(const Model &model, Values d) {
    d.insert(d.begin(), 3, 0);
    Input input = frame(d);
    input.natoms = {1};
    input.nghost = {SLOTS};
    for (int slot = 0; slot < SLOTS; ++slot)
        input["nlist"].push_back(slot == 5 ? -1 : slot + 1);
    add_norm(input, model);
    return input;
}

Arrays with_gradients(Arrays given, const Model &model) {
    Random random(2);
    given["grad_em"] = random.values(SLOTS * model.ncol());
    given["grad_rij"] = random.values(3 * SLOTS);
    given["grad_sw"] = random.values(SLOTS);
    given["grad_grad_d"] = random.values(3 * SLOTS);
    return given;
}

Values displacements() {
    return Random(1).values(3 * SLOTS, -3, 3);
}

Values slope(const Values &up, const Values &down, double step) {
    return plus(Values(up.size()), 0.5 / step, plus(up, -1, down));
}

} // namespace

TEST_P(BackwardFloat64, BothPassesMatchFiniteDifferences) {
    for (int variant = 0; variant < VARIANTS; ++variant) {
        SCOPED_TRACE(variant);
        const Model model = model_of(variant);
        Runner runner(target(), model);
        const Values d = displacements();
        const Input input = star(model, d);
        auto at = [&](const Values &where) {
            Arrays all = with_gradients(runner.compute(star(model, where)).arrays, model);
            all["grad_d"] = runner.derive(Derivative::backward, input, all, {"grad_d"})["grad_d"];
            return all;
        };
        const double step = 1e-6;
        Arrays base = at(d);
        const Values &h = base["grad_grad_d"];
        Arrays up = at(plus(d, step, h)), down = at(plus(d, -step, h));
        Result second = runner.derive(Derivative::double_backward, input, base, SECOND);
        Values along(SLOTS), expected(SLOTS);
        for (const std::string name : {"em", "rij", "sw"}) {
            Values change = slope(up[name], down[name], step);
            EXPECT_TRUE(near(second["grad_grad_" + name], change, 1e-7)) << name;
            for (size_t k = 0; k < change.size(); ++k)
                expected[k * SLOTS / change.size()] += change[k] * base["grad_" + name][k];
        }
        for (size_t k = 0; k < h.size(); ++k)
            along[k / 3] += base["grad_d"][k] * h[k];
        EXPECT_TRUE(near(along, expected, 1e-7));
        EXPECT_TRUE(near(second["grad_d"], slope(up["grad_d"], down["grad_d"], step), 1e-7));
    }
}

TEST_P(Backward, MatchesTheReferenceWithAnyGradientAbsent) {
    for (int variant = 0; variant < VARIANTS; ++variant) {
        SCOPED_TRACE(variant);
        const Model model = model_of(variant);
        Runner runner(target(), model), plain(target().reference(), model);
        const Input input = star(model, displacements());
        for (const char *absent : {"", "grad_em", "grad_rij", "grad_sw"}) {
            Arrays given = with_gradients(plain.compute(input).arrays, model);
            given["grad_sw"][5] = given["grad_grad_d"][15] = NAN; // in the hole
            given.erase(absent);
            Result first = runner.derive(Derivative::backward, input, given, {"grad_d"});
            expect_same(first, plain.derive(Derivative::backward, input, given, {"grad_d"}));
            EXPECT_EQ(rows_of(first["grad_d"], 3, 5), Values(3));
            expect_same(runner.derive(Derivative::double_backward, input, given, SECOND),
                        plain.derive(Derivative::double_backward, input, given, SECOND));
        }
    }
}
