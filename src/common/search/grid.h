/* The bins of a frame, and the walk over those near a centre.
 *
 * Bins only propose candidates: every one gets the exact test, from its coordinates as given. So
 * the walk may offer too much, but must offer each image within reach exactly once.
 *
 * Bins that differ only on the last axis lie side by side in the frame's directory of entries, so a
 * centre reads a few runs of atoms. If a frame has more bins than entries (vacuum), tiles of
 * TILE_BINS bins are hashed into the directory. A run then also holds strangers, and a tag of the
 * low bits of the first two bin indices rejects those that the walk could meet a second time. */
#ifndef ENVMAT_COMMON_SEARCH_GRID_H
#define ENVMAT_COMMON_SEARCH_GRID_H

#include "common/search/lattice.h"

enum { TILE_BINS = 16, TAG_BITS = 6, ENTRIES_PER_ATOM = 4, ENTRIES_PER_FRAME = 2 * TILE_BINS };
#define MAX_BINS 0x1p30

typedef struct grid {
    alignas(16) real cell[3][3];
    int32_t periodic;
    int32_t nbins[3];
    int32_t nentries, ntiles; /* ntiles is 0 unless hashed */
    int32_t max_image[3];
    float inverse_nbins[3];
    float range[3]; /* the reach along each axis, in bins */
    /* A step of (m0, m1) bins moves (m0 x0, m0 y0 + m1 y1) reaches across the runs, and
     * m0 z0 + m1 z1 bins along them, where a reach is `along` bins. */
    float x0, y0, y1, z0, z1, along;
    float half_bin; /* a little over 0.5, for the rounding of all this in float32 */
    double dual[3][3], origin[3], scale[3]; /* position in bins = (fraction - origin) * scale */
} grid;

/* Where an atom lies in the grid. */
typedef struct home {
    alignas(16) int32_t bin[3];
    int32_t entry;
    float offset[3]; /* within the bin */
    union {
        int32_t rank;        /* among the atoms of the entry, while they are being binned */
        int32_t list_length; /* afterwards, on a GPU and with a skin */
    };
    int32_t wrap[3]; /* cells between the atom and its image in the grid */
    int32_t tag;
} home;

/* A frame's directory has nslots + 1 entries: where each entry's atoms start, and the total. */
INLINE int64_t directory_start(int64_t first_atom, int64_t frame) {
    return ENTRIES_PER_ATOM * first_atom + ENTRIES_PER_FRAME * frame;
}

INLINE int32_t directory_capacity(int32_t natoms) {
    int64_t entries = (directory_start(natoms, 1) - 1) / TILE_BINS * TILE_BINS;
    return (int32_t)MIN(entries, (int64_t)MAX_BINS);
}

/* rcut, plus what rounding can hide: in d, which grows with the shifts that the frame can have,
 * and in the fractional coordinates. A margin beyond the smallest height would unbound the walk,
 * and d has no correct digit left by then. */
INLINE double search_reach(const lattice *l, const extent *e, double rcut) {
    rcut *= 1 + 1e-5;
    if (!l->periodic) return rcut;
    double margin = DBL_MAX, size = 0;
    for (int k = 0; k < 3; ++k) {
        if (l->periodic >> k & 1) margin = MIN(l->height[k], margin);
        size += (fmax(fabs(e->low[k]), fabs(e->high[k])) + 1) * l->length[k];
    }
    double in_binning = 16 * DBL_EPSILON * inverse(l->squareness * l->squareness);
    /* A smaller margin allows fewer shifts: none at all for a droplet in a huge cell. */
    for (int pass = 0; pass < 2; ++pass) {
        double shifted = 0;
        for (int k = 0; k < 3; ++k)
            if (l->periodic >> k & 1)
                shifted += floor(e->high[k] - e->low[k] + (rcut + margin) * l->inverse_height[k]) *
                           l->length[k];
        double error = 3 * (double)REAL_EPSILON * shifted + in_binning * (size + shifted);
        margin = MIN(error, margin);
    }
    return rcut + margin;
}

INLINE void shape_grid(grid *g, const lattice *l, double reach) {
    double edge[3], normal[3];
    for (int k = 0; k < 3; ++k)
        edge[k] = l->length[k] * inverse(g->scale[k]);
    cross(l->unit[1], l->unit[2], normal);
    double cosecant = inverse_root(dot(normal, normal)), per_reach = inverse(reach);
    double cos01 = dot(l->unit[0], l->unit[1]), cos02 = dot(l->unit[0], l->unit[2]);
    double cos12 = dot(l->unit[1], l->unit[2]);
    double across = edge[0] * cosecant * per_reach, per_bin = inverse(edge[2]);
    g->x0 = (float)(across * l->squareness);
    g->y0 = (float)(across * (cos01 - cos02 * cos12));
    g->y1 = (float)(edge[1] * inverse(cosecant) * per_reach);
    g->z0 = (float)(edge[0] * cos02 * per_bin);
    g->z1 = (float)(edge[1] * cos12 * per_bin);
    g->along = (float)(reach * per_bin);
    g->half_bin = 0.5F + 1e-5F * (1 + g->range[0] + g->range[1]);
}

/* Bins are at least reach / across_runs wide on the first two axes, and reach / along_runs on the
 * last. The tags need across_runs <= 3 and along_runs <= 7. */
INLINE grid make_grid(const lattice *l, extent e, double rcut, int32_t natoms, double across_runs,
                      double along_runs) {
    grid g;
    memset(&g, 0, sizeof g);
    memcpy(g.cell, l->cell, sizeof g.cell);
    g.periodic = l->periodic;
    if (l->fault || !(e.low[0] <= e.high[0])) return g; /* no atom will look at it */
    memcpy(g.dual, l->dual, sizeof g.dual);

    double reach = search_reach(l, &e, rcut), total = 1;
    for (int k = 0; k < 3; ++k) {
        double density = (k < 2 ? across_runs : along_runs) * inverse(reach), count;
        if (l->periodic >> k & 1) {
            count = floor(l->height[k] * density);
            count = MAX(MIN(count, MAX_BINS), 1);
            g.scale[k] = count;
        } else {
            count = floor((e.high[k] - e.low[k]) * density) + 1;
            /* With atoms absurdly far apart, keep the bins near the origin and clamp the rest. */
            g.origin[k] = count <= MAX_BINS ? e.low[k] : -MAX_BINS / 2 * inverse(density);
            count = MAX(MIN(count, MAX_BINS), 1);
            g.scale[k] = density;
        }
        g.nbins[k] = (int32_t)count;
        g.inverse_nbins[k] = (float)inverse(count);
        g.range[k] = (float)(reach * g.scale[k] * l->inverse_height[k] * (1 + 1e-6) + 1e-5);
        if (l->periodic >> k & 1) g.max_image[k] = (int32_t)(g.range[k] * g.inverse_nbins[k]) + 2;
        total *= count;
    }
    g.nentries = directory_capacity(natoms);
    if (total <= g.nentries)
        g.nentries = (int32_t)total;
    else
        g.ntiles = g.nentries / TILE_BINS;
    shape_grid(&g, l, reach);
    return g;
}

INLINE int32_t bin_entry(const grid *g, int32_t b0, int32_t b1, int32_t b2) {
    if (!g->ntiles) return (b0 * g->nbins[1] + b1) * g->nbins[2] + b2;
    uint32_t hash = (uint32_t)b0 * 0x9E3779B1U + (uint32_t)b1 * 0x85EBCA77U +
                    (uint32_t)b2 / TILE_BINS * 0xC2B2AE3DU;
    hash = (hash ^ hash >> 15) * 0x2C1B3C6DU;
    return (int32_t)((uint64_t)hash * (uint32_t)g->ntiles >> 32) * TILE_BINS + b2 % TILE_BINS;
}

/* In bin order, an atom's tag lies this many bits above its type. */
enum { TAG_SHIFT = 16, TYPE_MASK = (1 << TAG_SHIFT) - 1 };

INLINE int32_t bin_tag(int32_t b0, int32_t b1) {
    return (b0 & 7) << 3 | (b1 & 7);
}

/* Fills all but the rank. */
INLINE home locate(const grid *g, const atom *a) {
    home h;
    double x[3] = {a->x[0], a->x[1], a->x[2]};
    for (int k = 0; k < 3; ++k) {
        double fraction = dot(x, g->dual[k]);
        double wrap = g->periodic >> k & 1 ? floor(fraction) : 0;
        double position = (fraction - wrap - g->origin[k]) * g->scale[k];
        position = MIN(MAX(position, 0), (double)g->nbins[k]);
        h.bin[k] = MIN((int32_t)position, g->nbins[k] - 1);
        h.offset[k] = (float)(position - h.bin[k]);
        h.wrap[k] = (int32_t)wrap;
    }
    h.entry = bin_entry(g, h.bin[0], h.bin[1], h.bin[2]);
    h.tag = bin_tag(h.bin[0], h.bin[1]);
    h.rank = 0;
    return h;
}

/* Steps from a centre's bin, both ends included. */
typedef struct steps {
    int32_t first, last;
} steps;

/* The bins that [low, high] meets on axis k, measured from the start of the centre's bin. NaN
 * leaves the whole reach. */
INLINE steps steps_between(const grid *g, const home *h, int k, float low, float high) {
    float lowest = h->offset[k] - g->range[k], highest = h->offset[k] + g->range[k];
    low = MAX(low, lowest);
    high = MIN(high, highest);
    steps s = {(int32_t)floorf(MIN(low, highest)), (int32_t)floorf(MAX(high, lowest))};
    if (!(g->periodic >> k & 1)) {
        s.first = MAX(s.first, -h->bin[k]);
        s.last = MIN(s.last, g->nbins[k] - 1 - h->bin[k]);
    }
    return s;
}

INLINE steps steps_in_reach(const grid *g, const home *h, int k) {
    return steps_between(g, h, k, -FLT_MAX, FLT_MAX);
}

/* floor(bin / nbins) without a division; bin is at most a few million outside the grid. */
INLINE int32_t image_of_bin(const grid *g, int k, int32_t bin) {
    int32_t beyond = bin < 0 ? -1 - bin : bin - g->nbins[k];
    int32_t cells = 1 + (int32_t)(((float)beyond + 0.5F) * g->inverse_nbins[k]);
    return beyond < 0 ? 0 : bin < 0 ? -cells : cells;
}

/* A line of bins along the last axis. It yields a run for each image, and tile, that it crosses. */
typedef struct line {
    int32_t bin[3], image[3]; /* of the next run */
    int32_t remaining;        /* bins */
} line;

/* Starts after the line's first `skipped` bins. */
INLINE line open_line(const grid *g, const home *h, int32_t step0, int32_t step1, int32_t skipped) {
    float m0 = (float)step0 + 0.5F - h->offset[0], m1 = (float)step1 + 0.5F - h->offset[1];
    float x = (fabsf(m0) - g->half_bin) * g->x0;
    float y = fabsf(m0 * g->y0 + m1 * g->y1) - g->half_bin * (fabsf(g->y0) + g->y1);
    x = MAX(x, 0);
    y = MAX(y, 0);
    float room = 1.0001F - x * x - y * y;
    float middle = h->offset[2] - (m0 * g->z0 + m1 * g->z1);
    float half =
        sqrtf(MAX(room, 0)) * g->along + g->half_bin * (fabsf(g->z0) + fabsf(g->z1)) + 1e-5F;
    steps along = steps_between(g, h, 2, middle - half, middle + half);
    along.first += skipped;

    line l;
    l.remaining = room < 0 ? 0 : along.last - along.first + 1;
    int32_t step[3] = {step0, step1, along.first};
    for (int k = 0; k < 3; ++k) {
        l.image[k] = image_of_bin(g, k, h->bin[k] + step[k]);
        l.bin[k] = h->bin[k] + step[k] - l.image[k] * g->nbins[k];
    }
    return l;
}

/* Atoms in bin order. One with wrap w has the shift image + (the centre's wrap) - w. */
typedef struct run {
    int32_t first, count;
    int32_t image[3], tag;
} run;

/* Needs l->remaining > 0. For any one atom, lines and runs in order give ascending shifts. */
INLINE run next_run(const grid *g, const int32_t *starts, line *l) {
    int32_t length = MIN(l->remaining, g->nbins[2] - l->bin[2]);
    if (g->ntiles) length = MIN(length, TILE_BINS - l->bin[2] % TILE_BINS);
    const int32_t *entry = starts + bin_entry(g, l->bin[0], l->bin[1], l->bin[2]);
    run r = {entry[0],
             entry[length] - entry[0],
             {l->image[0], l->image[1], l->image[2]},
             bin_tag(l->bin[0], l->bin[1])};
    l->remaining -= length;
    l->bin[2] += length;
    if (l->bin[2] == g->nbins[2]) {
        l->bin[2] = 0;
        ++l->image[2];
    }
    return r;
}

/* An image as one number below 2^(32 - TAG_BITS), in lexicographic order. */
INLINE uint32_t encode_image(const grid *g, const int32_t image[3]) {
    int32_t code = 0;
    for (int k = 0; k < 3; ++k)
        code = code * (2 * g->max_image[k] + 1) + image[k] + g->max_image[k];
    return (uint32_t)code;
}

INLINE void decode_shift(const grid *g, uint32_t code, const home *centre, const home *neighbor,
                         int32_t shift[3]) {
    for (int k = 2; k >= 0; --k) {
        uint32_t base = (uint32_t)(2 * g->max_image[k] + 1);
        shift[k] = (int32_t)(code % base) - g->max_image[k] + centre->wrap[k] - neighbor->wrap[k];
        code /= base;
    }
}

#endif
