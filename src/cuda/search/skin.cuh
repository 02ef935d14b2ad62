/* Lists with a skin, which spare most calls of a simulation the binning and the walk over bins.
 *
 * Bins are made for rcut plus the skin, and a row's first search keeps all that it meets within
 * that. Later calls check every atom against the place where it was binned, and move it within its
 * bin. Bins and lists hold while no pair can have crossed the skin; otherwise the same kernel bins
 * anew. Each candidate gets the usual test, so the skin changes no neighbour and no d. */
#ifndef ENVMAT_CUDA_SEARCH_SKIN_CUH
#define ENVMAT_CUDA_SEARCH_SKIN_CUH

#include "cuda/search/scratch.cuh"

/* An entry of a list is a place in bin order, above two bits for each axis of the image. */
constexpr int IMAGE_BITS = 6;
constexpr int64_t MOST_LISTED_ATOMS = (int64_t)1 << (32 - IMAGE_BITS);
constexpr int64_t MOST_ENTRIES = (int64_t)1 << 29; /* of all lists; a larger call does without */

/* In place of the length of a list. A row that has none still has the bins. */
constexpr int32_t LIST_TO_MAKE = -1, NO_LIST = -2;

static inline void carve_lists(carver *from, const scratch_sizes *sizes, double skin,
                               search_scratch &s) {
    const double rcut = sizes->descriptor->rcut;
    s.skin = MIN(skin, rcut);
    s.list_room =
        (int32_t)round_up((size_t)(sizes->descriptor->nnei * pow(1 + s.skin / rcut, 3)), WARP);
    s.anchors = CARVE(from, anchor, skin > 0 ? sizes->natoms : 0);
    s.lists = CARVE(from, uint32_t, skin > 0 ? MIN(sizes->natoms * s.list_room, MOST_ENTRIES) : 0);
}

static inline bool lists_fit(const layout &frames, const search_scratch &s) {
    return !frames.starts && frames.frame_atoms <= MOST_LISTED_ATOMS &&
           frames.nrows * s.list_room <= MOST_ENTRIES;
}

KERNEL_INLINE anchor anchor_of(const grid *g, const atom &a, const home &h, int32_t place) {
    const double x[3] = {a.x[0], a.x[1], a.x[2]};
    anchor made = {{}, place, h.tag};
    for (int k = 0; k < 3; ++k)
        made.x[k] = dot(x, g->dual[k]) - h.wrap[k];
    return made;
}

/* How far each atom may be from its anchor. Since the bins were made, the cell has shrunk no
 * distance by more than the norm of its strain. */
KERNEL_INLINE double leeway(const lattice &l, const grid &g, double rcut, double skin) {
    double strain = 0;
    for (int a = 0; a < 3; ++a)
        for (int b = 0; b < 3; ++b) {
            double term = a == b ? -1 : 0;
            for (int k = 0; k < 3; ++k)
                term += g.dual[k][a] * l.length[k] * l.unit[k][b];
            strain += term * term;
        }
    return l.periodic == g.periodic ? 0.499 * skin - 0.5 * sqrt(strain) * (rcut + skin) : -1;
}

/* Gives the bins the atom as it is now, if it is within `leeway`. It may have been moved by whole
 * cells. `first` is its frame's first atom. */
KERNEL_INLINE bool follow_atom(const search_scratch &s, const lattice &l, double leeway,
                               int64_t first, int32_t i, atom a) {
    const anchor own = s.anchors[first + i];
    if (a.id < 0 || own.place < 0) return a.id < 0 && own.place < 0;
    const double x[3] = {a.x[0], a.x[1], a.x[2]};
    double moved[3] = {}, size = 0;
    int32_t wrap[3];
    for (int k = 0; k < 3; ++k) {
        const double way = dot(x, l.dual[k]) - own.x[k];
        wrap[k] = l.periodic >> k & 1 ? (int32_t)rint(way) : 0;
        for (int c = 0; c < 3; ++c)
            moved[c] += (way - wrap[k]) * l.length[k] * l.unit[k][c];
        size += fabs(x[k]) + l.length[k];
    }
    leeway -= 64 * DBL_EPSILON * size * inverse(l.squareness * l.squareness); /* for rounding */
    if (!(leeway >= 0 && dot(moved, moved) <= leeway * leeway)) return false;
    *(int4 *)s.homes[first + i].wrap = make_int4(wrap[0], wrap[1], wrap[2], own.tag);
    s.binned_wraps[first + own.place] =
        make_int4(wrap[0], wrap[1], wrap[2], own.tag << TAG_SHIFT | a.id);
    a.id = i;
    s.binned[first + own.place] = a;
    return true;
}

/* A row's list while a warp writes it. */
struct list_writer {
    uint32_t *entries; /* null if there is none to write, or it does not fit */
    int32_t length;

    /* `image` is the run's, and `place` is within the frame. */
    __device__ __forceinline__ void append(const search_scratch &s, int lane, bool wanted,
                                           int32_t place, const int32_t image[3]) {
        uint32_t entry = place;
        bool beyond = false;
        for (int k = 0; k < 3; ++k) {
            entry = entry << 2 | (image[k] + 1);
            beyond |= abs(image[k]) > 1;
        }
        const unsigned lanes = __ballot_sync(ALL_LANES, wanted);
        if (__any_sync(ALL_LANES, wanted && beyond) || length + __popc(lanes) > s.list_room)
            entries = nullptr;
        if (entries && wanted) entries[length + count_below(lanes, lane)] = entry;
        length += __popc(lanes);
    }
};

KERNEL_INLINE int32_t image_of_entry(uint32_t entry, int axis) {
    return (int32_t)(entry >> 2 * (2 - axis) & 3) - 1;
}

#endif
