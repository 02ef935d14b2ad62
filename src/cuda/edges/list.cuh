/* A chunk of centres, and their edges: each centre's neighbours, side by side in a row of the list.
 *
 * The search leaves a centre at its number in the chunk, and lists the centres of each type. A row
 * that is longer than the search has room for keeps its nearest here, and gather.cuh finds them
 * all. */
#ifndef ENVMAT_CUDA_EDGES_LIST_CUH
#define ENVMAT_CUDA_EDGES_LIST_CUH

#include "common/search/displacement.h"
#include "cuda/groups.cuh"
#include "models/potential.h"

struct alignas(16) edge {
    static constexpr int TYPE_BITS = 8;
    double d[3];
    int32_t atom;    /* in the batch */
    uint32_t labels; /* its type, and above that a bit for each selector that keeps it */

    __device__ double r2() const { return SQUARED_LENGTH(d); }
    __device__ int32_t type() const { return (int32_t)(labels % (1U << TYPE_BITS)); }
    __device__ bool is_kept_by(int32_t selector) const {
        return is_kept(selector, labels >> TYPE_BITS);
    }
};

static_assert(MOST_MODEL_TYPES <= 1 << edge::TYPE_BITS && MOST_SELECTORS + edge::TYPE_BITS <= 32);

struct chunk_centre {
    int32_t row, frame, atom; /* in the batch */
    int32_t count; /* of pairs or neighbours; VIRTUAL_ATOM or FAULTY_ATOM if it has no row */
};

KERNEL_INLINE int32_t index_in_frame(const job &job, const chunk_centre &c) {
    return c.atom - (int32_t)frame_at(&job.layout, c.frame).first_atom;
}

struct alignas(4) row_note {
    uint8_t type;
    bool cut : 1, overflows : 1; /* as the search found */
    bool crowded, sound;         /* for the member that is running */
};

struct edge_chunk : type_groups {
    int32_t first_row, most_edges; /* the second is of one centre */
    bool has_room_for_edges;
    struct tally *tally;
    int32_t *by_type;      /* [type][nrows]: numbers in the chunk */
    chunk_centre *centres; /* [nrows] */
    edge *edges;           /* null if the engine takes the search's rows itself */
    row_note *notes;
};

/* Rows start at whole cache lines. */
INLINE int32_t row_pitch(const edge_chunk &c) {
    return (c.most_edges + 3) & -4;
}

static inline void carve_edge_chunk(carver *from, int64_t ntypes, edge_chunk &c) {
    c.counts = CARVE(from, uint32_t, ntypes);
    c.by_type = CARVE(from, int32_t, ntypes * c.nrows);
    c.centres = CARVE(from, chunk_centre, c.nrows);
    if (!c.has_room_for_edges) return;
    c.notes = CARVE(from, row_note, c.nrows);
    c.edges = CARVE(from, edge, (int64_t)c.nrows * row_pitch(c));
}

/* The number in the chunk of the span's centre `k`. */
KERNEL_INLINE int32_t number_at(const edge_chunk &chunk, const type_span &span, int k) {
    return chunk.by_type[(int64_t)span.type * chunk.nrows + span.first_rank + k];
}

KERNEL_INLINE edge *edges_of(const edge_chunk &chunk, int32_t index) {
    return chunk.edges + (int64_t)index * row_pitch(chunk);
}

/* A centre that an engine's usual kernels cannot take, because it is too crowded or overflows. */
struct crowded_centre {
    const edge *edges;
    int32_t number, count; /* in the chunk; and of those edges */
    int32_t type, overflows;
};

KERNEL_INLINE void set_aside(const edge_chunk &chunk, crowded_centre *list,
                             const crowded_centre &c) {
    list[atomicAdd(&chunk.tally->crowded, 1)] = c;
}

#endif
