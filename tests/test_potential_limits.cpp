// Launches within the shared memory that a block may have on each architecture.
#include "potential_suite.h"
#include "random_dpa4c.h"
#include "random_parts.h"

#include <cuda_runtime_api.h>

static int pretended_limit = INT32_MAX;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
extern "C" cudaError_t __real_cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device);

extern "C" cudaError_t __wrap_cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device) {
    const cudaError_t result = __real_cudaDeviceGetAttribute(value, which, device);
    if (which == cudaDevAttrMaxSharedMemoryPerBlockOptin)
        *value = std::min(*value, pretended_limit);
    return result;
}
// NOLINTEND(bugprone-reserved-identifier)

POTENTIAL_SUITE(PotentialLimits, cuda_targets);

// Turing; Volta; 8.6, 8.9 and 12.0; 8.0 and 8.7. Hopper and 10.0 have 227 kB.
TEST_P(PotentialLimits, LargeModelsFitEveryArchitecture) {
    Recipe wide;
    wide.embedding = {25, 50, 100};
    wide.axis = 20;
    wide.fitting = {240, 240};
    wide.search.sel = {500, 900};
    Part angular = part_of("se_e3", 3.5, {256, 256});
    angular.channels = 64;
    for (int kilobytes : {64, 96, 99, 163}) {
        SCOPED_TRACE(kilobytes);
        pretended_limit = kilobytes << 10;
        const RandomModel matrix(wide), hybrid(with_pair_table(random_arrays({Part{}, angular})));
        const RandomModel moments(Dpa4c{128, 4, 64, 2, {384, 384}}.arrays()),
            plus(Dpa4c{128, 3, 4, 2, {384, 384, 384}}.arrays());
        NamedArrays rough = Dpa4c{8}.arrays(); // its table takes about 150 kB
        rough["radial.frequencies"] = reals({2, 4, 6, 8, 10, 12}, {6});
        const RandomModel narrow(rough);
        for (const RandomModel *model : {&matrix, &hybrid, &moments, &plus, &narrow}) {
            const Result small = check(*model, usual_frame());
            const Result large = evaluate(*model, tiled(usual_frame(), 8, 8, 8), {"atom_energy"});
            EXPECT_TRUE(succeeded(small) && succeeded(large)) << large.message();
            expect_close({{"atom_energy", rows_of(large["atom_energy"], 64, 511)}}, small.arrays,
                         usual_frame());
            EXPECT_TRUE(succeeded(evaluate(*model, tiled(usual_frame(), 8, 8, 8), {"force"})));
        }
    }
    pretended_limit = INT32_MAX;
}

TEST_P(PotentialLimits, AttentionGoesInSmallerRectangles) {
    Part part = part_of("se_e2_a", 4.5, {140, 0}, "mixed");
    part.gate = 1;
    part.channels = part.width = 128;
    part.layers = 2;
    part.more = {{"dstd", filled(0.3, {2, 4})}};
    Random random(2);
    const Input input = shaken_grid(random, 2, cube(3), 2);
    for (int kilobytes : {64, 99}) {
        pretended_limit = kilobytes << 10;
        EXPECT_EQ(check(RandomModel(random_arrays({part})), input).report.crowded_rows, 0);
    }
    pretended_limit = INT32_MAX;
}
