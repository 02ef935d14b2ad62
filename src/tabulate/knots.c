/* Choosing knots: fit, then move them so that every interval has the same error, and again. */
#include "tabulate/spline_fit.h"

enum {
    FREE_ROUNDS = 5, /* after these, any mesh that is good enough will do */
    MOST_ROUNDS = 24
};

typedef struct refinement {
    const curve *curve;
    sample_set checks;
    mesh now, next;
    double *misfit, *need; /* of each interval: its error, and how many it should become */
    arena round;           /* the latest fit */
} refinement;

static double stretch(const curve *c, double s) {
    return log1p(s / c->knee);
}

/* The middles of the survey's intervals, so that a coarser mesh cannot lose what the survey saw. */
static int take_checks(refinement *r, arena *memory, envmat_error *error) {
    TRY(evm_take_samples(r->curve, memory, r->now.intervals, &r->checks.samples, error));
    for (const breakpoint *ends = r->now.points; ends < r->now.points + r->now.intervals; ++ends)
        TRY(evm_sample_curve(r->curve, (ends[0].s + ends[1].s) / 2,
                             &r->checks.samples[r->checks.count++], error));
    return ENVMAT_OK;
}

/* A slope's error goes as the interval's length to the degree. An error also spreads to the
 * neighbours, unless a kink lies between, so they share the need. */
static void estimate_needs(const refinement *r, double aim, double least) {
    const breakpoint *points = r->now.points;
    for (int32_t i = 0; i < r->now.intervals; ++i) {
        double need = pow(r->misfit[i] / aim, 1.0 / (SPLINE_ORDER - 1));
        r->misfit[i] = MIN(MAX(need, least), 4);
    }
    for (int32_t i = 0; i < r->now.intervals; ++i) {
        double own = r->misfit[i];
        double before = points[i].knots == 1 ? r->misfit[i - 1] : own;
        double after = points[i + 1].knots == 1 ? r->misfit[i + 1] : own;
        double length = stretch(r->curve, points[i + 1].s) - stretch(r->curve, points[i].s);
        r->need[i] = MAX((before + 2 * own + after) / 4, length / LONGEST_STEP);
    }
}

/* Divides the intervals from `first` to before `end`, between two kinks, by their needs. */
static int divide_piece(refinement *r, int32_t first, int32_t end, envmat_error *error) {
    const curve *c = r->curve;
    const breakpoint *points = r->now.points;
    double total = 0, passed = 0;
    for (int32_t i = first; i < end; ++i)
        total += r->need[i];
    int32_t parts = (int32_t)ceil(total);
    for (int32_t part = 1, i = first; part < parts; ++part) {
        double mark = total * part / parts;
        while (i < end - 1 && passed + r->need[i] < mark)
            passed += r->need[i++];
        double from = stretch(c, points[i].s), to = stretch(c, points[i + 1].s);
        double s = c->knee * expm1(from + (to - from) * (mark - passed) / r->need[i]);
        TRY(evm_extend_mesh(c, &r->next, (breakpoint){s, 1}, error));
    }
    return evm_extend_mesh(c, &r->next, points[end], error);
}

static int propose_mesh(refinement *r, int round, envmat_error *error) {
    int late = MAX(round - FREE_ROUNDS + 2, 0);
    estimate_needs(r, 0.3 * pow(0.75, late), round < FREE_ROUNDS ? 0.5 : 0.9);
    r->next.intervals = 0;
    for (int32_t first = 0, end = 1; end <= r->now.intervals; ++end) {
        if (r->now.points[end].knots == 1) continue;
        TRY(divide_piece(r, first, end, error));
        first = end;
    }
    return ENVMAT_OK;
}

static int refine(refinement *r, fitted_spline *fit, envmat_error *error) {
    for (int round = 0; round < MOST_ROUNDS; ++round) {
        evm_arena_free(r->round);
        r->round = NULL;
        TRY(evm_fit_on_mesh(r->curve, &r->now, r->checks, &r->round, fit, r->misfit, error));
        double worst = 0;
        for (int32_t i = 0; i < r->now.intervals; ++i)
            worst = worse(worst, r->misfit[i]);
        if (!isfinite(worst)) break;
        if (worst <= 1 && round >= FREE_ROUNDS) return ENVMAT_OK;
        TRY(propose_mesh(r, round, error));
        if (worst <= 1 && r->next.intervals >= 0.9 * r->now.intervals) return ENVMAT_OK;
        mesh spare = r->now;
        r->now = r->next;
        r->next = spare;
    }
    return evm_refuse_curve(r->curve, error);
}

static int keep_fit(const fitted_spline *from, int32_t channels, arena *memory, fitted_spline *to,
                    envmat_error *error) {
    to->count = from->count;
    TRY(evm_arena_copy(memory, from->knots, from->count + SPLINE_ORDER, &to->knots, error));
    TRY(evm_arena_copy(memory, from->profile, from->count * channels, &to->profile, error));
    TRY(evm_arena_copy(memory, from->band, from->count * SPLINE_ORDER, &to->band, error));
    return evm_arena_copy(memory, from->coefficients, from->count * channels, &to->coefficients,
                          error);
}

static int fit_constant(const curve *c, arena *memory, fitted_spline *fit, envmat_error *error) {
    int32_t channels = c->channels;
    curve_sample *sample;
    TRY(evm_take_samples(c, memory, 1, &sample, error));
    TRY(evm_sample_curve(c, 0, sample, error));
    fit->count = SPLINE_ORDER;
    TAKE(fit->knots, memory, 2 * SPLINE_ORDER);
    TAKE(fit->coefficients, memory, SPLINE_ORDER * channels);
    TAKE(fit->profile, memory, SPLINE_ORDER * channels);
    TAKE(fit->band, memory, SPLINE_ORDER * SPLINE_ORDER);
    for (int b = 0; b < SPLINE_ORDER; ++b) { /* each coefficient is the one before */
        fit->knots[SPLINE_ORDER + b] = LARGEST_S;
        add_scaled(fit->coefficients + b * channels, 1, sample->values, channels);
        fit->band[b * SPLINE_ORDER] = b ? 1 : 4 * c->weigh(c, sample, 0).value;
        fit->band[b * SPLINE_ORDER + 1] = -1;
    }
    add_scaled(fit->profile, fit->band[0], sample->values, channels);
    return ENVMAT_OK;
}

int evm_fit_curve(const curve *c, arena *memory, arena *scratch, fitted_spline *fit,
                  envmat_error *error) {
    if (!c->net && !c->table) return fit_constant(c, memory, fit, error);
    refinement r = {.curve = c};
    TRY(evm_survey_curve(c, scratch, &r.now, error));
    TRY(take_checks(&r, scratch, error));
    TRY(evm_start_mesh(c, scratch, &r.next, error));
    TAKE(r.misfit, scratch, c->most_splines);
    TAKE(r.need, scratch, c->most_splines);
    fitted_spline latest;
    int status = refine(&r, &latest, error);
    if (status == ENVMAT_OK) status = keep_fit(&latest, c->channels, memory, fit, error);
    evm_arena_free(r.round);
    return status;
}
