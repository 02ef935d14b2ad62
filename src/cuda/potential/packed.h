/* What a member's `packed` starts with on the CUDA back end. */
#ifndef ENVMAT_CUDA_POTENTIAL_PACKED_H
#define ENVMAT_CUDA_POTENTIAL_PACKED_H

#include "cuda/dense/network.h"
#include "cuda/edges/graph_choices.h"
#include "cuda/packer.h"
#include "models/potential.h"

typedef struct packed_header {
    device_limits device;
    const neighbor_choice *selectors; /* the potential's, on the device */
    struct head head;                 /* the model's, with its arrays there */
    void *block;                      /* all that the member has there */
    struct arena_block *on_host;      /* what else it owns */
    graph_choices choices;            /* if it has a program */
} packed_header;

/* How a family lays a member out. */
typedef struct cuda_packing {
    size_t packed_bytes;
    /* Runs twice, as packer.h says. Returns the bytes of the embeddings' tables. */
    size_t (*lay_out)(packer *p, const member *m, const prepared_model *prepared);
} cuda_packing;

C_LINKAGE const cuda_packing evm_cuda_pack_deeppot_se;
C_LINKAGE const cuda_packing evm_cuda_pack_dpa4c;
C_LINKAGE const cuda_packing evm_cuda_pack_program;

static inline neighbor_choice copy_choice(packer *p, neighbor_choice choice, int64_t ntypes) {
    choice.sel = (const int32_t *)COPY(p, choice.sel, ntypes);
    choice.rules = (const pair_rule *)COPY(p, choice.rules, ntypes * ntypes);
    return choice;
}

static inline parameter_set copy_parameters(packer *p, parameter_set set) {
    set.mean = (const double *)COPY(p, set.mean, set.count);
    set.scale = (const double *)COPY(p, set.scale, set.count);
    set.fallback = (const double *)COPY(p, set.fallback, set.count);
    return set;
}

#endif
