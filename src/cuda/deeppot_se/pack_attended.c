/* Lays out a part that has attention layers. Its kernels take each neighbour's G from plain
 * splines. */
#include "cuda/deeppot_se/pack.h"

size_t evm_pack_attended(packer *p, const tabulated_part *from, packed_tables *t,
                         attended_tables *to) {
    const int64_t ntypes = t->ntypes, basis = (int64_t)t->channels * t->channels;
    t->basis = CARVE(&p->device, double, ntypes *basis);
    to->attention = evm_pack_attention(p, from->trained->folded);
    to->pitch = MAX(to->attention.patches, t->channel_patches) * PATCH;
    to->limits = CARVE(&p->device, crowding_limit, ntypes);
    for (int64_t type = 0; type < ntypes && p->image; ++type) {
        memcpy(in_image(p, t->basis + type * basis), from->types[type].basis,
               basis * sizeof(double));
        *(crowding_limit *)in_image(p, to->limits + type) = from->types[type].limit;
    }
    const size_t before = p->device.used;
    int32_t rows = 0;
    to->sections = CARVE(&p->device, attended_section, ntypes * ntypes);
    for (int64_t k = 0; k < ntypes * ntypes; ++k) {
        const spline *s = &from->types[k / ntypes].splines[k % ntypes];
        const attended_section made = {COPY(p, s->knots, s->count + SPLINE_ORDER), s->count, rows};
        if (p->image) *(attended_section *)in_image(p, to->sections + k) = made;
        rows += s->count;
    }
    to->coefficients = take_numbers(p, (int64_t)rows * to->pitch);
    for (int64_t k = 0, row = 0; k < ntypes * ntypes && p->image; ++k) {
        const spline *s = &from->types[k / ntypes].splines[k % ntypes];
        for (int64_t b = 0; b < s->count; ++b)
            put_numbers(p, to->coefficients, row++ * to->pitch, s->coefficients + b * t->channels,
                        t->channels);
    }
    return p->device.used - before;
}
