/* The row that a search would give, from the list that skin.cuh keeps. */
#ifndef ENVMAT_CUDA_SEARCH_FOLLOW_LIST_CUH
#define ENVMAT_CUDA_SEARCH_FOLLOW_LIST_CUH

#include "cuda/search/sources.cuh"

constexpr int LIST_WIDTH = 3; /* entries that a lane loads before it looks at the first */

template <typename Row>
KERNEL_INLINE int32_t follow_list(const Row &r, const job &job, const search_scratch &s, real rcut2,
                                  const centre_inputs &b, int32_t count) {
    const atom own = b.own, *binned = s.binned + b.place.first_atom;
    const int4 *binned_wraps = s.binned_wraps + b.place.first_atom;
    const uint32_t *entries = s.lists + (int64_t)b.place.row * s.list_room;
    const int32_t wrap[3] = {b.home.wrap[0], b.home.wrap[1], b.home.wrap[2]};
    uint32_t ahead[LIST_WIDTH];
    auto read_ahead = [&](int32_t first) {
        for (int n = 0; n < LIST_WIDTH && first < count; ++n)
            ahead[n] = __ldcs(entries + min(first + n * WARP + r.lane, count - 1));
    };
    read_ahead(0);
    int32_t length = 0;
    ROLLED
    for (int32_t first = 0; first < count;) {
        uint32_t entry[LIST_WIDTH];
        atom others[LIST_WIDTH];
        int4 wraps[LIST_WIDTH];
        for (int n = 0; n < LIST_WIDTH; ++n) {
            entry[n] = ahead[n];
            others[n] = load_whole(binned + (entry[n] >> IMAGE_BITS));
            wraps[n] = __ldg(binned_wraps + (entry[n] >> IMAGE_BITS));
        }
        read_ahead(first + LIST_WIDTH * WARP);
        bool room = true;
        for (int n = 0; n < LIST_WIDTH && (!n || first < count); ++n) {
            const int32_t cells[3] = {image_of_entry(entry[n], 0) + wrap[0] - wraps[n].x,
                                      image_of_entry(entry[n], 1) + wrap[1] - wraps[n].y,
                                      image_of_entry(entry[n], 2) + wrap[2] - wraps[n].z};
            neighbor next = {
                {0, others[n].id, entry[n] % (1 << IMAGE_BITS), wraps[n].w & TYPE_MASK}};
            displace(others[n], own, cells, b.grid.cell, next.d);
            keep_within(r, length, room, rcut2, next, first + r.lane < count);
            if (room) first += WARP;
        }
        if (room) continue;
        length = drop_hopeless(r, length, job.descriptor);
        read_ahead(first);
    }
    return length;
}

#endif
