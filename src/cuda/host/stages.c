/* Which kernels a call runs, and how they fit the GPU.
 *
 * A model without sel is exact whatever the length of the search's rows, since a centre whose row
 * overflows takes a slower way. So rows grow after the fact, and no call has to wait for a count.
 */
#include "cuda/host/call.h"

/* [stage][variant] */
static const kernel_set *const kernel_sets[STAGE_COUNT][2] = {
    [STAGE_DESCRIPTOR] = {&evm_cuda_describe_f64, &evm_cuda_describe_f32},
    [STAGE_DERIVATIVES] = {&evm_cuda_derive_f64, &evm_cuda_derive_f32},
    [STAGE_POTENTIAL] = {&evm_cuda_evaluate, &evm_cuda_evaluate},
};

/* The two ways round differently, so a deterministic call must not go by what came before it. */
enum { DETERMINISTIC_LEVEL = 2, MOST_GROWN_SLOTS = 8192 };

_Static_assert(ROW_LEVELS *LEVEL_SECTIONS <= MAX_TYPES + 1, "the levels share one array");

/* Of each section. */
static int32_t room_at(const descriptor *first, int level) {
    int32_t room = first->nnei / first->nsections;
    for (; level && (room + room / 2) * first->nsections <= MOST_GROWN_SLOTS; --level)
        room += room / 2;
    return room;
}

static int explain_missing_code(const envmat_plan *plan, envmat_error *error) {
    int major = 0, minor = 0;
    char built[128];
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, plan->device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, plan->device);
    cudaGetLastError();
    evm_cuda_architectures(built, sizeof built);
    return FAIL(error, ENVMAT_ERROR_UNSUPPORTED,
                "the GPU, %.60s, is sm_%d%d, and this build has code for %s; %s, or choose the CPU",
                plan->name, major, minor, built,
                major < 7                 ? "envmat needs sm_70 or later"
                : major == 7 && minor < 5 ? "build envmat with CUDA 12"
                                          : "build envmat on this machine");
}

static int fit_stage(const envmat_plan *plan, row_stage which, const descriptor *desc,
                     cuda_stage *stage, envmat_error *error) {
    const kernel_set *kernels = kernel_sets[which][variant_of(plan)];
    cudaError_t result = evm_cuda_fit_overlap(&stage->occupancy);
    if (!result) result = kernels->fit(desc, plan->potential, plan->device, &stage->occupancy);
    if (result == cudaErrorNoKernelImageForDevice || result == cudaErrorInvalidDeviceFunction)
        return explain_missing_code(plan, error);
    TRY_CUDA(result);
    stage->kernels = kernels;
    stage->occupancy.general_only = plan->isa == ENVMAT_ISA_BASELINE;
    return ENVMAT_OK;
}

int evm_open_stages(envmat_workspace *ws, int32_t *section_start, envmat_error *error) {
    const envmat_plan *plan = &ws->plan;
    for (int k = 0; k < STAGE_COUNT; ++k)
        if (has_stage(plan, k))
            TRY(fit_stage(plan, k, &plan->descriptor, &state_of(ws)->stages[k], error));
    memcpy(section_start, plan->section_start, sizeof plan->section_start);
    for (int level = 1; level < ROW_LEVELS && plan->descriptor.open_rows; ++level) {
        descriptor longer = plan->descriptor;
        resize_open_rows(&longer, section_start + level * LEVEL_SECTIONS, room_at(&longer, level));
    }
    return ENVMAT_OK;
}

void evm_adapt_rows(envmat_workspace *ws) {
    const descriptor *first = &ws->plan.descriptor;
    if (!first->open_rows) return;
    const int32_t longest = *(volatile int32_t *)&ws->record->summary.max_neighbors;
    int *level = &state_of(ws)->level;
    while (*level + 1 < ROW_LEVELS && room_at(first, *level) < longest)
        ++*level;
}

int evm_choose_stage(envmat_workspace *ws, row_stage which, bool deterministic, descriptor *desc,
                     cuda_stage **stage, envmat_error *error) {
    cuda_state *state = state_of(ws);
    const int level = !desc->open_rows || which != STAGE_POTENTIAL ? 0
                      : deterministic                              ? DETERMINISTIC_LEVEL
                                                                   : state->level;
    desc->section_start =
        ((fixed_block *)region_data(ws, REGION_FIXED))->section_start + level * LEVEL_SECTIONS;
    *stage = level ? &state->longer_rows[level - 1] : &state->stages[which];
    if (!level) return ENVMAT_OK;
    desc->nnei = desc->nsections * room_at(&ws->plan.descriptor, level);
    return (*stage)->kernels ? ENVMAT_OK : fit_stage(&ws->plan, which, desc, *stage, error);
}
