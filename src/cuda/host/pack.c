/* Has a member of a potential laid out for the kernels, and copies it to the GPU in one block. */
#include "base/arena.h"
#include "cuda/host/runtime.h"
#include "cuda/potential/packed.h"

#include <stdlib.h>

static const cuda_packing *const packings[ARCHITECTURE_COUNT] = {
    [ARCHITECTURE_DEEPPOT_SE] = &evm_cuda_pack_deeppot_se,
    [ARCHITECTURE_DPA4C] = &evm_cuda_pack_dpa4c,
    [ARCHITECTURE_DPA3] = &evm_cuda_pack_program};

static graph_choices pack_graph_choices(packer *p, const member *m) {
    const int64_t ntypes = m->model->ntypes;
    graph_choices made = {.whole_types = COPY_OPTIONAL(p, m->model->whole_types, ntypes),
                          .refines = refines_frames(m)};
    for (int k = 0; k < 2 && m->model->choices[k]; ++k) {
        made.rules[k] = COPY(p, m->model->choices[k]->rules, ntypes * ntypes);
        made.selectors[k] = m->selector_of[k];
    }
    return made;
}

static head copy_head(packer *p, head h, int64_t ntypes) {
    h.scale = COPY_OPTIONAL(p, h.scale, ntypes * h.width);
    h.shift = COPY_OPTIONAL(p, h.shift, ntypes * h.width);
    h.selected = COPY_OPTIONAL(p, h.selected, ntypes);
    return h;
}

/* Returns the bytes of the embeddings' tables. */
static size_t lay_out(packer *p, const potential *own, const member *m,
                      const prepared_model *prepared) {
    packed_header *header = m->packed;
    header->head = copy_head(p, m->model->head, m->model->ntypes);
    const size_t table_bytes = packings[m->model->architecture]->lay_out(p, m, prepared);
    neighbor_choice selectors[MOST_SELECTORS];
    for (int k = 0; k < own->nselectors; ++k)
        selectors[k] = copy_choice(p, *own->selectors[k], m->model->ntypes);
    header->selectors = COPY(p, selectors, own->nselectors);
    if (m->model->program) header->choices = pack_graph_choices(p, m);
    return table_bytes;
}

static int pack_form(const envmat_plan *plan, member *m, const prepared_model *prepared,
                     envmat_error *error) {
    potential *own = plan->potential;
    packed_header *packed = m->packed = calloc(1, packings[m->model->architecture]->packed_bytes);
    if (!packed) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    TRY_CUDA(cudaDeviceGetAttribute(&packed->device.processors, cudaDevAttrMultiProcessorCount,
                                    plan->device));
    TRY_CUDA(cudaDeviceGetAttribute(&packed->device.shared_limit,
                                    cudaDevAttrMaxSharedMemoryPerBlockOptin, plan->device));
    int major = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, plan->device));
    packer p = {.mixed = m->mixed,
                .for_warpgroups = major == 9,
                .general_only = plan->isa == ENVMAT_ISA_BASELINE};
    own->table_bytes += (int64_t)lay_out(&p, own, m, prepared);
    size_t bytes = p.device.used;
    if (p.failed) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    TRY(evm_cuda_allocate(plan, ENVMAT_MEMORY_DEVICE, bytes, &packed->block, error));
    if (!packed->block)
        return FAIL(error, ENVMAT_ERROR_DEVICE_MEMORY,
                    "out of device memory: %zu bytes for the model", bytes);
    p.device = (carver){packed->block, 0};
    p.image = calloc(bytes, 1);
    if (p.image) lay_out(&p, own, m, prepared);
    int status =
        !p.image || p.failed
            ? FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory: %zu bytes for the model",
                   bytes)
            : evm_cuda_copy(plan, (view){.data = packed->block}, (view){.data = p.image},
                            (shape){.rows = 1, .row_bytes = bytes}, cudaStreamPerThread, error);
    free(p.image);
    return status;
}

int evm_cuda_pack(const envmat_plan *plan, member *m, const prepared_model *prepared,
                  envmat_error *error) {
    TRY(pack_form(plan, m, prepared, error));
    if (!refines_frames(m)) return ENVMAT_OK;
    member refined = *m;
    refined.mixed = false;
    const int status = pack_form(plan, &refined, prepared, error);
    m->refined = refined.packed;
    return status;
}

void evm_cuda_release_packed(const envmat_plan *plan, member *m) {
    packed_header *const forms[] = {m->packed, m->refined};
    for (int k = 0; k < 2 && forms[k]; ++k) {
        if (forms[k]->block) evm_cuda_release(plan, ENVMAT_MEMORY_DEVICE, forms[k]->block);
        evm_arena_free(forms[k]->on_host);
        free(forms[k]);
    }
}
