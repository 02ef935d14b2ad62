/* The engine of every family that has a program. Blocks only collect what that has left. */
#include "cpu/forces/sink.h"
#include "cpu/program/runner.h"

static size_t scratch_bytes(const member *m, const packed_header *packed, block_bounds most) {
    (void)m, (void)packed, (void)most;
    return 0;
}

static void forward(const engine_call *call) {
    for (block_centre *c = call->block->centres; c < call->block->centres + call->block->count; ++c)
        c->energy = call->graph->nodes[c->row].energy;
}

static void backward(const engine_call *call, const force_sink *sink) {
    for (int32_t k = 0; k < call->block->count; ++k) {
        const edge_row *row = &call->block->rows[k];
        const graph_node *node = &call->graph->nodes[call->block->centres[k].row];
        const graph_edge *edges = call->graph->edges + node->first_edge;
        if (!isfinite(node->energy)) continue;
        double own[SHARE_WIDTH] = {0};
        for (const graph_edge *e = edges; e < edges + node->edges; ++e)
            add_edge_share(sink, row->first_atom + e->index, e->gradient, -1, e->d, own);
        add_share(sink, row->first_atom + row->index, own, SHARE_WIDTH);
    }
}

static size_t graph_bytes(const packed_header *packed, const graph_part *part, int workers) {
    return ((const program_header *)packed)->runner->graph_bytes(packed, part, workers);
}

static void run_graph(const graph_call *call) {
    ((const program_header *)call->packed)->runner->run_graph(call);
}

extern const program_runner PASTE(VARIANT(evm_cpu_runner), f64),
    PASTE(VARIANT(evm_cpu_runner), f32);
extern const cpu_engine VARIANT(evm_cpu_program);

static packed_header *pack(const prepared_model *prepared, int64_t *table_bytes) {
    (void)table_bytes;
    const program_runner *runner = prepared->mixed ? &PASTE(VARIANT(evm_cpu_runner), f32)
                                                   : &PASTE(VARIANT(evm_cpu_runner), f64);
    program_header *packed = runner->pack(((const prepared_program *)prepared)->program);
    if (!packed) return NULL;
    *packed = (program_header){{&VARIANT(evm_cpu_program), 1, 64, true}, runner};
    return &packed->header;
}

const cpu_engine VARIANT(evm_cpu_program) = {pack,     scratch_bytes, forward,
                                             backward, graph_bytes,   run_graph};
