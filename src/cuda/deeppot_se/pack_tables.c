/* Lays one part's tables out for the kernels. */
#include "cuda/deeppot_se/pack.h"
#include "cuda/dense/pack_patches.h"

static packed_section describe_section(const model_part *part, const spline *s, int32_t number,
                                       int32_t guide, int32_t first) {
    int32_t home = home_section(part->one_section, part->ntypes, number);
    return (packed_section){first,
                            s->count,
                            s->slots,
                            guide,
                            (int16_t)(s->rule == PAIR_IGNORED ? -1 : home),
                            s->count && s->rule == PAIR_NORMAL};
}

/* Numbers the B-splines, and returns how many windows there are. Each type starts a new one. */
static int32_t number_splines(const packer *p, const tabulated_part *from, packed_tables *t) {
    int32_t windows = 0;
    for (int type = 0; type < t->ntypes; ++type) {
        const spline *splines = from->types[type].splines;
        int32_t next = windows * t->window_step;
        for (int32_t u = 0; u < t->nsections; ++u) {
            if (p->image)
                ((packed_section *)in_image(p, t->sections))[type * t->nsections + u] =
                    describe_section(from->trained, &splines[u], u,
                                     (type * t->nsections + u) * (GUIDE_STEPS + 1), next);
            if (splines[u].count) next += splines[u].count + SPLINE_ORDER;
            if (from->trained->kind == PART_ANGULAR && u % 2)
                t->most_splines = MAX(splines[u - 1].count + splines[u].count, t->most_splines);
        }
        int32_t own = (int32_t)divide_up(next, t->window_step) - windows;
        t->most_windows = MAX(own, t->most_windows);
        windows += own;
    }
    return windows;
}

/* `rows` has the coefficients of PATCH consecutive B-splines, and null for a gap. */
static void pack_coefficients(const packer *p, const packed_tables *t, const double *const *rows,
                              int64_t window, int step) {
    int64_t steps = t->window / PATCH;
    double largest = 0;
    for (int k = 0; k < PATCH; ++k)
        largest = fmax(largest_of(rows[k], rows[k] ? t->channels : 0), largest);
    float scale = ((float *)in_image(p, t->scales))[window * steps + step] =
        evm_weight_scale(p->mixed, largest);
    for (int across = 0; across < t->channel_patches; ++across) {
        plain_patch patch;
        for (int k = 0; k < PATCH * PATCH; ++k) {
            const double *row = rows[spread_index(k / PATCH)];
            int channel = across * PATCH + spread_index(k % PATCH);
            patch.at[k / PATCH][k % PATCH] = row && channel < t->channels ? row[channel] : 0;
        }
        int64_t forward = (window * steps + step) * t->channel_patches + across;
        int64_t backward = (window * t->channel_patches + across) * steps + step;
        evm_write_patch(p->mixed, &patch, scale,
                        in_image(p, t->forward + forward * patch_bytes(p->mixed)),
                        in_image(p, t->backward + backward * patch_bytes(p->mixed)));
    }
}

static void pack_windows(const packer *p, const packed_tables *t, const packed_section *sections,
                         const spline *splines) {
    const packed_section *last = &sections[t->nsections - 1];
    for (int32_t window = sections[0].first / t->window_step;
         window * t->window_step < last->first + last->count; ++window) {
        const double *rows[WIDEST_WINDOW] = {0};
        int32_t first = window * t->window_step;
        for (int u = 0; u < t->nsections; ++u)
            for (int32_t b = MAX(sections[u].first, first);
                 b < MIN(sections[u].first + sections[u].count, first + t->window); ++b)
                rows[b - first] =
                    splines[u].coefficients + (int64_t)(b - sections[u].first) * t->channels;
        for (int step = 0; step < t->window / PATCH; ++step)
            pack_coefficients(p, t, rows + step * PATCH, window, step);
    }
}

static void pack_plainly(const packer *p, const packed_tables *t, int64_t first, const spline *s) {
    put_numbers(p, t->forward, first * t->channels, s->coefficients,
                (int64_t)s->count * t->channels);
    for (int64_t b = 0; b < s->count; ++b)
        for (int64_t c = 0; c < t->channels; ++c)
            put_numbers(p, t->backward, c * t->nsplines + first + b,
                        &s->coefficients[b * t->channels + c], 1);
}

/* It counts knots as kernels compare them, which is in float32 in mixed mode. */
static void pack_guide(const packer *p, const spline *s, uint16_t *guide) {
    const int32_t last = s->count - SPLINE_ORDER;
    const double *inner = s->knots + SPLINE_ORDER;
    for (int32_t step = 1, passed = 0; step < GUIDE_STEPS; ++step) {
        const int32_t bits = (GUIDE_START + step) << GUIDE_SHIFT;
        float start;
        memcpy(&start, &bits, sizeof start);
        while (passed < last && (p->mixed ? (float)inner[passed] : inner[passed]) <= start)
            ++passed;
        guide[step] = (uint16_t)passed;
    }
    guide[GUIDE_STEPS] = (uint16_t)last;
}

static void pack_type(const packer *p, const tabulated_part *part, const packed_tables *t,
                      int type) {
    const type_tables *from = &part->types[type];
    const bool angular = part->trained->kind == PART_ANGULAR;
    packed_type *to = (packed_type *)in_image(p, t->types) + type;
    for (int a = angular; a < 4; ++a) {
        to->scale[a] = angular ? 1 / part->trained->dstd[type][a] : from->scale[a];
        to->offset[a] = from->offset[a];
    }
    to->limit = from->limit;
    to->s_per_x = s_per_x(part->trained, type);
    size_t basis = (size_t)t->channels * t->model_channels;
    memcpy(in_image(p, t->basis + type * basis), from->basis, basis * sizeof(double));

    const packed_section *sections =
        (packed_section *)in_image(p, t->sections) + type * t->nsections;
    for (int u = 0; u < t->nsections; ++u) {
        if (!sections[u].count) continue;
        put_numbers(p, t->knots, sections[u].first, from->splines[u].knots,
                    sections[u].count + SPLINE_ORDER);
        pack_guide(p, &from->splines[u], in_image(p, t->guides + sections[u].guide));
        if (angular) pack_plainly(p, t, sections[u].first, &from->splines[u]);
    }
    if (!angular) pack_windows(p, t, sections, from->splines);
}

size_t evm_pack_tables(packer *p, const tabulated_part *from, packed_tables *t) {
    if (from->trained->kind == PART_CONSTANT) {
        t->constants = COPY(p, from->trained->constants, t->ntypes * t->channels);
        return 0;
    }
    const size_t before = p->device.used;
    t->types = CARVE(&p->device, packed_type, t->ntypes);
    t->sections = CARVE(&p->device, packed_section, t->ntypes * t->nsections);
    const int32_t windows = number_splines(p, from, t);
    t->nsplines = (windows + 1) * t->window_step;
    t->guides = CARVE(&p->device, uint16_t, (int64_t)t->ntypes * t->nsections * (GUIDE_STEPS + 1));
    t->knots = take_numbers(p, t->nsplines);
    const int64_t steps = (int64_t)windows * (t->window / PATCH);
    const int64_t numbers = from->trained->kind == PART_ANGULAR
                                ? (int64_t)t->nsplines * t->channels
                                : steps * t->channel_patches * PATCH * PATCH;
    t->forward = take_numbers(p, numbers);
    t->backward = take_numbers(p, numbers);
    t->scales = CARVE(&p->device, float, steps);
    const size_t bytes = p->device.used - before;
    t->basis = CARVE(&p->device, double, (int64_t)t->ntypes * t->channels * t->model_channels);
    for (int type = 0; type < t->ntypes && p->image; ++type)
        pack_type(p, from, t, type);
    return bytes;
}
