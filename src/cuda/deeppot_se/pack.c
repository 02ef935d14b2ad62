/* Lays a member of this family out for the kernels. */
#include "cuda/deeppot_se/pack.h"

/* Shared memory from which a block holds the widest window in float64. */
enum { ROOMY_SHARED_BYTES = 96 << 10 };

static packed_tables size_part(const member *m, const tabulated *tables, int number) {
    const packed_header *header = m->packed;
    const model_part *part = &tables->model->parts[number];
    const int32_t channels = tables->parts[number].channels;
    const int32_t window = m->mixed || header->device.shared_limit > ROOMY_SHARED_BYTES
                               ? WIDEST_WINDOW
                               : WIDEST_WINDOW / 2;
    return (packed_tables){.ntypes = part->ntypes,
                           .nsections = count_sections(part),
                           .channels = channels,
                           .channel_patches = (int32_t)divide_up(channels, PATCH),
                           .model_channels = part->channels,
                           .axis = part->axis,
                           .padded_axis = (int32_t)round_up(part->axis, 4),
                           .first_output = part->first_input,
                           .selector = m->selector_of[number],
                           .most_chosen = takes_all(&part->choice) ? INT32_MAX : part->choice.nnei,
                           .window = window,
                           .window_step = window - SPLINE_ORDER,
                           .rcut_smth = part->rcut_smth,
                           .switch_rate = part->kind == PART_CONSTANT ? 0 : 1 / part->switch_width,
                           .protection = part->protection};
}

static pair_table copy_pair_table(packer *p, pair_table t, int64_t ntypes) {
    if (!t.rows) return t;
    t.choice = copy_choice(p, t.choice, ntypes);
    t.coefficients = COPY(p, t.coefficients, ntypes * ntypes * t.rows * 4);
    t.bias = COPY(p, t.bias, ntypes);
    return t;
}

static int32_t widest_embedding(const deeppot_model *model) {
    int32_t widest = 0;
    for (const model_part *p = model->parts; p < model->parts + model->nparts; ++p) {
        widest = MAX(MAX(p->channels, 1 + p->nneighbor_inputs + p->ncentre_inputs), widest);
        for (int32_t k = 0; p->kind != PART_CONSTANT && k < p->ntypes * (p->ntypes + 1); ++k) {
            const network *net = p->embeddings[k].net;
            for (int32_t depth = 0; net && depth < net->nlayers; ++depth)
                widest = MAX(net->layers[depth].outputs, widest);
        }
    }
    return widest;
}

static size_t lay_out(packer *p, const member *m, const prepared_model *prepared) {
    const tabulated *from = as_tabulated(prepared);
    packed_member *to = m->packed;
    size_t table_bytes = 0;
    to->nparts = from->model->nparts;
    for (int k = 0; k < to->nparts; ++k) {
        to->kinds[k] = from->model->parts[k].kind;
        to->parts[k] = size_part(m, from, k);
        table_bytes += from->model->parts[k].attention
                           ? evm_pack_attended(p, &from->parts[k], &to->parts[k], &to->attended[k])
                           : evm_pack_tables(p, &from->parts[k], &to->parts[k]);
    }
    evm_pack_fitting(p, from, to);
    to->pair_table = copy_pair_table(p, from->model->pair_table, m->model->ntypes);
    to->trained = evm_pack_trained(p, from->model, to);
    to->widest_embedding = widest_embedding(from->model);
    return table_bytes;
}

const cuda_packing evm_cuda_pack_deeppot_se = {sizeof(packed_member), lay_out};
