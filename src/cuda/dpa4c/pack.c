/* Lays a member of this family out for the kernels. */
#include "cuda/dense/pack_layers.h"
#include "cuda/dpa4c/packed.h"

static const void *copy_numbers(packer *p, const double *values, int64_t count) {
    const void *to = take_numbers(p, count);
    if (p->image) put_numbers(p, to, 0, values, count);
    return to;
}

static edge_tables pack_edges(packer *p, const prepared_dpa4c *from) {
    const piece_table *table = p->mixed ? &from->coarse : &from->fine;
    const neighbor_choice *choice = &from->model->choice;
    const moment_layout at = from->layout;
    const int64_t ntypes = from->model->base.ntypes, terms = table->terms,
                  pitch = table->pieces + 1;
    edge_tables t = {
        at, (int32_t)ntypes, table->pieces, choice->rcut, 1 / choice->rcut, table->index, 0, 0, 0,
        0};
    t.index.first = COPY(p, t.index.first, TABLE_CELLS + 1);
    t.channels = take_numbers(p, pitch * terms * at.channels);
    t.modes = take_numbers(p, pitch * terms * at.modes);
    for (int64_t k = 0; k < table->pieces * terms && p->image; ++k) {
        const double *row = table->coefficients + k * table->width;
        put_numbers(p, t.channels, k * at.channels, row, at.channels);
        for (int64_t m = 0; m < at.modes; m += QUAD)
            put_numbers(p, t.modes, ((m / QUAD * terms + k % terms) * pitch + k / terms) * QUAD,
                        row + at.channels + m, QUAD);
    }
    t.pairs = copy_numbers(p, from->pairs, ntypes * ntypes * pair_size(&at));
    for (int64_t k = 0; k < ntypes * ntypes && !t.rules; ++k)
        if (choice->rules[k] != PAIR_NORMAL) t.rules = COPY(p, choice->rules, ntypes * ntypes);
    return t;
}

static input_tables pack_inputs(packer *p, const prepared_dpa4c *from) {
    const envmat_model *model = &from->model->base;
    input_tables t = {.invariants = pack_polynomials(p, &from->invariants),
                      .channels = from->layout.channels};
    t.centre_inputs = copy_numbers(p, from->centre_inputs, (int64_t)model->ntypes * t.channels);
    t.fparam = copy_parameters(p, model->fparam);
    t.aparam = copy_parameters(p, model->aparam);
    return t;
}

static energy_terms pack_terms(packer *p, const dpa4c_model *m) {
    const int64_t ntypes = m->base.ntypes;
    energy_terms t = {.zbl = zbl_of(m)};
    t.bias = COPY(p, m->energy_bias, ntypes);
    t.fitting_of = COPY(p, m->fitting_of, ntypes);
    t.zbl.numbers = COPY_OPTIONAL(p, t.zbl.numbers, ntypes);
    t.zbl.rules = COPY_OPTIONAL(p, t.zbl.rules, ntypes * ntypes);
    return t;
}

static void pack_fitting(packer *p, const prepared_dpa4c *from, packed_network *net) {
    const bool of_energy = !from->model->base.head.width;
    const network *layers = of_energy ? &from->hidden : from->model->fitting;
    net->shape = (network_shape){
        .ntypes = 1,
        .input_patches = (int32_t)divide_up(from->hidden.layers->inputs, PATCH),
        .gradient_patches = (int32_t)divide_up(count_outputs(&from->invariants), PATCH)};
    evm_lay_out_network(p, layers, of_energy, net);
    if (!p->image) return;
    evm_map_inputs(p, net, NULL);
    evm_write_network(p, net, 0, layers, from->readout, from->readout_bias);
}

static size_t lay_out(packer *p, const member *m, const prepared_model *prepared) {
    const prepared_dpa4c *from = as_prepared_dpa4c(prepared);
    packed_dpa4c *to = m->packed;
    const size_t before = p->device.used;
    to->exact_edges = to->edges = pack_edges(p, from);
    to->exact_inputs = to->inputs = pack_inputs(p, from);
    if (m->mixed) {
        p->mixed = false;
        to->exact_edges = pack_edges(p, from);
        to->exact_inputs = pack_inputs(p, from);
        p->mixed = true;
    }
    const size_t table_bytes = p->device.used - before;
    pack_fitting(p, from, &to->fitting);
    to->terms = pack_terms(p, from->model);
    to->crowding_limit = from->crowding_limit;
    to->trained = evm_copy_network(p, from->model->fitting);
    return table_bytes;
}

const cuda_packing evm_cuda_pack_dpa4c = {sizeof(packed_dpa4c), lay_out};
