/* A candidate list in host memory: packed, sent in one copy, and kept until it is rebuilt. */
#include "api/host_checks.h"
#include "api/threads.h"
#include "cuda/host/state.h"

enum { PARALLEL_ENTRIES = 1 << 17 };

static int is_on_host(const cuda_call *call, const void *pointer, bool *host, envmat_error *error) {
    view probe = {.data = (char *)pointer};
    TRY(evm_cuda_locate_here(&call->ws->plan, &probe, "candidates", error));
    *host = on_host(&probe);
    return ENVMAT_OK;
}

int evm_locate_list(cuda_call *call, bool *list_on_host, envmat_error *error) {
    const job *job = &call->request->job;
    const candidate_list *list = &job->list;
    *list_on_host = on_host(&job->arrays[IN_OFFSETS]) || on_host(&job->arrays[IN_INDICES]);
    if (!list->inum) return ENVMAT_OK;
    bool counts = false, pointers = false, rows = false;
    TRY(is_on_host(call, list->ilist, list_on_host, error));
    TRY(is_on_host(call, list->numneigh, &counts, error));
    TRY(is_on_host(call, list->firstneigh, &pointers, error));
    rows = *list_on_host;
    /* One row stands for all. */
    for (int64_t k = 0; k < list->inum && *list_on_host && counts && pointers; ++k) {
        int32_t i = list->ilist[k];
        if (i < 0 || i >= job->layout.nrows || list->numneigh[i] <= 0 || !list->firstneigh[i])
            continue;
        TRY(is_on_host(call, list->firstneigh[i], &rows, error));
        break;
    }
    if (counts != *list_on_host || pointers != *list_on_host || rows != *list_on_host)
        return FAIL(error, ENVMAT_ERROR_BUFFER,
                    "candidates: ilist, numneigh, firstneigh and its rows must all be in host "
                    "memory, or all on the device");
    return ENVMAT_OK;
}

/* The packed block has offsets, then a row_listing for each row, then indices. */
static size_t listing_start(int64_t nrows) {
    return (size_t)(nrows + 1) * sizeof(int64_t);
}
static size_t indices_start(int64_t nrows) {
    return round_up(listing_start(nrows) + (size_t)nrows, BLOCK_ALIGNMENT);
}
static size_t block_bytes(int64_t nrows, int64_t nindices) {
    return indices_start(nrows) + (size_t)nindices * sizeof(int32_t);
}

int evm_reserve_list(envmat_workspace *ws, int64_t nrows, int64_t nindices, envmat_error *error) {
    size_t bytes = block_bytes(nrows, nindices);
    TRY(evm_grow(ws, REGION_LIST_PACK, ENVMAT_MEMORY_PINNED, bytes, error));
    return evm_grow(ws, REGION_LISTS, ENVMAT_MEMORY_DEVICE, bytes, error);
}

static int64_t count_entries(const job *job) {
    int64_t total = 0;
    for (int64_t k = 0; k < job->list.inum; ++k) {
        int32_t row = job->list.ilist[k];
        if (row >= 0 && row < job->layout.nrows) total += candidates_of(job, row).count;
    }
    return total;
}

static int pack_rows(cuda_call *call, kept_list *kept, envmat_error *error) {
    job job = call->request->job;
    int64_t nrows = job.layout.nrows;
    TRY(evm_reserve_list(call->ws, nrows, count_entries(&job), error));
    char *pack = region_data(call->ws, REGION_LIST_PACK);
    char *device = region_data(call->ws, REGION_LISTS);
    int64_t *offsets = (int64_t *)pack;
    uint8_t *listing = (uint8_t *)pack + listing_start(nrows);
    int32_t *indices = (int32_t *)(pack + indices_start(nrows));
    TRY(evm_mark_listed_rows(&job, listing, error));
    job.list.listing = listing;
    offsets[0] = 0;
    for (int64_t row = 0; row < nrows; ++row) {
        candidate_row found = candidates_of(&job, row);
        listing[row] = (uint8_t)found.listing;
        offsets[row + 1] = offsets[row] + found.count;
    }
#pragma omp parallel for num_threads(                                                              \
    threads_for(call->ws->plan.threads, offsets[nrows], PARALLEL_ENTRIES))
    for (int64_t row = 0; row < nrows; ++row)
        if (offsets[row + 1] > offsets[row])
            memcpy(indices + offsets[row], job.list.firstneigh[row],
                   (size_t)(offsets[row + 1] - offsets[row]) * sizeof *indices);
    kept->offsets = (view){device, sizeof *offsets, ENVMAT_INT64, ENVMAT_MEMORY_DEVICE};
    kept->indices = (view){device + indices_start(nrows), 0, ENVMAT_INT32, ENVMAT_MEMORY_DEVICE};
    kept->listing = (uint8_t *)device + listing_start(nrows);
    kept->nindices = offsets[nrows];
    return ENVMAT_OK;
}

static int pack_flat(cuda_call *call, kept_list *kept, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const job *job = &call->request->job;
    const view *offsets = &job->arrays[IN_OFFSETS], *indices = &job->arrays[IN_INDICES];
    kept->nindices = on_host(indices) ? job->list.nindices : 0;
    TRY(evm_reserve_list(ws, kept->nrows, kept->nindices, error));
    for (int id = IN_OFFSETS; id <= IN_INDICES; ++id) {
        const view *from = id == IN_OFFSETS ? offsets : indices;
        const shape *s = &call->request->shapes[id];
        size_t start = id == IN_OFFSETS ? 0 : indices_start(kept->nrows);
        if (!on_host(from)) continue;
        evm_copy_rows(packed_view(region_data(ws, REGION_LIST_PACK) + start, from, s, 0), *from, *s,
                      ws->plan.threads);
        *(id == IN_OFFSETS ? &kept->offsets : &kept->indices) =
            packed_view(region_data(ws, REGION_LISTS) + start, from, s, ENVMAT_MEMORY_DEVICE);
    }
    return ENVMAT_OK;
}

/* The caller's word is taken only for a list of the same form and size. */
static bool can_reuse(const cuda_call *call) {
    const kept_list *kept = &call->state->list;
    const job *job = &call->request->job;
    if (!call->request->list_unchanged || !call->ws->holds_list || kept->nrows != job->layout.nrows)
        return false;
    if (!has(job, IN_OFFSETS)) return kept->listing != NULL;
    bool indices = on_host(&job->arrays[IN_INDICES]);
    return !kept->listing && on_host(&job->arrays[IN_OFFSETS]) == (kept->offsets.data != NULL) &&
           kept->nindices == (indices ? job->list.nindices : 0);
}

int evm_send_list(cuda_call *call, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    kept_list *kept = &call->state->list;
    job *job = &call->job;
    if (!can_reuse(call)) {
        ws->holds_list = false;
        *kept = (kept_list){.nrows = job->layout.nrows};
        TRY(has(job, IN_OFFSETS) ? pack_flat(call, kept, error) : pack_rows(call, kept, error));
        TRY(evm_transfer_bytes(ws, TO_DEVICE, region_data(ws, REGION_LISTS),
                               region_data(ws, REGION_LIST_PACK),
                               block_bytes(kept->nrows, kept->nindices), ws->stream, error));
        ws->holds_list = true;
    }
    if (kept->offsets.data) job->arrays[IN_OFFSETS] = kept->offsets;
    if (kept->indices.data) job->arrays[IN_INDICES] = kept->indices;
    if (kept->listing)
        job->list = (candidate_list){
            .nindices = kept->nindices, .listing = kept->listing, .mask = job->list.mask};
    return ENVMAT_OK;
}
