/* The CPU back end: chooses the kernels, sizes their scratch and starts the workers. */
#include "api/host_checks.h"
#include "api/threads.h"
#include "api/workspace.h"
#include "cpu/cpu.h"
#include "cpu/potential/engine.h"
#include "models/attention_kernels.h"

#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Slots that make threads worth waking, and output bytes from which stores bypass the cache. */
enum { PARALLEL_SLOTS = 4096, ROW_OVERHEAD = 16, STREAMING_BYTES = 8 << 20 };

enum { MOST_OPEN_EDGES = 1 << 24 }; /* of one centre */

typedef struct instruction_set {
    const char *name;
    const cpu_kernel *kernels[STAGE_COUNT][2]; /* [stage][variant] */
    const cpu_engine *engines[ARCHITECTURE_COUNT];
    const attention_kernels *attention[2];
} instruction_set;

#define DECLARE_KERNELS(isa)                                                                       \
    extern const cpu_kernel evm_cpu_describe_##isa##_f64, evm_cpu_derive_##isa##_f64,              \
        evm_cpu_describe_##isa##_f32, evm_cpu_derive_##isa##_f32, evm_cpu_evaluate_##isa;          \
    extern const attention_kernels evm_cpu_attention_##isa##_f64, evm_cpu_attention_##isa##_f32;   \
    extern const cpu_engine evm_cpu_deeppot_se_##isa, evm_cpu_dpa4c_##isa, evm_cpu_program_##isa
#define KERNELS(isa)                                                                               \
    {                                                                                              \
        [STAGE_DESCRIPTOR] = {&evm_cpu_describe_##isa##_f64, &evm_cpu_describe_##isa##_f32},       \
        [STAGE_DERIVATIVES] = {&evm_cpu_derive_##isa##_f64, &evm_cpu_derive_##isa##_f32},          \
        [STAGE_POTENTIAL] = {&evm_cpu_evaluate_##isa, &evm_cpu_evaluate_##isa},                    \
    }
#define ENGINES(isa)                                                                               \
    { &evm_cpu_deeppot_se_##isa, &evm_cpu_dpa4c_##isa, &evm_cpu_program_##isa }
#define ATTENTION(isa)                                                                             \
    { &evm_cpu_attention_##isa##_f64, &evm_cpu_attention_##isa##_f32 }

DECLARE_KERNELS(baseline);
DECLARE_KERNELS(avx2);
DECLARE_KERNELS(avx512);

static const instruction_set instruction_sets[] = {
    [ENVMAT_ISA_BASELINE] = {"baseline", KERNELS(baseline), ENGINES(baseline), ATTENTION(baseline)},
#ifdef EVM_WITH_X86
    [ENVMAT_ISA_AVX2] = {"AVX2", KERNELS(avx2), ENGINES(avx2), ATTENTION(avx2)},
    [ENVMAT_ISA_AVX512] = {"AVX-512", KERNELS(avx512), ENGINES(avx512), ATTENTION(avx512)},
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

const attention_kernels *evm_host_attention(bool single) {
    return instruction_sets[best_isa()].attention[single];
}

static int open_plan(envmat_plan *plan, envmat_error *error) {
    if (plan->isa == ENVMAT_ISA_BEST) plan->isa = best_isa();
    const char *name = instruction_sets[plan->isa].name;
    if (plan->isa > best_isa())
        return FAIL(error, ENVMAT_ERROR_UNSUPPORTED, "isa: this processor has no %s", name);
    snprintf(plan->name, sizeof plan->name, "%s", name);
    return ENVMAT_OK;
}

static int pack_into(const envmat_plan *plan, const member *m, const prepared_model *prepared,
                     void **packed, int64_t *table_bytes, envmat_error *error) {
    *packed =
        instruction_sets[plan->isa].engines[m->model->architecture]->pack(prepared, table_bytes);
    if (*packed) return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model's tables");
}

static int pack(const envmat_plan *plan, member *m, const prepared_model *prepared,
                envmat_error *error) {
    return pack_into(plan, m, prepared, &m->packed, &plan->potential->table_bytes, error);
}

static void release_packed(const envmat_plan *plan, member *m) {
    (void)plan;
    free(m->packed);
    free(m->refined);
}

/* A member whose tables float64 cannot make finer goes without, and runs its networks instead. */
static int refine_member(const envmat_plan *plan, member *m, envmat_error *error) {
    prepared_model *prepared = NULL;
    if (!m->mixed || m->refined) return ENVMAT_OK;
    int status = evm_family_of(m->model)->prepare(m->model, ENVMAT_MODE_FLOAT64, plan->threads,
                                                  &prepared, error);
    if (status == ENVMAT_OK)
        status = pack_into(plan, m, prepared, &m->refined, &(int64_t){0}, error);
    evm_free_prepared(prepared);
    if (status != ENVMAT_ERROR_MODEL) return status;
    evm_clear_error(error);
    return ENVMAT_OK;
}

/* Workspaces share the potential, and other threads may be running it meanwhile. */
static int refine_members(const envmat_plan *plan, envmat_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    potential *p = plan->potential;
    int status = ENVMAT_OK;
    pthread_mutex_lock(&lock);
    for (int32_t k = 0; k < p->nmembers && status == ENVMAT_OK && !is_refined(p); ++k)
        status = refine_member(plan, &p->members[k], error);
    if (status == ENVMAT_OK) __atomic_store_n(&p->refined, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return status;
}

static const cpu_kernel *kernel_for(const envmat_plan *plan, row_stage stage) {
    return instruction_sets[plan->isa].kernels[stage][variant_of(plan)];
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
    if (plan->potential) TRY(refine_members(plan, error));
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

/* Returns what they have found. */
static const record *run_workers(envmat_workspace *ws, const cpu_kernel *kernel, cpu_call *call,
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
    return (const record *)blocks;
}

/* Gives the call what it has asked for. */
static int meet_needs(envmat_workspace *ws, job *job, unsigned needs, int32_t longest_row,
                      envmat_error *error) {
    if (needs & NEEDS_REFINED_MEMBERS) TRY(refine_members(&ws->plan, error));
    if (!(needs & NEEDS_LONGER_ROWS)) return ENVMAT_OK;
    const int64_t room = longest_row + longest_row / 8;
    if (room * job->descriptor.nsections > MOST_OPEN_EDGES)
        return FAIL(error, ENVMAT_ERROR_HOST_MEMORY,
                    "an atom has %d neighbours, which is too many to hold", longest_row);
    resize_open_rows(&ws->plan.descriptor, ws->plan.section_start, (int32_t)room);
    job->descriptor.nnei = ws->plan.descriptor.nnei;
    return ENVMAT_OK;
}

static int attempt(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    job *job = &request->job;
    const layout *l = &job->layout;
    job->refined = is_refined(job->potential);
    job->graph_bytes = ws->graph_bytes;
    const cpu_kernel *kernel = kernel_for(&ws->plan, job->traits.stage);
    scratch_sizes sizes = sizes_of(job);
    int threads = workers_for(&ws->plan, l->nrows);
    ws->graph_bytes = 0; /* so that a frame too large for the memory spoils no later call */
    TRY(grow(ws, kernel, &sizes, threads, error));
    carver room = {region_data(ws, REGION_INT_TEMP), 0};
    shared_scratch shared = carve_shared(&room, kernel, &sizes);
    if (job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS)) {
        TRY(evm_mark_listed_rows(job, shared.listing, error));
        job->list.listing = shared.listing;
    }
    for (int64_t f = 0; f < l->nframes; ++f)
        atomic_init(&shared.frame_faults[f], 0);

    cpu_call call = {job,
                     shared.for_kernel,
                     shared.frame_faults,
                     outgrows_cache(request),
                     merges_streams(),
                     0,
                     0,
                     {0, 0}};
    const record *found = run_workers(ws, kernel, &call, threads);
    *complete = !call.needs;
    ws->graph_bytes = MAX(call.graph_bytes, job->graph_bytes);
    if (call.needs) return meet_needs(ws, job, call.needs, found->summary.max_neighbors, error);
    merge_record(ws->record, found, job->descriptor.ntypes, false);
    for (int64_t f = 0; f < l->nframes && has(job, OUT_FRAME_STATUS); ++f)
        *(int32_t *)row_at(&job->arrays[OUT_FRAME_STATUS], f) =
            cause_status(fault_key_cause(shared.frame_faults[f]));
    return ENVMAT_OK;
}

static int run(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    TRY(evm_check_norm(&request->job, IN_DAVG, error));
    TRY(evm_check_norm(&request->job, IN_DSTD, error));
    TRY(evm_check_mapping(&request->job, error));
    /* A call must not start again once it has begun to exchange. */
    if (request->job.exchange && request->job.compared) TRY(refine_members(&ws->plan, error));
    for (*complete = !request->job.layout.nframes; !*complete;)
        TRY(attempt(ws, request, complete, error));
    return ENVMAT_OK;
}

const backend evm_cpu_backend = {.open_plan = open_plan,
                                 .pack = pack,
                                 .release_packed = release_packed,
                                 .reserve = reserve,
                                 .run = run};
