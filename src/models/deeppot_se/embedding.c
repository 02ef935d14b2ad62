#include "models/deeppot_se/embedding.h"
#include "tabulate/stored_table.h"

#include "models/deeppot_se/slot.h"

static void look_up(const stored_table *table, int32_t channels, sloped x, double *values,
                    double *slopes) {
    const int32_t row = table_row_at(table, x.value);
    for (int32_t c = 0; c < channels; ++c) {
        const sloped y = table_channel_at(table, channels, row, c, x.value);
        values[c] = y.value;
        slopes[c] = y.slope * x.slope;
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

double evm_table_distance(const deeppot_model *model) {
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
