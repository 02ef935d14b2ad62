/* A tabulated model, laid out for one number type and instruction set. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_PACKED_H
#define ENVMAT_CPU_DEEPPOT_SE_PACKED_H

#include "cpu/deeppot_se/networks.h"
#include "cpu/dense/head.h"
#include "cpu/moments/tables.h"

/* A slab of the first layer's inputs holds the rows of D for some of a part's channels or, if it
 * has none, parameters. */
typedef struct slab {
    int32_t part;
    int32_t first_input, inputs;
    int32_t first_channel, end_channel;
} slab;

typedef struct packed_fitting {
    dense_network network; /* without layers if the type has none */
    const double *readout;
    double bias;
    dense_head head; /* in place of those two */
} packed_fitting;

typedef struct packed_model {
    packed_networks base;
    const deeppot_model *trained;
    int32_t nparts;
    int32_t descriptor_inputs; /* of the first layer */
    packed_part parts[MOST_PARTS];
    const slab *slabs;
    dense_network shape;            /* of every type's network */
    const packed_fitting *fittings; /* [type] */
    head_form form;
    int32_t nvectors;
} packed_model;

/* How many inputs of the first layer row `channel` of D gives. */
INLINE int32_t row_length(const packed_part *p, int32_t channel) {
    return MAX(p->symmetric ? MIN(channel + 1, p->axis) : p->axis, 1);
}

INLINE bool holds_descriptor(slab s) {
    return s.first_channel < s.end_channel;
}

extern const attention_kernels VARIANT(evm_cpu_attention);
extern const cpu_networks VARIANT(evm_cpu_networks);
packed_networks *VARIANT(evm_cpu_pack)(const tabulated *tables, int64_t *table_bytes);

#endif
