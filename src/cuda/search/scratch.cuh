/* The search's part of int_temp. */
#ifndef ENVMAT_CUDA_SEARCH_SCRATCH_CUH
#define ENVMAT_CUDA_SEARCH_SCRATCH_CUH

#include "common/search/selection.h"
#include "cuda/call.cuh"

/* Where an atom was binned. It is in fractions of the cell, so it moves with the cell. */
struct alignas(16) anchor {
    double x[3];
    int32_t place; /* in bin order, or -1 */
    int32_t tag;
};

struct search_scratch : report_scratch {
    int parts;     /* blocks of bin_atoms that share a frame */
    bool repeated; /* the call has searched these rows before, and counted them */
    grid *grids;
    extent *extents;
    int32_t *part_totals, *starts;
    atom *atoms;
    home *homes;
    atom *binned;
    int4 *binned_wraps; /* and in w the tag and type */
    uint8_t *listing;

    /* For skin.cuh. */
    double skin;      /* 0 if the call uses none */
    bool left_behind; /* by the call before, for as many frames and atoms */
    int32_t list_room;
    anchor *anchors;
    uint32_t *lists; /* [row][list_room] */
};

static inline search_scratch carve_search(carver *from, const scratch_sizes *sizes) {
    int64_t natoms = sizes->natoms, items = sizes->nframes + SPARE_PARTS;
    search_scratch s = {carve_report(from, sizes)};
    s.grids = CARVE(from, grid, sizes->nframes);
    s.extents = CARVE(from, extent, items);
    s.part_totals = CARVE(from, int32_t, items);
    s.starts = CARVE(from, int32_t, directory_start(natoms, sizes->nframes));
    s.atoms = CARVE(from, atom, natoms);
    s.homes = CARVE(from, home, natoms);
    s.binned = CARVE(from, atom, natoms);
    s.binned_wraps = CARVE(from, int4, natoms);
    s.listing = CARVE(from, uint8_t, natoms);
    return s;
}

#endif
