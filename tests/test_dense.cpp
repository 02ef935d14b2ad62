// Dense layers over any rows and with any width of head, against the reference's.
#include "dense.h"
#include "reference/network.h"
#include "suite.h"

#include <cmath>

namespace {

// The CPU's other instruction sets run the same source, and the tests of potentials cover them.
std::vector<Target> dense_targets() {
    std::vector<Target> targets = cuda_targets();
    for (const Target &t : every_target())
        if (t.backend == ENVMAT_BACKEND_CPU && t.isa == ENVMAT_ISA_BASELINE) targets.push_back(t);
    return targets;
}

struct RandomNetwork {
    // `widths` starts with the inputs. A layer has a skip wherever it can, if `skips`.
    RandomNetwork(Random &random, const std::vector<int64_t> &widths, int first_activation,
                  bool skips) {
        for (size_t k = 1; k < widths.size(); ++k) {
            const int64_t in = widths[k - 1], out = widths[k];
            const double bound = 1.5 / std::sqrt(in);
            auto draw = [&](int64_t count, double low, double high) {
                return numbers.emplace_back(random.values(count, low, high)).data();
            };
            auto kind = static_cast<activation>((first_activation + k) % (ACTIVATION_SILUT + 1));
            layers.push_back({static_cast<int32_t>(in), static_cast<int32_t>(out), kind,
                              skips && (out == in || out == 2 * in), 0.75,
                              draw(in * out, -bound, bound), draw(out, -0.5, 0.5),
                              draw(out, 0.3, 1.2)});
        }
        net = {static_cast<int32_t>(layers.size()), layers.data()};
    }
    std::deque<Values> numbers;
    std::vector<layer> layers;
    network net{};
};

void check_network(const Target &target, Random &random, const network &net, int64_t nrows) {
    const int64_t in = net.layers[0].inputs, out = net.layers[net.nlayers - 1].outputs;
    const Values inputs = random.values(nrows * in), seeds = random.values(nrows * out);
    Values outputs(seeds.size(), NAN), gradients(inputs.size(), NAN);
    const dense_run run = {&net,           static_cast<int32_t>(nrows),
                           inputs.data(),  seeds.data(),
                           outputs.data(), gradients.data()};
    if (target.backend == ENVMAT_BACKEND_CPU)
        (target.single() ? run_on_cpu_f32 : run_on_cpu_f64)(&run);
#if WITH_CUDA
    if (target.backend == ENVMAT_BACKEND_CUDA) {
        EXPECT_EQ(run_on_cuda(&run, target.single(), target.isa == ENVMAT_ISA_BASELINE), 0);
    }
#endif
    Values tape(evm_plain_tape_size(&net)), exact_outputs, exact_gradients(inputs.size());
    for (int64_t row = 0; row < nrows; ++row) {
        const double *y = evm_plain_forward(&net, &inputs[row * in], tape.data());
        exact_outputs.insert(exact_outputs.end(), y, y + out);
        evm_plain_backward(&net, tape.data(), &seeds[row * out], &exact_gradients[row * in]);
    }
    EXPECT_TRUE(near(outputs, exact_outputs, target.tolerance()));
    EXPECT_TRUE(near(gradients, exact_gradients, target.tolerance()));
}

} // namespace

SUITE(Dense, dense_targets);

TEST_P(Dense, AnyWidthOfHeadAndEveryActivation) {
    Random random(1);
    int first = 0;
    for (int64_t head : {1, 2, 3, 9, 16, 17, 40, 80, 300}) {
        SCOPED_TRACE(head);
        check_network(target(), random,
                      RandomNetwork(random, {50, 40, 40, head}, first++, true).net, 37);
    }
}

TEST_P(Dense, RandomShapesAndCountsOfRows) {
    for (int seed = 1; seed <= 30; ++seed) {
        SCOPED_TRACE(seed);
        Random random(seed);
        std::vector<int64_t> widths = {1 + random.below(70)};
        for (int depth = random.below(5); depth >= 0; --depth)
            widths.push_back(random.chance(0.5) ? 1 + random.below(90)
                                                : widths.back() * (1 + random.below(2)));
        check_network(target(), random, RandomNetwork(random, widths, seed, seed % 3).net,
                      1 + random.below(200));
    }
}

TEST_P(Dense, AsManyRowsAsAChunkHasEdges) {
    Random random(2);
    check_network(target(), random,
                  RandomNetwork(random, {1, 8, 16, 32}, ACTIVATION_SIGMOID, true).net, 60001);
}
