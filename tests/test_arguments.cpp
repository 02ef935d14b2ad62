// Parameters and buffers that are refused.
#include "suite.h"

#include <cmath>
#include <cstring>

SUITE(Arguments, every_target);

namespace {

Result create_plan(const envmat_params &params) {
    Result r;
    envmat_plan *plan = nullptr;
    r.status = envmat_plan_create(&params, &plan, &r.error);
    EXPECT_EQ(plan == nullptr, r.status != ENVMAT_OK);
    envmat_plan_destroy(plan);
    return r;
}

void advance(envmat_array &array, size_t bytes) {
    array.data = static_cast<char *>(array.data) + bytes;
}

} // namespace

TEST_P(Arguments, BadParametersAreNamed) {
    static const int32_t negative[] = {4, -1}, too_many[] = {65535, 1};
    const std::pair<std::string, void (*)(envmat_params &)> spoilers[] = {
        {"struct_size", [](envmat_params &p) { p.struct_size = 0; }},
        {"rcut is", [](envmat_params &p) { p.rcut = 0; }},
        {"rcut is", [](envmat_params &p) { p.rcut = NAN; }},
        {"rcut is", [](envmat_params &p) { p.rcut = INFINITY; }},
        {"rcut_smth", [](envmat_params &p) { p.rcut_smth = p.rcut; }},
        {"rcut_smth", [](envmat_params &p) { p.rcut_smth = NAN; }},
        {"exponential", [](envmat_params &p) { p.rcut_smth = 0, p.switch_function = 1; }},
        {"protection", [](envmat_params &p) { p.protection = -1; }},
        {"ntypes", [](envmat_params &p) { p.ntypes = 0; }},
        {"ntypes", [](envmat_params &p) { p.ntypes = 1025; }},
        {"sel", [](envmat_params &p) { p.sel = nullptr; }},
        {"sel[1]", [](envmat_params &p) { p.sel = negative; }},
        {"65535", [](envmat_params &p) { p.sel = too_many; }},
        {"selection", [](envmat_params &p) { p.selection = 3; }},
        {"switch_function", [](envmat_params &p) { p.switch_function = 2; }},
        {"precision", [](envmat_params &p) { p.precision = ENVMAT_INT32; }},
        {"backend", [](envmat_params &p) { p.backend = -1; }},
        {"threads", [](envmat_params &p) { p.threads = -1; }},
        {"isa", [](envmat_params &p) { p.isa = 9; }}};
    const Model model;
    for (const auto &[words, spoil] : spoilers) {
        envmat_params params = model.params(target());
        spoil(params);
        EXPECT_TRUE(failed(create_plan(params), ENVMAT_ERROR_PARAMETER, words)) << words;
    }
}

TEST(Gpu, IsThereOrClearlyMissing) {
    const Model model;
    envmat_params params = model.params(cuda_targets()[0]);
    Result first = create_plan(params);
    params.device = 1000;
    if (first.status == ENVMAT_OK)
        EXPECT_TRUE(failed(create_plan(params), ENVMAT_ERROR_NO_DEVICE, "1000"));
    else
        EXPECT_TRUE(failed(first, ENVMAT_ERROR_NO_GPU, "no GPU"));
}

TEST_P(Arguments, BadCallsAreRefusedBeforeAnyWrite) {
    struct Spoiler {
        int status;
        std::string words;
        void (*spoil)(Call &);
    };
    const int buffer = ENVMAT_ERROR_BUFFER, parameter = ENVMAT_ERROR_PARAMETER;
    const Spoiler spoilers[] = {
        {buffer, "coord is missing", [](Call &c) { c.batch.coord = {}; }},
        {buffer, "atype: data is NULL", [](Call &c) { c.batch.atype.data = nullptr; }},
        {buffer, "em: data is not aligned", [](Call &c) { advance(c.outputs.em, 1); }},
        {buffer, "rij: bytes is", [](Call &c) { c.outputs.rij.bytes -= 4; }},
        {buffer, "cell: bytes is", [](Call &c) { c.batch.cell.bytes /= 3; }},
        {buffer, "set the pitch", [](Call &c) { c.batch.coord.bytes += c.batch.coord.bytes / 3; }},
        {buffer, "coord: the pitch is 4", [](Call &c) { c.batch.coord.pitch = 4; }},
        {buffer, "sw: the pitch", [](Call &c) { c.outputs.sw.pitch = 1001; }},
        {buffer, "sw: bytes is", [](Call &c) { c.outputs.sw.pitch = 1024; }},
        {buffer, "do not fit", [](Call &c) { c.outputs.sw.pitch = size_t{1} << 62; }},
        {buffer, "atype: dtype is float32", [](Call &c) { c.batch.atype.dtype = ENVMAT_FLOAT32; }},
        {buffer, "em: dtype", [](Call &c) { c.outputs.em.dtype = 3 - c.outputs.em.dtype; }},
        {buffer, "nlist: memory", [](Call &c) { c.outputs.nlist.memory = 17; }},
        {buffer, "ntype overlaps nlist", [](Call &c) { c.outputs.ntype = c.outputs.nlist; }},
        {buffer, "rij overlaps em_deriv",
         [](Call &c) { c.outputs.rij.data = c.outputs.em_deriv.data, advance(c.outputs.rij, 64); }},
        {buffer, "em overlaps coord", [](Call &c) { c.batch.coord.data = c.outputs.em.data; }},
        {parameter, "struct_size", [](Call &c) { c.outputs.struct_size = 8; }},
        {parameter, "nframes", [](Call &c) { c.batch.nframes = -1; }},
        {parameter, "frame 1: natoms", [](Call &c) { c.input.natoms[1] = -64; }},
        {parameter, "2^31 - 1", [](Call &c) { c.input.natoms[1] = int64_t{1} << 31; }},
        {parameter, "not both", [](Call &c) { c.batch.natoms = 33; }},
        {parameter, "shared_atype", [](Call &c) { c.batch.shared_atype = 1; }},
        {parameter, "leave out the cell", [](Call &c) { c.batch.candidates = &c.candidates; }},
        {parameter, "shift is given without nlist",
         [](Call &c) { c.batch.shift = c.batch.atype; }}};
    Runner runner(target(), small_model());
    for (const Spoiler &spoiler : spoilers) {
        Call call;
        runner.prepare(call, small_batch());
        spoiler.spoil(call);
        EXPECT_TRUE(failed(runner.run(call), spoiler.status, spoiler.words)) << spoiler.words;
        for (const auto &[name, output] : call.results)
            EXPECT_TRUE(output->untouched()) << name;
    }
    expect_same(runner.compute(small_batch()), reference(small_model(), small_batch()));
}

TEST_P(Arguments, NullPointersAreRefused) {
    Runner runner(target(), small_model());
    Call call;
    envmat_plan *plan = nullptr;
    envmat_workspace *workspace = nullptr;
    for (int status :
         {envmat_plan_create(nullptr, &plan, nullptr),
          envmat_plan_get_info(runner.plan, nullptr, nullptr),
          envmat_workspace_create(nullptr, nullptr, &workspace, nullptr),
          envmat_workspace_create(runner.plan, nullptr, nullptr, nullptr),
          envmat_reserve(runner.workspace, nullptr, nullptr),
          envmat_get_counters(nullptr, nullptr, nullptr),
          envmat_compute(nullptr, &call.batch, &call.outputs, nullptr),
          envmat_compute(runner.workspace, nullptr, &call.outputs, nullptr),
          envmat_compute(runner.workspace, &call.batch, nullptr, nullptr),
          envmat_forces(runner.workspace, &call.batch, &call.outputs, nullptr, nullptr),
          envmat_wait(nullptr, nullptr, nullptr, nullptr)})
        EXPECT_EQ(status, ENVMAT_ERROR_PARAMETER);
    envmat_plan_destroy(nullptr);
    envmat_workspace_destroy(nullptr);
    envmat_array_free(nullptr, nullptr);
}

TEST_P(Arguments, ALaterReleasesStructWorksUnlessItUsesItsNewMembers) {
    const Model model;
    struct {
        envmat_params known;
        int64_t added;
    } later = {model.params(target()), 0};
    later.known.struct_size = sizeof later;
    EXPECT_TRUE(succeeded(create_plan(later.known)));
    later.added = 1;
    EXPECT_TRUE(failed(create_plan(later.known), ENVMAT_ERROR_UNSUPPORTED, "envmat_params"));
}

TEST_P(Arguments, APlanDescribesItself) {
    Runner runner(target(), Model{});
    envmat_plan_info info{sizeof info};
    ASSERT_EQ(envmat_plan_get_info(runner.plan, &info, nullptr), ENVMAT_OK);
    EXPECT_EQ(info.nnei, 138);
    EXPECT_EQ(info.ncol, 4);
    EXPECT_GT(std::strlen(info.name), 0U);
    if (target().backend == ENVMAT_BACKEND_CPU) {
        EXPECT_EQ(info.isa, target().isa);
    }
    EXPECT_STREQ(envmat_version(), ENVMAT_VERSION);
}
