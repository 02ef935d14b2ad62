/* The family's engine: the networks, with the biases and the ZBL term in float64. */
#include "common/dpa4c/zbl.h"
#include "common/search/displacement.h"
#include "cpu/dpa4c/networks.h"
#include "cpu/edges/forces.h"

typedef struct block_state {
    double *gradients[3]; /* of one centre's edges */
    char *for_networks;
} block_state;

static const dpa4c_networks *networks_of(const packed_header *packed) {
    return ((const dpa4c_header *)packed)->networks;
}

static block_state carve_state(carver *from, const packed_header *packed, block_bounds most) {
    block_state s;
    for (int k = 0; k < 3; ++k)
        s.gradients[k] = CARVE(from, double, (int64_t)round_up(most.edges, MAX_LANES));
    s.for_networks = CARVE(from, char, (int64_t)networks_of(packed)->scratch_bytes(packed, most));
    return s;
}

static size_t scratch_bytes(const member *m, const packed_header *packed, block_bounds most) {
    (void)m;
    carver measure = {0};
    carve_state(&measure, packed, most);
    return measure.used;
}

/* Returns the term's energy, and adds to `gradients` unless that is null. */
static double add_zbl(const dpa4c_model *m, const edge_row *row, double *const *gradients) {
    const zbl_term z = zbl_of(m);
    const edge_list p = row->edges;
    double energy = 0;
    for (int32_t j = 0; j < p.count && z.numbers; ++j) {
        const double d[3] = {p.d[0][j], p.d[1][j], p.d[2][j]};
        const sloped term = zbl_at(&z, row->type, p.pieces[j], SQUARED_LENGTH(d));
        energy += term.value;
        for (int k = 0; k < 3 && gradients; ++k)
            gradients[k][j] += term.slope * d[k];
    }
    return energy;
}

static void forward(const engine_call *call) {
    const dpa4c_model *m = as_dpa4c(call->member->model);
    const block_state s = carve_state(&(carver){call->scratch, 0}, call->packed, call->most);
    networks_of(call->packed)->fit(call, s.for_networks);
    for (int32_t k = 0; k < call->block->count; ++k) {
        const edge_row *row = &call->block->rows[k];
        block_centre *centre = &call->block->centres[k];
        if (m->fitting_of[row->type] < 0) centre->energy = 0;
        centre->energy += m->energy_bias[row->type] + add_zbl(m, row, NULL);
        /* Without a form in float64 to defer to, there is no result within the bounds. */
        if (centre->crowded && !call->defers) centre->energy = NAN;
    }
}

static void backward(const engine_call *call, const force_sink *sink) {
    const dpa4c_model *m = as_dpa4c(call->member->model);
    const block_state s = carve_state(&(carver){call->scratch, 0}, call->packed, call->most);
    networks_of(call->packed)->unfit(call, s.for_networks);
    for (int32_t k = 0; k < call->block->count; ++k) {
        const edge_row *row = &call->block->rows[k];
        const block_centre *centre = &call->block->centres[k];
        if (centre->crowded || !isfinite(centre->energy)) continue;
        expect_shares(sink, row->first_atom, row->edges.index, row->edges.count);
        if (m->fitting_of[row->type] >= 0)
            networks_of(call->packed)->pull(call, s.for_networks, k, s.gradients);
        for (int a = 0; a < 3 && m->fitting_of[row->type] < 0; ++a)
            memset(s.gradients[a], 0, round_up(row->edges.count, LANES) * sizeof(double));
        add_zbl(m, row, s.gradients);
        add_edge_forces(sink, row, s.gradients);
    }
}

extern const dpa4c_networks PASTE(VARIANT(evm_cpu_dpa4c_networks), f64),
    PASTE(VARIANT(evm_cpu_dpa4c_networks), f32);
extern const cpu_engine VARIANT(evm_cpu_dpa4c);

static packed_header *pack(const prepared_model *prepared, int64_t *table_bytes) {
    const dpa4c_networks *networks = prepared->mixed ? &PASTE(VARIANT(evm_cpu_dpa4c_networks), f32)
                                                     : &PASTE(VARIANT(evm_cpu_dpa4c_networks), f64);
    dpa4c_header *packed = networks->pack(as_prepared_dpa4c(prepared), table_bytes);
    if (!packed) return NULL;
    packed->header.engine = &VARIANT(evm_cpu_dpa4c);
    return &packed->header;
}

const cpu_engine VARIANT(evm_cpu_dpa4c) = {pack, scratch_bytes, forward, backward, NULL, NULL};
