#include "api/workspace.h"

#include "api/versioned.h"

#include <stdlib.h>

#define DEFAULT_STAGING_LIMIT ((size_t)64 << 20)

struct retired_region {
    region region;
    retired_region *next;
};

static const char *const region_names[REGION_COUNT] = {
    [REGION_FRAMES] = "the list of frames", [REGION_INT_TEMP] = "int_temp",
    [REGION_UINT64_TEMP] = "uint64_temp",   [REGION_STATE] = "the workspace",
    [REGION_FIXED] = "the workspace",       [REGION_RECORD] = "the report",
    [REGION_LISTS] = "the candidate list",  [REGION_LIST_PACK] = "the candidate list",
    [REGION_MIRROR] = "host inputs",        [REGION_STAGING] = "staging",
    [REGION_PINNED] = "pinned staging",     [REGION_GRAPHS] = "the messages",
    [REGION_COUNTS] = "the messages",       [REGION_EXCHANGE] = "the exchange",
};

static void *allocate_pageable(const envmat_workspace_options *options, size_t bytes) {
    if (!options->allocate) return malloc(bytes);
    return options->allocate(options->context, bytes, ENVMAT_MEMORY_PAGEABLE, NULL);
}

static void release_pageable(const envmat_workspace_options *options, void *block, size_t bytes) {
    if (options->release)
        options->release(options->context, block, bytes, ENVMAT_MEMORY_PAGEABLE, NULL);
    else
        free(block);
}

/* Allocators promise no alignment, so blocks have room to make it. */
static size_t block_bytes(size_t capacity) {
    return capacity + BLOCK_ALIGNMENT;
}

static void release_region(envmat_workspace *ws, region *r) {
    if (!r->block) return;
    if (r->memory == ENVMAT_MEMORY_PAGEABLE)
        release_pageable(&ws->options, r->block, block_bytes(r->capacity));
    else if (ws->options.release)
        ws->options.release(ws->options.context, r->block, block_bytes(r->capacity), r->memory,
                            ws->stream);
    else
        ws->plan.backend->release_block(ws, r->memory, r->block);
    ws->counters.total_bytes -= block_bytes(r->capacity);
    *r = (region){0};
}

static int retire_region(envmat_workspace *ws, region *r, envmat_error *error) {
    retired_region *kept = allocate_pageable(&ws->options, sizeof *kept);
    if (!kept) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the workspace");
    *kept = (retired_region){*r, ws->retired};
    ws->retired = kept;
    ++ws->counters.allocations;
    *r = (region){0};
    return ENVMAT_OK;
}

int evm_grow(envmat_workspace *ws, region_id id, int memory, size_t bytes, envmat_error *error) {
    region *r = &ws->regions[id];
    if (bytes <= r->capacity) return ENVMAT_OK;
    if (ws->capturing && memory != ENVMAT_MEMORY_PAGEABLE)
        return FAIL(error, ENVMAT_ERROR_CAPTURE,
                    "%s would have to grow during a graph capture; call envmat_reserve first",
                    region_names[id]);
    size_t capacity = r->capacity + r->capacity / 2;
    if (id == REGION_STAGING || id == REGION_PINNED)
        capacity = MIN(capacity, ws->options.staging_limit);
    capacity = id == REGION_GRAPHS ? bytes : MAX(bytes, capacity); /* that may fill the GPU */

    /* The old block goes first, so that the peak is the new size alone. */
    if (id == REGION_LISTS) ws->holds_list = false;
    if (r->in_graph) TRY(retire_region(ws, r, error));
    release_region(ws, r);
    void *block = NULL;
    if (memory == ENVMAT_MEMORY_PAGEABLE)
        block = allocate_pageable(&ws->options, block_bytes(capacity));
    else if (ws->options.allocate)
        block =
            ws->options.allocate(ws->options.context, block_bytes(capacity), memory, ws->stream);
    else
        TRY(ws->plan.backend->allocate_block(ws, memory, block_bytes(capacity), &block, error));
    if (!block) {
        bool device = memory == ENVMAT_MEMORY_DEVICE;
        return FAIL(error, device ? ENVMAT_ERROR_DEVICE_MEMORY : ENVMAT_ERROR_HOST_MEMORY,
                    "out of %s memory: %zu bytes for %s", device ? "device" : "host", capacity,
                    region_names[id]);
    }
    size_t skip = round_up((uintptr_t)block, BLOCK_ALIGNMENT) - (uintptr_t)block;
    *r = (region){(char *)block + skip, capacity, block, memory, false};
    ws->counters.total_bytes += block_bytes(capacity);
    ++ws->counters.allocations;
    return ENVMAT_OK;
}

void evm_release_regions(envmat_workspace *ws) {
    while (ws->retired) {
        retired_region *kept = ws->retired;
        ws->retired = kept->next;
        release_region(ws, &kept->region);
        release_pageable(&ws->options, kept, sizeof *kept);
    }

    for (int id = REGION_COUNT - 1; id >= 0; --id)
        release_region(ws, &ws->regions[id]);
}

int envmat_workspace_create(const envmat_plan *plan, const envmat_workspace_options *options,
                            envmat_workspace **workspace, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(workspace, "workspace is NULL");
    *workspace = NULL;
    REQUIRE(plan, "plan is NULL");
    envmat_workspace_options chosen = {0};
    if (options) TRY(READ_STRUCT(&chosen, options, envmat_workspace_options, timing, error));
    REQUIRE(!chosen.allocate == !chosen.release, "give both allocate and release, or neither");
    if (!chosen.staging_limit) chosen.staging_limit = DEFAULT_STAGING_LIMIT;

    envmat_workspace *ws = allocate_pageable(&chosen, sizeof *ws);
    if (!ws) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the workspace");
    memset(ws, 0, sizeof *ws);
    ws->plan = *plan;
    ws->plan.descriptor.section_start = ws->plan.section_start;
    evm_share_potential(plan);
    ws->options = chosen;
    ws->record = &ws->own_record;
    ws->counters.allocations = 1;
    ws->counters.total_bytes = sizeof *ws;
    int status = plan->backend->open ? plan->backend->open(ws, error) : ENVMAT_OK;
    if (status == ENVMAT_OK)
        *workspace = ws;
    else
        envmat_workspace_destroy(ws);
    return status;
}

int envmat_reserve(envmat_workspace *workspace, const envmat_capacity *capacity,
                   envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(workspace, "workspace is NULL");
    envmat_capacity c;
    TRY(READ_STRUCT(&c, capacity, envmat_capacity, stream, error));
    REQUIRE(c.nframes >= 0 && c.nframes <= LARGEST_COUNT, "nframes is negative or too large");
    REQUIRE(c.natoms >= 0 && c.natoms <= LARGEST_COUNT, "natoms is negative or too large");
    REQUIRE(c.ncandidates >= 0 && c.ncandidates <= LARGEST_COUNT,
            "ncandidates is negative or too large");
    c.nframes = MAX(c.nframes, 1);
    TRY(evm_grow(workspace, REGION_FRAMES, ENVMAT_MEMORY_PAGEABLE, frame_region_bytes(c.nframes),
                 error));
    return workspace->plan.backend->reserve(workspace, &c, error);
}

int envmat_get_counters(const envmat_workspace *workspace, envmat_counters *counters,
                        envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(workspace, "workspace is NULL");
    TRY(CHECK_STRUCT(counters, envmat_counters, copy_seconds, error));
    const region *r = workspace->regions;
    envmat_counters ours = workspace->counters;
    ours.int_temp_bytes = r[REGION_INT_TEMP].capacity + r[REGION_GRAPHS].capacity;
    ours.uint64_temp_bytes = r[REGION_UINT64_TEMP].capacity;
    ours.list_bytes = r[REGION_LISTS].capacity;
    ours.staging_bytes = r[REGION_MIRROR].capacity + r[REGION_STAGING].capacity;
    ours.pinned_bytes = r[REGION_PINNED].capacity + r[REGION_LIST_PACK].capacity +
                        r[REGION_COUNTS].capacity + r[REGION_EXCHANGE].capacity;
    evm_write_struct(counters, &ours, sizeof ours);
    return ENVMAT_OK;
}

void envmat_workspace_destroy(envmat_workspace *workspace) {
    if (!workspace) return;
    if (workspace->plan.backend->close)
        workspace->plan.backend->close(workspace);
    else
        evm_release_regions(workspace);
    evm_release_potential(&workspace->plan);
    envmat_workspace_options options = workspace->options;
    release_pageable(&options, workspace, sizeof *workspace);
}
