#include "tabulate/curve.h"

#include "models/deeppot_se/embedding.h"

int evm_take_samples(const curve *c, arena *memory, int32_t count, curve_sample **samples,
                     envmat_error *error) {
    int64_t channels = c->part->channels;
    double *rows;
    TAKE(rows, memory, 2 * channels * count);
    TAKE(*samples, memory, count);
    for (int32_t k = 0; k < count; ++k, rows += 2 * channels)
        (*samples)[k] = (curve_sample){0, rows, rows + channels};
    return ENVMAT_OK;
}

int evm_sample_curve(const curve *c, double s, curve_sample *sample, envmat_error *error) {
    const model_part *p = c->part;
    sample->s = s;
    if (c->constant) {
        memcpy(sample->values, c->constant, p->channels * sizeof *c->constant);
    } else {
        sloped sw = p->gate_switch ? gate_switch_at(p, distance_for(p, s)) : (sloped){0};
        evm_evaluate_embedding(p, c->embedding, (sloped){(s - c->origin) * c->rate, c->rate}, sw,
                               sample->values, sample->slopes, c->scratch);
    }
    if (isfinite(length_of(sample->values, p->channels) + length_of(sample->slopes, p->channels)))
        return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_MODEL,
                "the embedding of section %d around type %d overflows where s is %g", c->section,
                c->type, s);
}

/* Adds a multiple of G for a slot of that section: an unused one, or one whose em is zero. */
static void add_embedding(const curve *c, int32_t section, bool masked, double factor,
                          double *sum) {
    const model_part *p = c->part;
    const embedding *e = embedding_of(p, c->type, section);
    double *G = c->scratch + c->network_scratch;
    if (!is_present(e)) return;
    evm_evaluate_embedding(p, e, (sloped){masked ? 0 : -c->origin * c->rate, 0}, (sloped){0}, G,
                           G + p->channels, c->scratch);
    add_scaled(sum, factor, G, p->channels);
}

/* In PART_RADIAL a masked slot adds something too. The last section adds that for all slots, and an
 * unused one adds the difference. */
static bool adds_when_masked(const curve *c, int32_t section) {
    return c->part->kind == PART_RADIAL && rule_of(c->part, c->type, section) == PAIR_MASKED;
}

static void sum_constant(const curve *c, double *sum) {
    const model_part *p = c->part;
    if (c->section < p->ntypes || p->one_section) {
        add_embedding(c, c->section, false, 1, sum);
        if (c->section < p->ntypes && adds_when_masked(c, c->section))
            add_embedding(c, c->section, true, -1, sum);
        return;
    }
    if (p->constants) add_scaled(sum, 1, p->constants + c->type * p->channels, p->channels);
    for (int32_t u = 0; u < p->ntypes; ++u)
        if (adds_when_masked(c, u)) add_embedding(c, u, true, p->choice.sel[u], sum);
}

static int open_slots(curve *c, arena *memory, envmat_error *error) {
    const model_part *p = c->part;
    const bool last = c->section == p->ntypes;
    c->origin = p->davg[c->type][0];
    c->rate = 1 / p->dstd[c->type][0];
    c->divisor = divisor_of(p, 0, 0);
    c->rule = last ? PAIR_MASKED : rule_of(p, c->type, c->section);
    if (p->one_section)
        c->slots = last ? p->pooled_slots[c->type] : 0;
    else
        c->slots = last ? 1 : p->choice.sel[c->section];
    if (c->rule == PAIR_NORMAL) {
        const embedding *e = embedding_of(p, c->type, c->section);
        if (is_present(e) && p->choice.sel[c->section]) c->embedding = e;
        return ENVMAT_OK;
    }
    if (!c->slots || (p->kind == PART_MATRIX && length_of(p->davg[c->type], 4) == 0))
        return ENVMAT_OK;
    double *sum;
    TAKE(sum, memory, p->channels);
    sum_constant(c, sum);
    if (length_of(sum, p->channels) != 0) c->constant = sum;
    return ENVMAT_OK;
}

static void open_angles(curve *c) {
    const model_part *p = c->part;
    int32_t v = 0;
    while (angular_section(0, v + 1, false) <= c->section)
        ++v;
    const int32_t u = (c->section - angular_section(0, v, false)) / 2;
    c->rate = (c->section % 2 ? -1 : 1) / s_per_x(p, c->type);
    c->divisor = divisor_of(p, u, v);
    c->close_s *= c->close_s;
    if (is_present(embedding_of(p, u, v)) && c->divisor > 0 &&
        rule_of(p, c->type, u) == PAIR_NORMAL && rule_of(p, c->type, v) == PAIR_NORMAL)
        c->embedding = embedding_of(p, u, v);
}

int evm_open_curve(curve *c, arena *memory, envmat_error *error) {
    enum { STEPS = 4 };
    const model_part *p = c->part;
    TAKE(c->scratch, memory, c->network_scratch + 2 * p->channels);
    c->close_s = switched_inverse(p, closest_distance(p)).value;
    if (p->kind == PART_ANGULAR)
        open_angles(c);
    else
        TRY(open_slots(c, memory, error));
    if (!c->embedding && !c->constant) return ENVMAT_OK;
    c->close_s = MIN(MAX(c->close_s, 1e-6), LARGEST_S);
    c->knee = MIN(MAX(1 / fabs(c->rate), c->close_s / 256), c->close_s);
    /* Near rcut the quintic goes as s plus a term in s^(4/3), which needs ever finer knots. */
    if (p->gate_switch == GATE_QUINTIC) c->knee /= c->single ? 16 : 1024;
    curve_sample *sample;
    TRY(evm_take_samples(c, memory, 1, &sample, error));
    c->size = 1e-30;
    for (int k = 0; k <= STEPS; ++k) {
        TRY(evm_sample_curve(c, c->close_s * k / STEPS, sample, error));
        c->size = MAX(c->size, length_of(sample->values, p->channels));
    }
    return ENVMAT_OK;
}

/* What errors of length 1 in G and in dG/ds would do to an energy or a force. */
static sloped harm_at(const curve *c, double s) {
    const model_part *p = c->part;
    const double *mean = p->davg[c->type], *deviation = p->dstd[c->type];
    double r = MAX(distance_for(p, s), closest_distance(p));
    double s_slope = fabs(switched_inverse(p, r).slope), angular = 0, steepest = 0;
    for (int a = 1; a < 4; ++a) {
        angular = MAX(angular, (s + fabs(mean[a])) / fabs(deviation[a]));
        steepest = MAX(steepest, 1 / fabs(deviation[a]));
    }
    double em = hypot((s - mean[0]) / deviation[0], angular);
    double em_slope = s_slope * hypot(1 / deviation[0], steepest);
    if (p->kind == PART_RADIAL) {
        em = 1;
        em_slope = 0;
    }

    /* Errors at different distances add up at random. But toward rcut, all the section's slots
     * have nearly the same s, and so the same error. */
    double volume = pow(r / p->choice.rcut, 3);
    double slots = c->constant ? c->slots : p->choice.sel[c->section];
    double scattered = sqrt(1 + slots * volume), together = slots * pow(volume, 4);
    double scale = c->sensitivity / c->divisor;
    return (sloped){scale * (scattered * (em_slope + em) + together * em),
                    scale * scattered * em * s_slope};
}

/* The same for PART_ANGULAR. At any s, one neighbour may be the closest that counts, and have a
 * term with each of the others. */
static sloped angular_harm_at(const curve *c, double s) {
    const model_part *p = c->part;
    sloped near = switched_inverse(p, closest_distance(p));
    double s_slope = fabs(near.slope) * MIN(near.value, sqrt(s + 1 / fabs(c->rate)));
    double x = s * fabs(c->rate), scale = c->sensitivity * pow(c->divisor, -0.75);
    return (sloped){scale * (s_slope * fabs(c->rate) + x * pow(c->divisor, 0.25)),
                    scale * x * s_slope};
}

sloped evm_weigh_sample(const curve *c, const curve_sample *sample, double width) {
    const mode_limits *limits = c->limits;
    int32_t channels = c->part->channels;
    double s = sample->s;
    double size = length_of(sample->values, channels) + s * length_of(sample->slopes, channels);
    size = MAX(size, c->size / 16);

    /* The harm is that of an error along dE/dA. The more channels, the less of one lies that way.
     */
    double slack = limits->spline_slack * MIN(channels / 100.0, 1);
    double allowed = slack * limits->promise / c->strictness;
    sloped harm =
        (c->part->kind == PART_ANGULAR ? angular_harm_at : harm_at)(c, MIN(s, c->close_s));
    sloped weight = {harm.value / allowed, harm.slope / allowed};
    if (s > c->close_s) { /* the weights fade to those of a modest relative error */
        double fade = pow(c->close_s / s, 8), modest = 1 / (size * limits->beyond_closest);
        weight.value = MAX(weight.value * fade, modest);
        weight.slope = MAX(weight.slope * fade, modest * s / 8);
    }

    /* Nothing is gained by following G more closely than it is rounded. */
    double finest = MIN(c->strictness, 16) / (size * limits->rounding);
    weight.value = MIN(weight.value, finest);
    /* Where slopes hardly matter they still settle the coefficients between repeated knots. */
    weight.slope = MIN(MAX(weight.slope, weight.value * width / 16), finest * width / 4);
    return weight;
}

int evm_refuse_curve(const curve *c, envmat_error *error) {
    return FAIL(
        error, ENVMAT_ERROR_MODEL,
        "the embedding of section %d around type %d is too sharp for a table of %d B-splines; "
        "the reference back end needs no tables",
        c->section, c->type, c->most_splines);
}
