/* Forces and gradients, from each slot's full Jacobian and Hessian. */
#include "reference/sums.h"

/* A used slot. The first ncol fields are em's, except for their values. */
typedef struct slot {
    int64_t row;
    int32_t index, i, j;
    real d[3];
    field f[FIELDS];
} slot;

static void differentiate(const job *job, int type, slot *s) {
    int ncol = job->descriptor.ncol;
    for (int a = 0; a < 3; ++a)
        s->d[a] = (real)get(job, IN_RIJ, s->row, 3 * s->index + a, 0);
    if (!has(job, IN_EM_DERIV)) slot_fields(&job->descriptor, s->d, s->f);
    for (int c = 0; c < ncol; ++c) {
        int k = s->index * ncol + c;
        double deviation = get(job, IN_DSTD, type, k, 1);
        for (int a = 0; a < 3; ++a) {
            s->f[c].gradient[a] = has(job, IN_EM_DERIV)
                                      ? -get(job, IN_EM_DERIV, s->row, 3 * k + a, 0)
                                      : s->f[c].gradient[a] / deviation;
            for (int b = 0; b < 3; ++b)
                s->f[c].hessian[a][b] /= deviation;
        }
    }
}

/* The incoming gradient of field c. */
static double weight(const job *job, const slot *s, int c) {
    int ncol = job->descriptor.ncol;
    if (c == SWITCH_FIELD) return get(job, IN_GRAD_SW, s->row, s->index, 0);
    return c < ncol ? get(job, IN_GRAD_EM, s->row, s->index * ncol + c, 0) : 0;
}

static double along(const double gradient[3], const double h[3]) {
    return gradient[0] * h[0] + gradient[1] * h[1] + gradient[2] * h[2];
}

static double energy_slope(const job *job, const slot *s, int a) {
    double slope = get(job, IN_GRAD_RIJ, s->row, 3 * s->index + a, 0);
    for (int c = 0; c < FIELDS; ++c)
        slope += weight(job, s, c) * s->f[c].gradient[a];
    return slope;
}

static void add_force(const job *job, const slot *s, double (*sums)[12]) {
    double slope[3] = {energy_slope(job, s, 0), energy_slope(job, s, 1), energy_slope(job, s, 2)};
    add_pair(sums, s->i, s->j, slope, s->d);
}

static void write_force_grad(const job *job, const frame_span *frame, const slot *s) {
    double pull[3];
    for (int a = 0; a < 3; ++a) {
        pull[a] = get(job, IN_GRAD_FORCE, frame->first_atom + s->j, a, 0) -
                  get(job, IN_GRAD_FORCE, frame->first_atom + s->i, a, 0);
        for (int b = 0; b < 3; ++b)
            pull[a] += get(job, IN_GRAD_VIRIAL, frame->index, 3 * a + b, 0) * s->d[b];
    }
    for (int c = 0; c < job->descriptor.ncol; ++c)
        put(job, OUT_GRAD_EM, s->row, s->index * job->descriptor.ncol + c,
            -along(s->f[c].gradient, pull));
}

static void write_double_backward(const job *job, const slot *s) {
    double h[3];
    for (int a = 0; a < 3; ++a)
        h[a] = get(job, IN_DIRECTION, s->row, 3 * s->index + a, 0);
    for (int c = 0; c < job->descriptor.ncol; ++c)
        put(job, OUT_GRAD_EM, s->row, s->index * job->descriptor.ncol + c,
            along(s->f[c].gradient, h));
    put(job, OUT_GRAD_SW, s->row, s->index, along(s->f[SWITCH_FIELD].gradient, h));
    for (int a = 0; a < 3; ++a) {
        double product = 0;
        for (int c = 0; c < FIELDS; ++c)
            product += weight(job, s, c) * along(s->f[c].hessian[a], h);
        put(job, OUT_GRAD_D, s->row, 3 * s->index + a, product);
        put(job, OUT_GRAD_RIJ, s->row, 3 * s->index + a, h[a]);
    }
}

static fault_cause derive_row(const job *job, const frame_span *frame, int32_t i,
                              double (*sums)[12]) {
    int64_t row = frame->first_row + i;
    view atype = frame_input(job, frame, IN_ATYPE);
    int32_t type = has(job, IN_DSTD) ? read_type(&atype, i) : 0;
    clear_row(job, row, 0);
    if (type >= job->descriptor.ntypes) return CAUSE_TYPE;
    for (int index = 0; index < job->descriptor.nnei && type >= 0; ++index) {
        int64_t j = read_integer(&job->arrays[IN_NLIST], row, index);
        if (j < -1 || j >= frame->natoms) return CAUSE_LIST_INDEX;
        if (j < 0) continue;
        slot s = {.row = row, .index = index, .i = i, .j = (int32_t)j};
        differentiate(job, type, &s);
        if (job->op == OP_FORCES) add_force(job, &s, sums);
        if (job->op == OP_FORCES_GRAD) write_force_grad(job, frame, &s);
        if (job->op == OP_DOUBLE_BACKWARD) write_double_backward(job, &s);
        for (int a = 0; a < 3 && job->op == OP_BACKWARD; ++a)
            put(job, OUT_GRAD_D, row, 3 * index + a, energy_slope(job, &s, a));
    }
    return CAUSE_NONE;
}

fault_cause VARIANT(evm_reference_derive)(const job *job, const frame_span *frame,
                                          const reference_scratch *scratch, record *record) {
    double(*sums)[12] = (double(*)[12])scratch->sums;
    memset(sums, 0, frame->natoms * sizeof sums[0]);
    summary faults = {0};
    for (int32_t i = 0; i < frame->nrows; ++i) {
        fault_cause fault = derive_row(job, frame, i, sums);
        if (!fault) continue;
        note_fault(&faults, fault, (atom_pair){frame->index, i, -1});
        clear_row(job, frame->first_row + i, NAN);
        for (int k = 0; k < 12; ++k)
            sums[i][k] = NAN;
    }
    put_sums(job, frame, sums);
    note_fault(&record->summary, faults.fault, faults.fault_at);
    return faults.fault;
}
