/* Turns the search's rows into the graphs of the members that have programs, and runs those. */
#ifndef ENVMAT_CPU_POTENTIAL_GRAPHS_H
#define ENVMAT_CPU_POTENTIAL_GRAPHS_H

#include "cpu/potential/engine.h"
#include "cpu/search/search.h"
#include "models/program.h"

/* Small frames run together up to this many centres, whose tapes then share the memory. */
enum { PART_ROWS = 512 };

typedef struct graphs {
    graph of[MOST_MEMBERS];
    char *room; /* for the edges of all members, and then for one part's tapes */
} graphs;

INLINE void carve_graphs(carver *from, const scratch_sizes *sizes, graphs *g) {
    for (int m = 0; m < MAX(sizes->compared, 1); ++m)
        g->of[m].nodes = CARVE(from, graph_node,
                               sizes->potential->members[m].model->program ? sizes->natoms + 1 : 0);
    g->room = CARVE(from, char, (int64_t)sizes->graph_bytes);
}

INLINE bool is_chosen(const member *m, int choice, int32_t type, const row *r,
                      const uint32_t *selected, int32_t k) {
    const neighbor_choice *c = m->model->choices[choice];
    return c && is_kept(m->selector_of[choice], selected[k]) &&
           c->rules[type * m->model->ntypes + r->found.type[k]] == PAIR_NORMAL;
}

/* Counts a row's edges and arms or, once the graph has room for them, lists them. */
static void take_row(const job *job, const member *m, const searcher *search, int32_t type,
                     const uint32_t *selected, graph_node *node, graph_edge *edges) {
    const row *r = &search->row;
    int32_t count = 0, arms = 0;
    int64_t crowding = 0;
    for (int arm = 1; arm >= 0 && type >= 0; --arm) {
        for (int32_t k = 0; k < r->length; ++k) {
            if (!is_chosen(m, EDGE_CHOICE, type, r, selected, k) ||
                is_chosen(m, ARM_CHOICE, type, r, selected, k) != arm)
                continue;
            const int32_t index = r->found.index[k];
            if (edges)
                edges[node->first_edge + count] =
                    (graph_edge){{r->found.d[0][k], r->found.d[1][k], r->found.d[2][k]},
                                 {0},
                                 index,
                                 owner_of(job, &search->frame, index)};
            ++count;
            crowding += crowding_of_edge(r->found.d[0][k], r->found.d[1][k], r->found.d[2][k]);
        }
        if (arm) arms = count;
    }
    if (edges) return;
    *node = (graph_node){
        .frame = search->frame.index,
        .first_atom = search->frame.first_atom,
        .edges = count,
        .arms = arms,
        .type = (int16_t)(type >= 0 && m->model->whole ? m->model->whole_types[type] : type),
        .crowded = crowding >= CROWDED_NODE && refines_frames(m)};
}

static graph_part next_part(const job *job, const graph_node *nodes, int64_t first) {
    const int64_t asked = job->potential->chunk_atoms;
    return part_from(&job->layout, nodes, first, asked ? asked : PART_ROWS);
}

/* Gives each graph its edges, and the tapes the rest of the room. Returns the bytes of it all, or
 * SIZE_MAX if the members must be refined first. */
static size_t share_out_room(const worker *self, const job *job, graphs *g) {
    carver from = {g->room, 0};
    size_t tapes = 0;
    for (int k = 0; k < MAX(job->compared, 1); ++k) {
        const member *m = &job->potential->members[k];
        if (!m->model->program) continue;
        g->of[k].edges = CARVE(&from, graph_edge, g->of[k].nodes[job->layout.nrows].first_edge);
        for (graph_part part = {0}; part.end_frame < job->layout.nframes;) {
            part = next_part(job, g->of[k].nodes, part.end_frame);
            if (part.crowded && !job->refined) return SIZE_MAX;
            const packed_header *packed = part.crowded ? m->refined : m->packed;
            const size_t own = packed->engine->graph_bytes(packed, &part, self->count);
            tapes = MAX(own, tapes);
        }
    }
    g->room = CARVE(&from, char, (int64_t)tapes);
    return from.used;
}

static void run_parts(graph_call call) {
    while (call.part.end_frame < call.job->layout.nframes) {
        call.part = next_part(call.job, call.graph.nodes, call.part.end_frame);
        call.packed = call.part.crowded ? call.member->refined : call.member->packed;
        call.packed->engine->run_graph(&call);
    }
}

#endif
