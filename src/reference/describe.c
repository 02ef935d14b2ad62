/* The environment matrix, from its formulas. */
#include "reference/search.h"

static void write_row(const row *r, int64_t index, double sums[ENVMAT_STATISTICS_WIDTH]) {
    const job *job = r->g->job;
    int ncol = job->descriptor.ncol, type = type_of(r->g, r->centre);
    clear_row(job, index, 0);
    for (int k = 0; k < job->descriptor.nnei * ncol; ++k)
        put(job, OUT_EM, index, k, -get(job, IN_DAVG, type, k, 0) / get(job, IN_DSTD, type, k, 1));
    sums[SUM_ROWS] += 1;
    for (const neighbor *n = r->list; n < r->list + r->length; ++n) {
        if (n->slot < 0) continue;
        field f[FIELDS];
        slot_fields(&job->descriptor, n->d, f);
        for (int c = 0; c < ncol; ++c) {
            int k = n->slot * ncol + c;
            double deviation = get(job, IN_DSTD, type, k, 1);
            put(job, OUT_EM, index, k, (f[c].value - get(job, IN_DAVG, type, k, 0)) / deviation);
            for (int a = 0; a < 3; ++a)
                put(job, OUT_EM_DERIV, index, 3 * k + a, -f[c].gradient[a] / deviation);
        }
        for (int c = 0; c < 4; ++c) {
            sums[c ? SUM_ANGULAR : SUM_RADIAL] += f[c].value;
            sums[c ? SUM_ANGULAR_SQUARED : SUM_RADIAL_SQUARED] += f[c].value * f[c].value;
        }
        for (int a = 0; a < 3; ++a) {
            put(job, OUT_RIJ, index, 3 * n->slot + a, n->d[a]);
            put(job, OUT_SHIFT, index, 3 * n->slot + a, n->shift[a]);
        }
        put(job, OUT_NLIST, index, n->slot, n->index);
        put(job, OUT_NTYPE, index, n->slot, n->type);
        put(job, OUT_SW, index, n->slot, f[SWITCH_FIELD].value);
    }
}

fault_cause VARIANT(evm_reference_describe)(const job *job, const frame_span *frame,
                                            const reference_scratch *scratch, record *record) {
    geometry g = geometry_of(job, frame);
    summary faults = {0};
    note_fault(&faults, g.fault, (atom_pair){frame->index, -1, -1});
    double sums[MAX_TYPES][ENVMAT_STATISTICS_WIDTH];
    memset(sums, 0, job->descriptor.ntypes * sizeof sums[0]);

    for (int32_t i = 0; i < frame->natoms; ++i) {
        row r = {.g = &g, .centre = i, .list = scratch->neighbors};
        if (find_row(&r, frame, record))
            write_row(&r, frame->first_row + i, sums[type_of(&g, i)]);
        else if (i < frame->nrows)
            clear_row(job, frame->first_row + i, r.fault ? NAN : 0);
        note_fault(&faults, r.fault, (atom_pair){frame->index, i, r.nearest.index});
    }

    for (int t = 0; t < job->descriptor.ntypes && has(job, OUT_STATISTICS) && !faults.fault; ++t)
        for (int k = 0; k < ENVMAT_STATISTICS_WIDTH; ++k)
            ((double *)row_at(&job->arrays[OUT_STATISTICS], t))[k] += sums[t][k];
    note_fault(&record->summary, faults.fault, faults.fault_at);
    return faults.fault;
}
