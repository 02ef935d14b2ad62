#include "models/deeppot_se/embedding.h"

#include "models/deeppot_se/slot.h"
#include "models/model.h"

int32_t evm_table_row(const stored_table *table, double x) {
    int32_t low = 0, high = table->rows;
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        *(table->breaks[middle] <= x ? &low : &high) = middle;
    }
    return low;
}

double evm_table_derivative(const double terms[TABLE_TERMS], int order, double offset) {
    double sum = 0;
    for (int power = TABLE_TERMS - 1; power >= order; --power) {
        double factor = 1;
        for (int k = 0; k < order; ++k)
            factor *= power - k;
        sum = sum * offset + factor * terms[power];
    }
    return sum;
}

static void look_up(const stored_table *table, int32_t channels, sloped x, double *values,
                    double *slopes) {
    double within = MIN(MAX(x.value, table->breaks[0]), table->breaks[table->rows]);
    int32_t row = evm_table_row(table, within);
    const double *terms = table->terms + (int64_t)row * channels * TABLE_TERMS;
    for (int32_t c = 0; c < channels; ++c, terms += TABLE_TERMS) {
        double offset = within - table->breaks[row], slope = evm_table_derivative(terms, 1, offset);
        values[c] = evm_table_derivative(terms, 0, offset) + slope * (x.value - within);
        slopes[c] = slope * x.slope;
    }
}

static void run_network(const model_part *p, const embedding *e, sloped x, double *values,
                        double *slopes, double *scratch) {
    double inputs[1 + 2 * MOST_TYPE_INPUTS], along[1 + 2 * MOST_TYPE_INPUTS];
    int32_t count = 0;
    inputs[count++] = x.value;
    for (int32_t k = 0; k < p->nneighbor_inputs; ++k)
        inputs[count++] = e->neighbor_inputs[k];
    for (int32_t k = 0; k < p->ncentre_inputs; ++k)
        inputs[count++] = e->centre_inputs[k];
    memset(along, 0, count * sizeof *along);
    along[0] = x.slope;
    evm_embed(e->net, inputs, along, values, slopes, scratch);
}

void evm_evaluate_embedding(const model_part *p, const embedding *e, sloped x, sloped sw,
                            double *values, double *slopes, double *scratch) {
    if (e->net)
        run_network(p, e, x, values, slopes, scratch);
    else
        look_up(e->table, p->channels, x, values, slopes);
    if (p->gate_switch == GATE_CONSTANT) sw = (sloped){1, 0};
    for (int32_t c = 0; e->gate && c < p->channels; ++c) {
        double factor = 1 + e->gate[c] * sw.value;
        slopes[c] = slopes[c] * factor + values[c] * e->gate[c] * sw.slope;
        values[c] *= factor;
    }
}

/* The s from which a centre of that type may leave the table. */
static double last_tabulated(const model_part *p, int32_t type, const stored_table *table) {
    const double *mean = p->davg[type], *deviation = p->dstd[type];
    double low = table->breaks[0], high = table->breaks[table->rows];
    if (p->kind != PART_ANGULAR) return mean[0] + MAX(low * deviation[0], high * deviation[0]);
    double least = MIN(MIN(fabs(deviation[1]), fabs(deviation[2])), fabs(deviation[3]));
    return least * sqrt(MAX(MIN(-low, high), 0));
}

double evm_table_distance(const envmat_model *model) {
    double furthest = 0;
    for (const model_part *p = model->parts; p < model->parts + model->nparts; ++p) {
        double s = INFINITY;
        for (int32_t t = 0; t < p->ntypes && p->kind != PART_CONSTANT; ++t)
            for (int32_t k = 0; k < p->ntypes * (p->kind == PART_ANGULAR ? p->ntypes : 1); ++k) {
                int32_t first = p->kind == PART_ANGULAR ? k / p->ntypes : t;
                const stored_table *table = embedding_of(p, first, k % p->ntypes)->table;
                if (table) s = MIN(last_tabulated(p, t, table), s);
            }
        if (s < INFINITY) furthest = MAX(distance_for(p, s), furthest);
    }
    return furthest;
}
