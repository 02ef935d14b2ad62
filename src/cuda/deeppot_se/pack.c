/* Lays a member of a potential out for the kernels, and copies it to the GPU in one block. */
#include "cuda/deeppot_se/packer.h"
#include "cuda/host/runtime.h"

#include <stdlib.h>

/* Shared memory from which a block holds the widest window in float64. */
enum { ROOMY_SHARED_BYTES = 96 << 10 };

static packed_tables size_part(const potential *own, const member *m, const tabulated *tables,
                               int number) {
    const packed_member *packed = m->packed;
    const model_part *part = &m->model->parts[number];
    const int32_t channels = tables->parts[number].channels;
    const int32_t window =
        own->mixed || packed->shared_limit > ROOMY_SHARED_BYTES ? WIDEST_WINDOW : WIDEST_WINDOW / 2;
    return (packed_tables){.kind = part->kind,
                           .ntypes = part->ntypes,
                           .nsections = count_sections(part),
                           .channels = channels,
                           .channel_patches = (int32_t)divide_up(channels, PATCH),
                           .model_channels = part->channels,
                           .axis = part->axis,
                           .padded_axis = (int32_t)round_up(part->axis, 4),
                           .first_output = part->first_input,
                           .selector = m->selector_of[number],
                           .most_chosen = most_chosen(own, m, number),
                           .window = window,
                           .window_step = window - SPLINE_ORDER,
                           .rcut_smth = part->rcut_smth,
                           .switch_rate = part->kind == PART_CONSTANT ? 0 : 1 / part->switch_width,
                           .protection = part->protection};
}

static neighbor_choice copy_choice(packer *p, neighbor_choice choice) {
    const int32_t ntypes = p->from->model->ntypes;
    choice.sel = COPY(p, choice.sel, ntypes);
    choice.rules = COPY(p, choice.rules, ntypes * ntypes);
    return choice;
}

static pair_table copy_pair_table(packer *p, pair_table t) {
    const int64_t ntypes = p->from->model->ntypes;
    if (!t.rows) return t;
    t.choice = copy_choice(p, t.choice);
    t.coefficients = COPY(p, t.coefficients, ntypes * ntypes * t.rows * 4);
    t.bias = COPY(p, t.bias, ntypes);
    return t;
}

/* Returns the bytes of the embeddings' tables. */
static size_t lay_out(packer *p, const potential *own) {
    size_t table_bytes = 0;
    for (int k = 0; k < p->to->nparts; ++k)
        table_bytes += evm_pack_tables(p, k);
    evm_pack_fitting(p);
    p->to->pair_table = copy_pair_table(p, p->from->model->pair_table);
    neighbor_choice selectors[MOST_SELECTORS];
    for (int k = 0; k < own->nselectors; ++k)
        selectors[k] = copy_choice(p, *own->selectors[k]);
    p->to->selectors = COPY(p, selectors, own->nselectors);
    return table_bytes;
}

int evm_cuda_pack(const envmat_plan *plan, member *m, const tabulated *tables,
                  envmat_error *error) {
    potential *own = plan->potential;
    packed_member *packed = m->packed = calloc(1, sizeof *packed);
    if (!packed) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    TRY_CUDA(
        cudaDeviceGetAttribute(&packed->processors, cudaDevAttrMultiProcessorCount, plan->device));
    TRY_CUDA(cudaDeviceGetAttribute(&packed->shared_limit, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                    plan->device));
    packed->nparts = m->model->nparts;
    packed->table_selector = m->selector_of[PAIR_TABLE_CHOICE];
    for (int k = 0; k < packed->nparts; ++k)
        packed->parts[k] = size_part(own, m, tables, k);

    packer p = {.from = tables, .to = packed, .mixed = own->mixed};
    own->table_bytes += (int64_t)lay_out(&p, own);
    size_t bytes = p.device.used;
    TRY(evm_cuda_allocate(plan, ENVMAT_MEMORY_DEVICE, bytes, &packed->block, error));
    if (!packed->block)
        return FAIL(error, ENVMAT_ERROR_DEVICE_MEMORY,
                    "out of device memory: %zu bytes for the model", bytes);
    p.device = (carver){packed->block, 0};
    p.image = calloc(bytes, 1);
    if (!p.image)
        return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory: %zu bytes for the model",
                    bytes);
    lay_out(&p, own);
    int status = evm_cuda_copy(plan, (view){.data = packed->block}, (view){.data = p.image},
                               (shape){.rows = 1, .row_bytes = bytes}, cudaStreamPerThread, error);
    free(p.image);
    return status;
}

void evm_cuda_release_packed(const envmat_plan *plan, member *m) {
    packed_member *packed = m->packed;
    if (packed->block) evm_cuda_release(plan, ENVMAT_MEMORY_DEVICE, packed->block);
    free(packed);
}
