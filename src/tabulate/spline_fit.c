/* Unlike interpolation, least squares keeps the large errors of close range out of the distances
 * that matter. It is solved by plane rotations, since the normal equations would lose half the
 * digits. */
#include "tabulate/spline_fit.h"

#include "tabulate/bspline.h"

/* Gauss's points, which come close to an interval's ends and to the peaks of a spline's error. */
enum { POINTS = 5 };
static const double places[POINTS] = {0.04691, 0.23077, 0.5, 0.76923, 0.95309};

typedef struct least_squares {
    int32_t channels;
    fitted_spline *fit; /* its band is the triangular factor, and its profile the right side */
    double *row;        /* [channels] */
} least_squares;

static int lay_knots(const curve *c, const mesh *m, arena *memory, fitted_spline *fit,
                     envmat_error *error) {
    fit->count = -SPLINE_ORDER;
    for (int32_t k = 0; k <= m->intervals; ++k)
        fit->count += m->points[k].knots;
    if (fit->count > c->most_splines) return evm_refuse_curve(c, error);
    TAKE(fit->knots, memory, fit->count + SPLINE_ORDER);
    double *knot = fit->knots;
    for (int32_t k = 0; k <= m->intervals; ++k)
        for (int32_t repeat = 0; repeat < m->points[k].knots; ++repeat)
            *knot++ = m->points[k].s;
    return ENVMAT_OK;
}

/* Equations come in falling order of s, so none fills in beyond the band. */
static void add_equation(const least_squares *q, int32_t first, const double *terms,
                         const double *target, double weight) {
    double left[SPLINE_ORDER];
    for (int k = 0; k < SPLINE_ORDER; ++k)
        left[k] = weight * terms[SPLINE_ORDER - 1 - k];
    for (int32_t k = 0; k < q->channels; ++k)
        q->row[k] = weight * target[k];
    for (int k = 0; k < SPLINE_ORDER; ++k) {
        const int32_t b = first + SPLINE_ORDER - 1 - k;
        double *band = q->fit->band + b * SPLINE_ORDER;
        rotation turn = rotation_for(band[0], left[k]);
        rotate(turn, band, left + k, SPLINE_ORDER - k);
        rotate(turn, q->fit->profile + b * q->channels, q->row, q->channels);
    }
}

static void add_sample(const least_squares *q, const curve_sample *sample, sloped weight) {
    spline_window w = splines_at(q->fit->knots, q->fit->count, sample->s, false);
    add_equation(q, w.first, w.values, sample->values, weight.value);
    if (weight.slope > 0) add_equation(q, w.first, w.slopes, sample->slopes, weight.slope);
}

void evm_solve_profile(const fitted_spline *fit, const double *profile, int32_t channels,
                       double *coefficients) {
    for (int32_t b = 0; b < fit->count; ++b) {
        const double *band = fit->band + b * SPLINE_ORDER;
        double *row = coefficients + b * channels;
        memcpy(row, profile + b * channels, channels * sizeof *row);
        for (int k = 1; k < MIN(SPLINE_ORDER, b + 1); ++k)
            add_scaled(row, -band[k], row - k * channels, channels);
        for (int32_t k = 0; k < channels; ++k)
            row[k] /= band[0];
    }
}

static double residual(const least_squares *q, int32_t first, const double *terms,
                       const double *target) {
    memset(q->row, 0, q->channels * sizeof *q->row);
    evm_add_product(q->row, terms, q->fit->coefficients + first * q->channels, SPLINE_ORDER,
                    q->channels, false);
    add_scaled(q->row, -1, target, q->channels);
    return length_of(q->row, q->channels);
}

static double misfit_at(const least_squares *q, const curve_sample *sample, sloped weight) {
    spline_window w = splines_at(q->fit->knots, q->fit->count, sample->s, false);
    return weight.value * residual(q, w.first, w.values, sample->values) +
           weight.slope * residual(q, w.first, w.slopes, sample->slopes);
}

int evm_fit_on_mesh(const curve *c, const mesh *m, sample_set checks, arena *memory,
                    fitted_spline *fit, double *misfit, envmat_error *error) {
    least_squares q = {.channels = c->channels, .fit = fit};
    TRY(lay_knots(c, m, memory, fit, error));
    TAKE(fit->coefficients, memory, fit->count * q.channels);
    TAKE(fit->profile, memory, fit->count * q.channels);
    TAKE(fit->band, memory, fit->count * SPLINE_ORDER);
    TAKE(q.row, memory, q.channels);
    int32_t count = m->intervals * POINTS;
    curve_sample *samples;
    sloped *weights;
    TRY(evm_take_samples(c, memory, count + 1, &samples, error));
    TAKE(weights, memory, count);

    for (int32_t k = count - 1; k >= 0; --k) {
        const breakpoint *ends = &m->points[k / POINTS];
        double width = ends[1].s - ends[0].s;
        TRY(evm_sample_curve(c, ends[0].s + width * places[k % POINTS], &samples[k], error));
        weights[k] = c->weigh(c, &samples[k], width);
        add_sample(&q, &samples[k], weights[k]);
    }
    curve_sample *unused = &samples[count]; /* such slots are at s = 0 */
    TRY(evm_sample_curve(c, 0, unused, error));
    add_sample(&q, unused, (sloped){4 * c->weigh(c, unused, 0).value, 0});
    evm_solve_profile(fit, fit->profile, q.channels, fit->coefficients);

    for (int32_t i = 0, check = 0; i < m->intervals; ++i) {
        const breakpoint *ends = &m->points[i];
        misfit[i] = 0;
        for (int32_t k = i * POINTS; k < (i + 1) * POINTS; ++k)
            misfit[i] = worse(misfit[i], misfit_at(&q, &samples[k], weights[k]));
        for (; check < checks.count && checks.samples[check].s < ends[1].s; ++check) {
            const curve_sample *sample = &checks.samples[check];
            sloped weight = c->weigh(c, sample, ends[1].s - ends[0].s);
            misfit[i] = worse(misfit[i], misfit_at(&q, sample, weight));
        }
    }
    return ENVMAT_OK;
}
