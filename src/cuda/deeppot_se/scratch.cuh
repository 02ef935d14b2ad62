/* How large a chunk may be, and where its arrays lie. Members take turns at the same memory. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_SCRATCH_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_SCRATCH_CUH

#include "cuda/dense/layer_kernel.cuh"

/* With staging and long rows, the part of a workspace that does not grow stays under 1 GB. */
constexpr size_t CHUNK_BYTES = (size_t)720 << 20;
/* A wave is a large block of centres for each multiprocessor. */
constexpr int LARGE_POSITIONS = large_block::TILES * PATCH, MOST_WAVES = 3;

static inline const packed_member *packed_of(const potential *p, int index = 0) {
    return (const packed_member *)p->members[index].packed;
}

static inline int64_t positions_for(int32_t ntypes, const work_chunk &c) {
    return (c.nrows + (int64_t)MIN(ntypes, c.nrows) * (c.granule - 1)) / c.granule * c.granule;
}

/* Whether the search must store its rows, because more than one part's tiles would read them. */
static inline bool stores_rows(const potential *p, int running) {
    const packed_member *m = packed_of(p);
    bool stores =
        running > 1 || p->nselectors || m->pair_table.rows || m->parts[0].kind == PART_ANGULAR;
    for (int k = 1; k < m->nparts; ++k)
        stores |= m->parts[k].kind != PART_CONSTANT;
    return stores;
}

/* What all members share. `c` has its sizes. */
static inline void carve_rows(carver *from, const potential *p, work_chunk &c) {
    const int64_t ntypes = packed_of(p)->fitting.ntypes, nrows = c.nrows;
    c.counts = CARVE(from, uint32_t, ntypes);
    c.by_type = CARVE(from, int32_t, ntypes * nrows);
    c.centres = CARVE(from, chunk_centre, nrows);
    if (!stores_rows(p, p->nmembers)) return;
    c.most_edges = p->nnei;
    c.notes = CARVE(from, row_note, nrows);
    c.edges = CARVE(from, edge, nrows * p->nnei);
    c.places = CARVE(from, int2, nrows * (p->nnei + ntypes + 1));
}

static inline void carve_fitting(carver *from, const packed_member *m, work_chunk &c) {
    const int64_t positions = positions_for(m->fitting.ntypes, c), tiles = positions / PATCH;
    c.inputs = CARVE(from, word, tiles * m->fitting.input_patches * OPERAND_WORDS);
    for (int k = 0; k + 1 < m->nlayers; ++k)
        c.slopes[k] = CARVE(from, number, positions * m->layers[k].output_patches * PATCH);
    for (word *&hidden : c.hidden)
        hidden = CARVE(from, word, tiles * m->fitting.hidden_patches * OPERAND_WORDS);
    c.energies = CARVE(from, number, positions * m->fitting.energy_patches);
}

static inline void carve_part(carver *from, const packed_tables &t, work_chunk &c) {
    if (t.kind == PART_CONSTANT) return;
    const int64_t positions = positions_for(t.ntypes, c), channels = t.channel_patches * PATCH;
    c.embedded = CARVE(from, quartet, positions * channels);
    if (t.kind == PART_ANGULAR) return;
    c.embedded_gradient =
        pulls_in_place(&t) ? c.embedded : CARVE(from, quartet, positions * channels);
    c.most_pairs = t.most_chosen + t.nsections;
    c.pairs = CARVE(from, pair_record, (int64_t)c.nrows * c.most_pairs);
    c.visits = CARVE(from, uint32_t, (t.most_windows + 1) * MOST_SHARERS * (positions / PATCH));
    chunk_centre *own = CARVE(from, chunk_centre, c.nrows);
    if (c.edges) c.centres = own;
}

/* A chunk as one member's kernels see it. */
struct member_chunk {
    work_chunk whole, parts[MOST_PARTS];
};

/* Returns the end of the member's memory, which follows that of the rows. */
static inline size_t carve_member(carver from, const packed_member *m, const work_chunk &rows,
                                  member_chunk &to) {
    to.whole = rows;
    carve_fitting(&from, m, to.whole);
    for (int k = 0; k < m->nparts; ++k)
        carve_part(&from, m->parts[k], to.parts[k] = to.whole);
    return from.used;
}

static inline size_t chunk_bytes(const potential *p, int32_t nrows, int32_t granule) {
    carver measure = {};
    work_chunk rows = {0, nrows, granule};
    carve_rows(&measure, p, rows);
    size_t bytes = 0;
    member_chunk unused;
    for (int m = 0; m < p->nmembers; ++m) {
        const size_t own = carve_member(measure, packed_of(p, m), rows, unused);
        bytes = MAX(own, bytes);
    }
    return bytes;
}

/* The largest chunk. It is whole waves if those fit, since a last wave half full costs as much. */
static inline work_chunk largest_chunk(const potential *p) {
    const int ntypes = packed_of(p)->fitting.ntypes;
    work_chunk c = {0, 0, LARGE_POSITIONS};
    while (c.granule > small_block::TILES * PATCH &&
           chunk_bytes(p, ntypes, c.granule) > CHUNK_BYTES / 4)
        c.granule /= 2;
    const int32_t wave = packed_of(p)->processors * LARGE_POSITIONS;
    const int32_t padding = MIN((ntypes - 1) * c.granule, wave / 2);
    int32_t positions = MOST_WAVES * wave;
    while (positions > wave && chunk_bytes(p, positions - padding, c.granule) > CHUNK_BYTES)
        positions -= wave;
    for (c.nrows = positions - padding;
         c.nrows > 1 && chunk_bytes(p, c.nrows, c.granule) > CHUNK_BYTES;)
        c.nrows = c.nrows * 3 / 4;
    if (p->chunk_atoms) c.nrows = (int32_t)MIN(p->chunk_atoms, c.nrows);
    return c;
}

#endif
