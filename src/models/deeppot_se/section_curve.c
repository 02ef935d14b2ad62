#include "models/deeppot_se/section_curve.h"

#include "models/deeppot_se/embedding.h"

#include <stdio.h>

static void evaluate(const curve *base, curve_sample *sample) {
    const section_curve *c = (const section_curve *)base;
    const model_part *p = c->part;
    if (c->constant) {
        memcpy(sample->values, c->constant, p->channels * sizeof *c->constant);
        return;
    }
    const sloped x = {(sample->s - c->base.origin) * c->base.rate, c->base.rate};
    const sloped sw = p->gate_switch ? gate_switch_at(p, distance_for(p, sample->s)) : (sloped){0};
    evm_evaluate_embedding(p, c->embedding, x, sw, sample->values, sample->slopes, c->base.rows);
}

/* Adds a multiple of G for a slot of that section: an unused one, or one whose em is zero. */
static void add_embedding(const section_curve *c, int32_t section, bool masked, double factor,
                          double *sum) {
    const model_part *p = c->part;
    const embedding *e = embedding_of(p, c->type, section);
    double *G = c->base.rows + c->base.row_doubles;
    if (!is_present(e)) return;
    evm_evaluate_embedding(p, e, (sloped){masked ? 0 : -c->base.origin * c->base.rate, 0},
                           (sloped){0}, G, G + p->channels, c->base.rows);
    add_scaled(sum, factor, G, p->channels);
}

/* In PART_RADIAL a masked slot adds something too. The last section adds that for all slots, and an
 * unused one adds the difference. */
static bool adds_when_masked(const section_curve *c, int32_t section) {
    return c->part->kind == PART_RADIAL && rule_of(c->part, c->type, section) == PAIR_MASKED;
}

static void sum_constant(const section_curve *c, double *sum) {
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

static int open_slots(section_curve *c, arena *memory, envmat_error *error) {
    const model_part *p = c->part;
    const bool last = c->section == p->ntypes;
    c->base.origin = p->davg[c->type][0];
    c->base.rate = 1 / p->dstd[c->type][0];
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
    if (!c->slots || p->attention ||
        (p->kind == PART_MATRIX && length_of(p->davg[c->type], 4) == 0))
        return ENVMAT_OK;
    double *sum;
    TAKE(sum, memory, p->channels);
    sum_constant(c, sum);
    if (length_of(sum, p->channels) != 0) c->constant = sum;
    return ENVMAT_OK;
}

static void open_angles(section_curve *c) {
    const model_part *p = c->part;
    int32_t v = 0;
    while (angular_section(0, v + 1, false) <= c->section)
        ++v;
    const int32_t u = (c->section - angular_section(0, v, false)) / 2;
    c->base.rate = (c->section % 2 ? -1 : 1) / s_per_x(p, c->type);
    c->divisor = divisor_of(p, u, v);
    c->close_s *= c->close_s;
    if (is_present(embedding_of(p, u, v)) && c->divisor > 0 &&
        rule_of(p, c->type, u) == PAIR_NORMAL && rule_of(p, c->type, v) == PAIR_NORMAL)
        c->embedding = embedding_of(p, u, v);
}

/* What errors of length 1 in G and in dG/ds would do to an energy or a force. */
static sloped harm_at(const section_curve *c, double s) {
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
    if (p->attention) em += 1; /* as a key, a neighbour counts whatever its em */

    /* Errors at different distances add up at random. But toward rcut, all the section's slots
     * have nearly the same s, and so the same error. */
    double volume = pow(r / p->choice.rcut, 3);
    double slots = c->constant ? c->slots : usual_slots(&p->choice, c->section);
    double scattered = sqrt(1 + slots * volume), together = slots * pow(volume, 4);
    double scale = c->sensitivity / c->divisor;
    return (sloped){scale * (scattered * (em_slope + em) + together * em),
                    scale * scattered * em * s_slope};
}

/* The same for PART_ANGULAR. At any s, one neighbour may be the closest that counts, and have a
 * term with each of the others. */
static sloped angular_harm_at(const section_curve *c, double s) {
    const model_part *p = c->part;
    sloped near = switched_inverse(p, closest_distance(p));
    double s_slope = fabs(near.slope) * MIN(near.value, sqrt(s + 1 / fabs(c->base.rate)));
    double x = s * fabs(c->base.rate), scale = c->sensitivity * pow(c->divisor, -0.75);
    return (sloped){scale * (s_slope * fabs(c->base.rate) + x * pow(c->divisor, 0.25)),
                    scale * x * s_slope};
}

static sloped any_harm_at(const section_curve *c, double s) {
    return (c->part->kind == PART_ANGULAR ? angular_harm_at : harm_at)(c, s);
}

static sloped weigh(const curve *base, const curve_sample *sample, double width) {
    const section_curve *c = (const section_curve *)base;
    const mode_limits *limits = c->limits;
    int32_t channels = c->part->channels;
    double s = sample->s;
    double size = length_of(sample->values, channels) + s * length_of(sample->slopes, channels);
    size = MAX(size, c->base.size / 16);

    /* The harm is that of an error along dE/dA. The more channels, the less of one lies that way.
     */
    double slack = limits->spline_slack * MIN(channels / 100.0, 1);
    double allowed = slack * limits->promise / c->strictness;
    sloped harm = s < c->close_s ? any_harm_at(c, s) : c->close_harm;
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

/* Returns the s from which a smooth gate is fully open, or 0. */
static double full_gate(const model_part *p) {
    if (p->gate_switch == GATE_CONSTANT || p->rcut_smth <= 0) return 0;
    return 1 / (p->rcut_smth + (p->gate_switch == GATE_QUINTIC ? p->protection : 0));
}

static int open_curve(section_curve *c, arena *memory, envmat_error *error) {
    enum { STEPS = 4 };
    const model_part *p = c->part;
    TAKE(c->base.rows, memory, c->base.row_doubles + 2 * p->channels);
    c->close_s = switched_inverse(p, closest_distance(p)).value;
    if (p->kind == PART_ANGULAR)
        open_angles(c);
    else
        TRY(open_slots(c, memory, error));
    if (!c->embedding && !c->constant) return ENVMAT_OK;
    c->close_s = MIN(MAX(c->close_s, 1e-6), LARGEST_S);
    c->close_harm = any_harm_at(c, c->close_s);
    c->base.knee = MIN(MAX(1 / fabs(c->base.rate), c->close_s / 256), c->close_s);
    /* Near rcut the quintic goes as s plus a term in s^(4/3), which needs ever finer knots. */
    if (p->gate_switch == GATE_QUINTIC) c->base.knee /= c->base.single ? 16 : 1024;
    curve_sample *sample;
    TRY(evm_take_samples(&c->base, memory, 1, &sample, error));
    c->base.size = 1e-30;
    for (int k = 0; k <= STEPS; ++k) {
        TRY(evm_sample_curve(&c->base, c->close_s * k / STEPS, sample, error));
        c->base.size = MAX(c->base.size, length_of(sample->values, p->channels));
    }
    return ENVMAT_OK;
}

int evm_fit_section(section_curve *c, int64_t network_scratch, arena *memory, arena *scratch,
                    fitted_spline *fit, envmat_error *error) {
    curve *base = &c->base;
    base->evaluate = evaluate;
    base->weigh = weigh;
    snprintf(base->name, sizeof base->name, "the embedding of section %d around type %d",
             c->section, c->type);
    base->channels = c->part->channels;
    base->follows_gaps = c->limits->follows_gaps;
    base->joint = full_gate(c->part);
    base->row_doubles = network_scratch;
    TRY(open_curve(c, scratch, error));
    *fit = (fitted_spline){0};
    if (!c->embedding && !c->constant) return ENVMAT_OK;
    base->net = c->embedding ? c->embedding->net : NULL;
    base->table = c->embedding ? c->embedding->table : NULL;
    return evm_fit_curve(base, memory, scratch, fit, error);
}
