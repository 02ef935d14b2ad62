/* The CPU back end: chooses the kernels, sizes their scratch and starts the workers. */
#include "api/host_checks.h"
#include "api/threads.h"
#include "api/workspace.h"
#include "cpu/cpu.h"
#include "cpu/deeppot_se/networks.h"

#include <fenv.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

/* Slots that make threads worth waking, and output bytes from which stores bypass the cache. */
enum { PARALLEL_SLOTS = 4096, ROW_OVERHEAD = 16, STREAMING_BYTES = 8 << 20 };

typedef struct instruction_set {
    const char *name;
    const cpu_kernel *kernels[STAGE_COUNT][2]; /* [stage][variant] */
    const cpu_networks *networks[2];           /* [variant] */
} instruction_set;

#define DECLARE_KERNELS(isa)                                                                       \
    extern const cpu_kernel evm_cpu_describe_##isa##_f64, evm_cpu_derive_##isa##_f64,              \
        evm_cpu_describe_##isa##_f32, evm_cpu_derive_##isa##_f32, evm_cpu_evaluate_##isa;          \
    extern const cpu_networks evm_cpu_networks_##isa##_f64, evm_cpu_networks_##isa##_f32
#define KERNELS(isa)                                                                               \
    {                                                                                              \
        [STAGE_DESCRIPTOR] = {&evm_cpu_describe_##isa##_f64, &evm_cpu_describe_##isa##_f32},       \
        [STAGE_DERIVATIVES] = {&evm_cpu_derive_##isa##_f64, &evm_cpu_derive_##isa##_f32},          \
        [STAGE_POTENTIAL] = {&evm_cpu_evaluate_##isa, &evm_cpu_evaluate_##isa},                    \
    }
#define NETWORKS(isa)                                                                              \
    { &evm_cpu_networks_##isa##_f64, &evm_cpu_networks_##isa##_f32 }

DECLARE_KERNELS(baseline);
DECLARE_KERNELS(avx2);
DECLARE_KERNELS(avx512);

static const instruction_set instruction_sets[] = {
    [ENVMAT_ISA_BASELINE] = {"baseline", KERNELS(baseline), NETWORKS(baseline)},
#ifdef EVM_WITH_X86
    [ENVMAT_ISA_AVX2] = {"AVX2", KERNELS(avx2), NETWORKS(avx2)},
    [ENVMAT_ISA_AVX512] = {"AVX-512", KERNELS(avx512), NETWORKS(avx512)},
#else
    [ENVMAT_ISA_AVX2] = {.name = "AVX2"},
    [ENVMAT_ISA_AVX512] = {.name = "AVX-512"},
#endif
};

static int best_isa(void) {
#ifdef EVM_WITH_X86
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return ENVMAT_ISA_BASELINE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return avx512 ? ENVMAT_ISA_AVX512 : ENVMAT_ISA_AVX2;
#else
    return ENVMAT_ISA_BASELINE;
#endif
}

static int open_plan(envmat_plan *plan, envmat_error *error) {
    if (plan->isa == ENVMAT_ISA_BEST) plan->isa = best_isa();
    const char *name = instruction_sets[plan->isa].name;
    if (plan->isa > best_isa())
        return FAIL(error, ENVMAT_ERROR_UNSUPPORTED, "isa: this processor has no %s", name);
    snprintf(plan->name, sizeof plan->name, "%s", name);
    return ENVMAT_OK;
}

static int pack(const envmat_plan *plan, member *m, const tabulated *tables, envmat_error *error) {
    int variant = variant_of(plan, STAGE_POTENTIAL);
    if (instruction_sets[plan->isa].networks[variant]->pack(plan->potential, m, tables))
        return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model's tables");
}

static void release_packed(const envmat_plan *plan, member *m) {
    (void)plan;
    free(m->packed);
}

static const cpu_kernel *kernel_for(const envmat_plan *plan, row_stage stage) {
    return instruction_sets[plan->isa].kernels[stage][variant_of(plan, stage)];
}

typedef struct shared_scratch {
    _Atomic fault_key *frame_faults;
    uint8_t *listing;
    char *for_kernel;
} shared_scratch;

static shared_scratch carve_shared(carver *from, const cpu_kernel *kernel,
                                   const scratch_sizes *sizes) {
    shared_scratch s;
    s.frame_faults = CARVE(from, _Atomic fault_key, sizes->nframes);
    s.listing = CARVE(from, uint8_t, sizes->natoms);
    s.for_kernel = CARVE(from, char, (int64_t)kernel->shared_bytes(sizes));
    return s;
}

/* A worker's block holds its record, then its scratch. */
static size_t record_bytes(void) {
    return round_up(sizeof(record), BLOCK_ALIGNMENT);
}

static size_t worker_block_bytes(const cpu_kernel *kernel, const scratch_sizes *sizes) {
    return record_bytes() + kernel->worker_bytes(sizes);
}

static int grow(envmat_workspace *ws, const cpu_kernel *kernel, const scratch_sizes *sizes,
                int threads, envmat_error *error) {
    carver shared = {0};
    carve_shared(&shared, kernel, sizes);
    TRY(evm_grow(ws, REGION_INT_TEMP, ENVMAT_MEMORY_PAGEABLE, shared.used, error));
    return evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_PAGEABLE,
                    threads * worker_block_bytes(kernel, sizes), error);
}

static int workers_for(const envmat_plan *plan, int64_t nrows) {
    return threads_for(plan->threads, nrows * (plan->descriptor.nnei + ROW_OVERHEAD),
                       PARALLEL_SLOTS);
}

static int reserve(envmat_workspace *ws, const envmat_capacity *capacity, envmat_error *error) {
    const envmat_plan *plan = &ws->plan;
    int threads = workers_for(plan, capacity->natoms);
    for (int op = 0; op < OPERATION_COUNT; ++op) {
        scratch_sizes sizes = largest_sizes(plan, capacity, op);
        if (has_stage(plan, sizes.traits.stage))
            TRY(grow(ws, kernel_for(plan, sizes.traits.stage), &sizes, threads, error));
    }
    return ENVMAT_OK;
}

static bool outgrows_cache(const request *request) {
    size_t bytes = 0;
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (has(&request->job, id) && evm_array_role(id) == ROLE_ROW_OUTPUT)
            bytes += request->shapes[id].rows * request->shapes[id].row_bytes;
    return bytes >= STREAMING_BYTES;
}

/* Parts of lines make a call a tenth faster on AMD's processors, and a third slower on Intel's. */
static bool merges_streams(void) {
#ifdef EVM_WITH_X86
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static void run_workers(envmat_workspace *ws, const cpu_kernel *kernel, cpu_call *call,
                        int threads) {
    const descriptor *desc = &ws->plan.descriptor;
    char *blocks = region_data(ws, REGION_UINT64_TEMP);
    scratch_sizes sizes = sizes_of(call->job);
    size_t stride = worker_block_bytes(kernel, &sizes);
    for (int k = 0; k < threads; ++k)
        clear_record((record *)(blocks + k * stride), desc->ntypes);
    if (threads == 1) {
        kernel->work(&(worker){call, (record *)blocks, blocks + record_bytes(), 0, 1});
    } else {
#pragma omp parallel num_threads(threads)
        {
            fenv_t environment; /* as the core has done for the calling thread */
            feholdexcept(&environment);
            char *own = blocks + omp_get_thread_num() * stride;
            kernel->work(&(worker){call, (record *)own, own + record_bytes(), omp_get_thread_num(),
                                   omp_get_num_threads()});
            fesetenv(&environment);
        }
    }
    for (int k = 1; k < threads; ++k)
        merge_record((record *)blocks, (record *)(blocks + k * stride), desc->ntypes, true);
    merge_record(ws->record, (record *)blocks, desc->ntypes, false);
}

static int run(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    job *job = &request->job;
    const layout *l = &job->layout;
    *complete = true;
    TRY(evm_check_norm(job, IN_DAVG, error));
    TRY(evm_check_norm(job, IN_DSTD, error));
    if (!l->nframes) return ENVMAT_OK;

    const cpu_kernel *kernel = kernel_for(&ws->plan, job->traits.stage);
    scratch_sizes sizes = sizes_of(job);
    int threads = workers_for(&ws->plan, l->nrows);
    TRY(grow(ws, kernel, &sizes, threads, error));
    carver room = {region_data(ws, REGION_INT_TEMP), 0};
    shared_scratch shared = carve_shared(&room, kernel, &sizes);
    if (job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS)) {
        TRY(evm_mark_listed_rows(job, shared.listing, error));
        job->list.listing = shared.listing;
    }
    for (int64_t f = 0; f < l->nframes; ++f)
        atomic_init(&shared.frame_faults[f], 0);

    cpu_call call = {
        job,   shared.for_kernel, shared.frame_faults, outgrows_cache(request), merges_streams(),
        {0, 0}};
    run_workers(ws, kernel, &call, threads);
    for (int64_t f = 0; f < l->nframes && has(job, OUT_FRAME_STATUS); ++f)
        *(int32_t *)row_at(&job->arrays[OUT_FRAME_STATUS], f) =
            cause_status(fault_key_cause(shared.frame_faults[f]));
    return ENVMAT_OK;
}

const backend evm_cpu_backend = {.open_plan = open_plan,
                                 .pack = pack,
                                 .release_packed = release_packed,
                                 .reserve = reserve,
                                 .run = run};
