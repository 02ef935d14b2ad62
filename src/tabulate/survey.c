/* The survey watches the neurons, not the outputs: two steps that cancel make a bump that samples
 * of the outputs can miss, but no neuron can turn on unseen. */
#include "tabulate/survey.h"
#include "tabulate/stored_table.h"

/* Points closer than this, relative to s + knee, are one. */
#define RESOLUTION 1e-12

typedef struct surveyor {
    const curve *curve;
    curve_sample *sample;
    double *start; /* the network's rows at the start of a step; those at its end are the curve's */
} surveyor;

int evm_start_mesh(const curve *c, arena *memory, mesh *m, envmat_error *error) {
    TAKE(m->points, memory, c->most_splines + 1);
    m->intervals = 0;
    m->points[0] = (breakpoint){0, SPLINE_ORDER};
    return ENVMAT_OK;
}

int evm_extend_mesh(const curve *c, mesh *m, breakpoint point, envmat_error *error) {
    breakpoint *last = &m->points[m->intervals];
    if (point.knots == 1) point.s = narrow(point.s, c->single);
    if (point.s - last->s <= 8 * RESOLUTION * (point.s + c->knee)) {
        if (point.knots > last->knots) *last = point;
        return ENVMAT_OK;
    }
    if (m->intervals == c->most_splines) return evm_refuse_curve(c, error);
    m->points[++m->intervals] = point;
    return ENVMAT_OK;
}

/* Whether an argument goes from a to b without hurrying through the bend at 0. */
static bool is_gentle(double a, double b) {
    double clearance = (a > 0) == (b > 0) ? MIN(fabs(a), fabs(b)) : 0;
    return clearance > 40 || fabs(a - b) <= 2 + clearance;
}

static bool crosses(double a, double b, double level) {
    return (a > level) != (b > level);
}

typedef struct step_verdict {
    bool gentle;
    int32_t knots; /* 1, or what the sharpest kink within the step needs */
} step_verdict;

static void judge_neuron(const layer *l, double a, double b, step_verdict *verdict) {
    if (l->activation == ACTIVATION_LINEAR) return;
    if (l->activation == ACTIVATION_RELU || l->activation == ACTIVATION_RELU6) {
        if (crosses(a, b, 0) || (l->activation == ACTIVATION_RELU6 && crosses(a, b, 6)))
            verdict->knots = SPLINE_ORDER - 1; /* the slope jumps */
        return;
    }
    verdict->gentle &= is_gentle(a, b);
    if (l->activation != ACTIVATION_SILUT) return;
    verdict->gentle &= is_gentle(a - l->threshold, b - l->threshold);
    if (crosses(a, b, l->threshold)) /* the second derivative jumps */
        verdict->knots = MAX(verdict->knots, SPLINE_ORDER - 2);
}

static int try_step(const surveyor *v, double end, step_verdict *verdict, envmat_error *error) {
    const network *net = v->curve->net;
    *verdict = (step_verdict){true, 1};
    if (!net) return ENVMAT_OK;
    TRY(evm_sample_curve(v->curve, end, v->sample, error));
    const double *a = v->start, *b = v->curve->rows;
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l) {
        for (int32_t k = 0; k < l->outputs; ++k)
            judge_neuron(l, a[k], b[k], verdict);
        a += LAYER_ROWS * l->outputs;
        b += LAYER_ROWS * l->outputs;
    }
    return ENVMAT_OK;
}

/* Moves `end` back to the first kink after `start`. */
static int find_kink(const surveyor *v, double start, breakpoint *end, envmat_error *error) {
    while (end->s - start > DBL_EPSILON * (end->s + v->curve->knee)) {
        double middle = (start + end->s) / 2;
        step_verdict verdict;
        TRY(try_step(v, middle, &verdict, error));
        if (verdict.knots > 1)
            *end = (breakpoint){middle, verdict.knots};
        else
            start = middle;
    }
    return ENVMAT_OK;
}

/* The length of the jump in a derivative, at a break within a stored table. */
static double jump_at(const curve *c, int32_t at, int order) {
    const stored_table *table = c->table;
    const int32_t size = c->channels * TABLE_TERMS;
    const double *after = table->terms + (int64_t)at * size;
    const double width = table->breaks[at] - table->breaks[at - 1];
    double squares = 0;
    for (int32_t k = 0; k < size; k += TABLE_TERMS) {
        double jump = table_derivative(after + k, order, 0) -
                      table_derivative(after - size + k, order, width);
        squares += jump * jump;
    }
    return sqrt(squares);
}

/* How often a break of a stored table must be a knot. Its ends join the straight lines with value
 * and slope. Its rows mostly join as if they were one smooth function, from which they differ by a
 * ripple that shows in the jumps of the third derivative. */
static int knots_at_break(const surveyor *v, int32_t at, breakpoint *point, envmat_error *error) {
    const curve *c = v->curve;
    const stored_table *table = c->table;
    point->knots = SPLINE_ORDER - 2;
    if (at == 0 || at == table->rows) return ENVMAT_OK;
    const double width = table->breaks[at] - table->breaks[at - 1], step = width / fabs(c->rate);
    for (int order = 1; order <= 2; ++order) {
        point->knots = SPLINE_ORDER - order;
        if (jump_at(c, at, order) * pow(width, order) > 1e-5 * c->size) return ENVMAT_OK;
    }
    TRY(evm_sample_curve(c, point->s, v->sample, error));
    const sloped weight = c->weigh(c, v->sample, step);
    const double ripple = jump_at(c, at, 3) * pow(width, 3);
    double harm = ripple * (1.3e-3 * weight.value + 4.5e-3 * weight.slope / step);
    point->knots = harm > 0.25 ? SPLINE_ORDER - 3 : 1;
    if (!c->follows_gaps) return ENVMAT_OK;
    harm += jump_at(c, at, 0) * (weight.value + weight.slope / step);
    if (harm > 0.25) point->knots = SPLINE_ORDER;
    return ENVMAT_OK;
}

/* A stored table's next kink after `start`, or else a break a few rows on. */
static int next_break(const surveyor *v, double start, breakpoint *next, envmat_error *error) {
    const curve *c = v->curve;
    const stored_table *table = c->table;
    const int32_t way = c->rate > 0 ? 1 : -1;
    int32_t at = table_row_at(table, (start - c->origin) * c->rate) + (way < 0);
    for (int32_t left = MAX(table->rows / 512, 4); at >= 0 && at <= table->rows; at += way) {
        breakpoint point = {c->origin + table->breaks[at] / c->rate, 1};
        if (point.s <= start) continue;
        if (point.s >= LARGEST_S) break;
        TRY(knots_at_break(v, at, &point, error));
        if (point.knots == 1 && --left) continue;
        *next = point;
        break;
    }
    return ENVMAT_OK;
}

/* The curve's joint, if it lies between `start` and `next`; or `next`. */
static breakpoint heed_joint(const curve *c, double start, breakpoint next) {
    return c->joint > start && c->joint <= next.s
               ? (breakpoint){c->joint, MAX(SPLINE_ORDER - 3, c->joint == next.s ? next.knots : 0)}
               : next;
}

int evm_survey_curve(const curve *c, arena *memory, mesh *m, envmat_error *error) {
    surveyor v = {.curve = c};
    int64_t rows = c->row_doubles;
    TAKE(v.start, memory, rows);
    TRY(evm_take_samples(c, memory, 1, &v.sample, error));
    TRY(evm_start_mesh(c, memory, m, error));

    double start = 0, step = c->knee;
    for (int32_t steps = 0; start < LARGEST_S; ++steps) {
        if (steps > 2 * c->most_splines) return evm_refuse_curve(c, error);
        /* Start a little past a kink, and so past all neurons that share it but for rounding. */
        double least = RESOLUTION * (start + c->knee);
        if (m->points[m->intervals].knots > 1) start += least;
        TRY(evm_sample_curve(c, start, v.sample, error));
        memcpy(v.start, c->rows, rows * sizeof *v.start);

        breakpoint landmark = {LARGEST_S, 1}; /* known beforehand to belong to the mesh */
        if (c->table) TRY(next_break(&v, start + least, &landmark, error));
        landmark = heed_joint(c, start + least, landmark);
        const double last = MIN(landmark.s, LARGEST_S);
        step = MIN(3 * step, 2 * expm1(LONGEST_STEP) * (start + c->knee));
        step_verdict verdict = {0};
        while (!verdict.gentle) {
            step /= 2;
            if (step < least) return evm_refuse_curve(c, error);
            TRY(try_step(&v, MIN(start + step, last), &verdict, error));
        }
        breakpoint end = {MIN(start + step, last), verdict.knots};
        if (end.knots > 1) TRY(find_kink(&v, start, &end, error));
        if (end.s == landmark.s) end.knots = MAX(landmark.knots, end.knots);
        TRY(evm_extend_mesh(c, m, end, error));
        start = end.s;
    }
    m->points[m->intervals] = (breakpoint){LARGEST_S, SPLINE_ORDER};
    return ENVMAT_OK;
}
