/* The family's engine: a block's way from edges through the networks and the pair table, and back.
 */
#include "common/potential/inputs.h"
#include "cpu/deeppot_se/angles.h"
#include "cpu/deeppot_se/short_range.h"
#include "cpu/potential/values.h"
#include "models/deeppot_se/direct.h"

/* It lies at the start of the call's scratch. */
typedef struct block_state {
    const engine_call *call;
    const deeppot_model *model;
    const packed_networks *packed;
    centre_block *block;
    edge_list room[MOST_PARTS];     /* for the whole block */
    edge_list (*edges)[MOST_PARTS]; /* each centre's, in that room */
    table_blend *blends;
    double (*R)[4], (*by_R)[4]; /* of one centre */
    angles angles;
    char *for_networks;
    /* For crowded centres: each edge's gradient, and room for one centre at a time. */
    double (*gradients)[3];
    model_neighbor *neighbors;
    char *for_direct;
    /* For attention layers, which also use those gradients and neighbours. */
    char *tapes[MOST_PARTS];
    size_t tape_bytes[MOST_PARTS]; /* of one centre */
    attended_room attended;
    double *A;
} block_state;

static block_state carve_state(carver *from, const member *m, const packed_header *packed,
                               block_bounds most) {
    const int64_t slots = (int64_t)round_up(most.edges, BLOCK_SLOTS);
    block_state s = {.model = as_deeppot(m->model), .packed = (const packed_networks *)packed};
    CARVE(from, block_state, 1);
    s.edges = carve(from, most.centres, sizeof *s.edges);
    s.blends = CARVE(from, table_blend, most.centres);
    s.R = carve(from, slots, sizeof *s.R);
    s.by_R = carve(from, slots + LANES, sizeof *s.by_R);
    s.angles.terms.R = carve(from, slots + ANGLES_AT_ONCE, sizeof *s.R);
    s.angles.terms.pieces = CARVE(from, int32_t, slots + ANGLES_AT_ONCE);
    s.angles.by_terms = carve(from, slots + ANGLES_AT_ONCE, sizeof *s.R);
    s.for_networks = CARVE(from, char, (int64_t)s.packed->networks->scratch_bytes(s.packed, most));
    s.gradients = carve(from, most.centres * slots, sizeof *s.gradients);
    s.neighbors = CARVE(from, model_neighbor, slots);
    s.for_direct = CARVE(from, char, (int64_t)evm_lay_out_direct(s.model, most.edges, NULL).bytes);
    for (int k = 0; k < s.model->nparts; ++k) {
        s.tape_bytes[k] =
            evm_attended_tape_bytes(&s.model->parts[k], s.packed->attention, most.edges);
        s.tapes[k] = carve(from, most.centres, s.tape_bytes[k]);
    }
    s.attended = evm_carve_attended_room(from, s.model, s.packed->attention, most.edges);
    s.A = CARVE(from, double, 4 * MOST_CHANNELS);
    for (int k = 0; k < s.model->nparts; ++k)
        s.room[k] = carve_edges(from, most.centres * slots + LANES, m->selector_of[k] != WHOLE_ROW);
    return s;
}

static size_t scratch_bytes(const member *m, const packed_header *packed, block_bounds most) {
    carver measure = {0};
    carve_state(&measure, m, packed, most);
    return measure.used;
}

INLINE switching switching_of(const model_part *p) {
    return (switching){p->rcut_smth, 1 / p->switch_width, p->protection};
}

/* The slots' pieces must still be types. The sum of all their s^2 settles nearly every centre. */
static bool is_crowded(const block_state *s, int number, used_slots slots, double squares) {
    const model_part *part = &s->model->parts[number];
    const int32_t type = s->call->block->type;
    const crowding_limit limit = s->packed->limits[number][type];
    if (crowding_of(limit, (float)sqrt(squares)) < CROWDED) return false;
    int64_t weight = 0;
    for (int32_t k = 0; k < slots.count; ++k)
        if (rule_of(part, type, slots.pieces[k]) == PAIR_NORMAL)
            weight += crowding_of(limit, (float)slots.R[k][0]);
    return weight >= CROWDED;
}

static void list_neighbors(const block_state *s, int32_t k) {
    const engine_call *call = s->call;
    const edge_row *row = &call->block->rows[k];
    const edge_list *e = &row->edges;
    for (int32_t n = 0; n < e->count; ++n) {
        s->neighbors[n] =
            (model_neighbor){.d = {e->d[0][n], e->d[1][n], e->d[2][n]}, .type = e->pieces[n]};
        for (int number = 0; number < s->model->nparts; ++number) {
            const int32_t selector = call->member->selector_of[number];
            s->neighbors[n].chosen |=
                (uint32_t)(selector == WHOLE_ROW || is_kept(selector, row->selected[n])) << number;
        }
    }
}

/* Centre k, whose neighbours it lists. */
static attended_centre attended_at(const block_state *s, int number, int32_t k) {
    const row_block *rows = s->call->block;
    list_neighbors(s, k);
    return (attended_centre){s->model,
                             number,
                             s->packed->attention,
                             s->packed->attended[number] + rows->type,
                             rows->type,
                             rows->rows[k].edges.count,
                             s->neighbors,
                             s->tapes[number] + k * s->tape_bytes[number],
                             s->attended};
}

static void attend_part(const block_state *s, int number, int32_t k) {
    if (s->call->block->centres[k].crowded) {
        memset(s->A, 0, sizeof *s->A * 4 * MOST_CHANNELS);
    } else {
        const attended_centre centre = attended_at(s, number, k);
        evm_attend(&centre, s->A);
    }
    s->packed->networks->put_A(s->block, number, k, s->A);
}

static void embed_part(block_state *s, int number) {
    const model_part *part = &s->model->parts[number];
    const row_block *rows = s->call->block;
    edge_list room = s->room[number];
    for (int32_t k = 0; k < rows->count; ++k) {
        s->edges[k][number] =
            take_chosen(&room, &rows->rows[k], s->call->member->selector_of[number]);
        double squares;
        used_slots slots = form_R(switching_of(part), s->edges[k][number], s->R, &squares);
        rows->centres[k].crowded |= is_crowded(s, number, slots, squares);
        if (rows->centres[k].crowded) slots.count = 0;
        if (part->attention) {
            attend_part(s, number, k);
            continue;
        }
        if (part->kind != PART_ANGULAR) {
            s->packed->networks->add(s->block, number, k, &slots);
            continue;
        }
        aim_angles(&s->angles, part, rows->type, slots);
        for (int32_t j = 0; j < slots.count;) {
            j = list_angles(&s->angles, j);
            s->packed->networks->add(s->block, number, k, &s->angles.terms);
        }
    }
}

static double *optional_row(const job *job, int id, int64_t row) {
    return has(job, id) ? (double *)row_at(&job->arrays[id], row) : NULL;
}

INLINE double (*gradients_of(const block_state *s, int32_t k))[3] {
    return s->gradients + k * (int64_t)s->call->most.edges;
}

static void keep_gradients(const block_state *s, int32_t k) {
    for (int32_t n = 0; n < s->call->block->rows[k].edges.count; ++n)
        memcpy(gradients_of(s, k)[n], s->neighbors[n].gradient, sizeof *s->gradients);
}

/* The networks' energy of a crowded centre. It keeps their gradients. */
static double run_directly(const block_state *s, int32_t k) {
    const engine_call *call = s->call;
    const block_centre *centre = &call->block->centres[k];
    list_neighbors(s, k);
    const centre_arrays arrays = {
        optional_row(call->job, IN_FPARAM, centre->frame),
        optional_row(call->job, IN_APARAM, centre->row), weights_of(call->job, centre->frame),
        call->describes ? optional_row(call->job, OUT_DESCRIPTOR, centre->row) : NULL,
        optional_row(call->job, OUT_ATOM_VALUE, centre->row)};
    const double energy =
        evm_direct_energy(s->model, call->block->type, s->neighbors,
                          call->block->rows[k].edges.count, arrays, s->for_direct);
    keep_gradients(s, k);
    return energy;
}

static void forward(const engine_call *call) {
    const row_block *rows = call->block;
    block_state *s = (block_state *)call->scratch;
    *s = carve_state(&(carver){call->scratch, 0}, call->member, call->packed, call->most);
    const int nparts = s->model->nparts;
    s->call = call;
    s->block = s->packed->networks->begin(s->packed, rows, call->most, s->for_networks);
    for (int32_t k = 0; k < rows->count; ++k)
        rows->centres[k].crowded = false;
    for (int number = 0; number < nparts; ++number)
        if (s->model->parts[number].kind != PART_CONSTANT) embed_part(s, number);
    s->packed->networks->fit(s->block, call->job, rows->centres, call->describes);
    for (int32_t k = 0; k < rows->count; ++k) {
        block_centre *centre = &rows->centres[k];
        if (centre->crowded && call->defers) continue;
        const table_row table = {call->member, rows->type, &rows->rows[k]};
        /* Deep inside the pair table's range, the networks have no say. */
        if (centre->crowded)
            centre->energy =
                call->describes || blend_row(&table, 0).share < 1 ? run_directly(s, k) : 0;
        s->blends[k] = blend_row(&table, centre->energy);
        centre->energy = s->blends[k].energy;
    }
}

/* Adds `weight` times the forces that come through one part of centre `k`. */
static void pull_part(block_state *s, const force_sink *sink, int number, int32_t k,
                      double weight) {
    const model_part *part = &s->model->parts[number];
    const cpu_networks *networks = s->packed->networks;
    const edge_row *row = &s->call->block->rows[k];
    const edge_list edges = s->edges[k][number];
    expect_shares(sink, row->first_atom, edges.index, edges.count);
    const used_slots slots = form_R(switching_of(part), edges, s->R, NULL);
    if (part->kind == PART_ANGULAR) {
        aim_angles(&s->angles, part, s->call->block->type, slots);
        memset(s->by_R, 0, slots.count * sizeof *s->by_R);
        for (int32_t j = 0, end; j < slots.count; j = end) {
            end = list_angles(&s->angles, j);
            networks->pull(s->block, number, k, &s->angles.terms, false, s->angles.by_terms);
            pull_angles(&s->angles, j, end, s->by_R);
        }
    } else {
        networks->pull(s->block, number, k, &slots, true, s->by_R);
    }
    for (int32_t n = 0; n < slots.count && weight != 1; ++n)
        *(double_quad *)s->by_R[n] *= weight;
    add_pair_forces(sink, switching_of(part), edges, s->by_R, row->first_atom, row->index);
}

static void add_direct_forces(const block_state *s, const force_sink *sink, int32_t k,
                              double weight) {
    const edge_row *row = &s->call->block->rows[k];
    double own[SHARE_WIDTH] = {0};
    for (int32_t n = 0; n < row->edges.count; ++n) {
        const double d[3] = {row->edges.d[0][n], row->edges.d[1][n], row->edges.d[2][n]};
        add_edge_share(sink, row->first_atom + row->edges.index[n], gradients_of(s, k)[n], -weight,
                       d, own);
    }
    add_share(sink, row->first_atom + row->index, own, SHARE_WIDTH);
}

static void pull_attended(const block_state *s, const force_sink *sink, int number, int32_t k,
                          double weight) {
    const attended_centre centre = attended_at(s, number, k);
    s->packed->networks->get_by_A(s->block, number, k, s->A);
    evm_unattend(&centre, s->A);
    keep_gradients(s, k);
    add_direct_forces(s, sink, k, weight);
}

static void backward(const engine_call *call, const force_sink *sink) {
    block_state *s = (block_state *)call->scratch;
    const row_block *rows = call->block;
    const bool pulls = s->packed->networks->unfit(s->block, call->job);
    for (int32_t k = 0; k < rows->count; ++k) {
        const block_centre *centre = &rows->centres[k];
        if ((centre->crowded && call->defers) || !isfinite(centre->energy)) continue;
        const table_blend *blend = &s->blends[k];
        if (centre->crowded && blend->share < 1) add_direct_forces(s, sink, k, 1 - blend->share);
        for (int number = 0; number < s->model->nparts && pulls && !centre->crowded; ++number)
            if (s->model->parts[number].attention)
                pull_attended(s, sink, number, k, 1 - blend->share);
            else if (s->model->parts[number].kind != PART_CONSTANT)
                pull_part(s, sink, number, k, 1 - blend->share);
        if (blend->share > 0)
            add_table_forces(sink, &(table_row){call->member, rows->type, &rows->rows[k]}, blend);
    }
}

extern const cpu_networks PASTE(VARIANT(evm_cpu_networks), f64),
    PASTE(VARIANT(evm_cpu_networks), f32);
extern const cpu_engine VARIANT(evm_cpu_deeppot_se);

static packed_header *pack(const prepared_model *prepared, int64_t *table_bytes) {
    const cpu_networks *networks = prepared->mixed ? &PASTE(VARIANT(evm_cpu_networks), f32)
                                                   : &PASTE(VARIANT(evm_cpu_networks), f64);
    packed_networks *packed = networks->pack(as_tabulated(prepared), table_bytes);
    if (!packed) return NULL;
    packed->header.engine = &VARIANT(evm_cpu_deeppot_se);
    return &packed->header;
}

const cpu_engine VARIANT(evm_cpu_deeppot_se) = {pack, scratch_bytes, forward, backward, NULL, NULL};
