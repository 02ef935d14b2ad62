/* The steps of a block, in one number type. */
#include "cpu/deeppot_se/inputs.h"
#include "cpu/interleave.h"
#include "cpu/moments/sparse.h"

static size_t scratch_bytes(const packed_networks *packed, block_bounds most) {
    carver measure = {0};
    CARVE(&measure, centre_block, 1);
    carve_block(&measure, (const packed_model *)packed, 0, most);
    return measure.used;
}

static centre_block *begin(const packed_networks *packed, const row_block *rows, block_bounds most,
                           char *scratch) {
    carver from = {scratch, 0};
    centre_block *b = CARVE(&from, centre_block, 1);
    *b = carve_block(&from, (const packed_model *)packed, rows->type, most);
    b->block = rows;
    b->count = rows->count;
    b->rows.vectors = (int)divide_up(rows->count, LANES);
    return b;
}

static int32_t groups_of(const centre_block *b) {
    return vectors_of(b) * LANES / GROUP;
}

static void add(centre_block *b, int part, int32_t centre, const used_slots *slots) {
    unsigned mode = flush_subnormals();
    advance_to_group(&b->parts[part], centre / GROUP, groups_of(b));
    if (b->parts[part].part->sparse)
        add_sparsely(&b->room, &b->parts[part], slots, centre);
    else
        add_moments(&b->room, &b->parts[part], slots, centre);
    restore_subnormals(mode);
}

INLINE real *quad_of(operand A, int32_t centre, int32_t channel) {
    return (real *)vector_at(from_panel(A, centre / GROUP), channel, 0) + centre % GROUP * 4;
}

static void put_A(centre_block *b, int part, int32_t centre, const double *A) {
    part_block *p = &b->parts[part];
    advance_to_group(p, groups_of(b), groups_of(b));
    for (int32_t c = 0; c < p->part->channels; ++c)
        for (int a = 0; a < 4; ++a)
            quad_of(p->A, centre, c)[a] = (real)A[a * p->part->channels + c];
}

static void get_by_A(const centre_block *b, int part, int32_t centre, double *by_A) {
    const part_block *p = &b->parts[part];
    for (int32_t c = 0; c < p->part->channels; ++c)
        for (int a = 0; a < 4; ++a)
            by_A[a * p->part->channels + c] = quad_of(p->by_A, centre, c)[a];
}

/* Between quads and a vector for each column, in place. */
INLINE void transpose(const centre_block *b, operand all, int32_t channels, bool to_quads) {
    for (int v = 0; v < vectors_of(b); ++v) {
        operand A = columns_of(all, v);
        for (int32_t c = 0; c < channels; ++c) {
            wide in[4], out[4];
            read_columns(A, c, in);
            if (to_quads)
                interleave(in, 4, out);
            else
                deinterleave(in, 4, out);
#pragma GCC unroll 4
            for (int a = 0; a < 4; ++a)
                *vector_at(A, c, a) = out[a];
        }
    }
}

static void write_descriptors(const centre_block *b, int number, const job *job,
                              const block_centre *centres) {
    const part_block *p = &b->parts[number];
    const model_part *trained = &b->model->trained->parts[number];
    const int32_t length = MAX(trained->axis, 1);
    for (int v = 0; v < vectors_of(b); ++v) {
        operand A = columns_of(p->A, v);
        if (p->part->reduced) {
            multiply_all(&p->tables->to_model_A, A, b->model_A, 4, false);
            A = b->model_A;
        }
        for (int32_t c = 0; c < trained->channels; ++c) {
            form_row(p->part, A, c, length, b->rows.slab.at);
            for (int32_t i = v * LANES; i < MIN((v + 1) * LANES, b->count); ++i) {
                double *to = (double *)row_at(&job->arrays[OUT_DESCRIPTOR], centres[i].row);
                for (int32_t j = 0; j < length; ++j)
                    to[trained->first_input + c * length + j] =
                        ((const real *)vector_at(b->rows.slab, j, 0))[i % LANES];
            }
        }
    }
}

static void fit(centre_block *b, const job *job, block_centre *centres, bool describe) {
    unsigned mode = flush_subnormals();
    for (int k = 0; k < b->model->nparts; ++k) {
        advance_to_group(&b->parts[k], groups_of(b), groups_of(b));
        transpose(b, b->parts[k].A, b->parts[k].live, false);
        if (describe) write_descriptors(b, k, job, centres);
    }
    for (int32_t i = 0; i < b->count; ++i)
        centres[i].energy = b->fitting->bias;
    if (b->fitting->network.layers) run_forward(b, job, centres);
    restore_subnormals(mode);
}

static bool unfit(centre_block *b, const job *job) {
    if (!b->fitting->network.layers) return false;
    unsigned mode = flush_subnormals();
    run_backward(b, job);
    for (int k = 0; k < b->model->nparts; ++k)
        transpose(b, b->parts[k].by_A, b->parts[k].live, true);
    restore_subnormals(mode);
    return true;
}

static void pull(centre_block *b, int part, int32_t centre, const used_slots *slots, bool located,
                 double (*by_R)[4]) {
    unsigned mode = flush_subnormals();
    part_block *p = &b->parts[part];
    if (p->group != centre / GROUP) reopen_group(p, centre / GROUP);
    for (int32_t k = 0; k < slots->count && !located; ++k)
        slots->pieces[k] =
            find_piece(&p->tables->sections[slots->pieces[k]], p->tables->pieces, slots->R[k][0]);
    if (p->part->sparse)
        pull_sparsely(&b->room, p, slots, centre, by_R);
    else
        pull_moments(&b->room, p, slots, centre, by_R);
    restore_subnormals(mode);
}

const cpu_networks VARIANT(evm_cpu_networks) = {
    VARIANT(evm_cpu_pack), scratch_bytes, begin, add, put_A, get_by_A, fit, unfit, pull};
