/* Where the frames of a batch lie, and how workers share a large one. */
#ifndef ENVMAT_COMMON_LAYOUT_H
#define ENVMAT_COMMON_LAYOUT_H

#include "base/portable.h"

typedef struct frame_start {
    int64_t atom, row;
} frame_start;

typedef struct layout {
    int64_t nframes, natoms, nrows;  /* of the batch; natoms includes ghosts */
    int32_t frame_atoms, frame_rows; /* of the largest frame */
    const frame_start *starts;       /* [nframes + 1], or null if all frames are alike */
} layout;

typedef struct frame_span {
    int64_t index, first_atom, first_row;
    int32_t natoms, nrows;
} frame_span;

INLINE frame_span frame_at(const layout *layout, int64_t index) {
    frame_span frame = {index, index * layout->frame_atoms, index * layout->frame_rows,
                        layout->frame_atoms, layout->frame_rows};
    if (layout->starts) {
        frame_start start = layout->starts[index], end = layout->starts[index + 1];
        frame.first_atom = start.atom;
        frame.first_row = start.row;
        frame.natoms = (int32_t)(end.atom - start.atom);
        frame.nrows = (int32_t)(end.row - start.row);
    }
    return frame;
}

INLINE frame_span frame_of_row(const layout *layout, int64_t row) {
    if (!layout->starts) return frame_at(layout, row / layout->frame_rows);
    int64_t low = 0, high = layout->nframes;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (layout->starts[middle].row <= row)
            low = middle;
        else
            high = middle;
    }
    return frame_at(layout, low);
}

/* Workers share a large frame in parts. Their number depends on the layout alone, so that sums
 * over parts do not depend on the machine. A batch has at most nframes + SPARE_PARTS of them. */
enum { MAX_PARTS = 256, SPARE_PARTS = 1024 };

INLINE int frame_parts(const layout *layout, int atoms_per_part) {
    int64_t wanted = divide_up(layout->frame_atoms, atoms_per_part);
    int64_t allowed = MIN(SPARE_PARTS / MAX(layout->nframes, 1), MAX_PARTS);
    return (int)MAX(MIN(wanted, allowed), 1);
}

INLINE int32_t part_start(int32_t count, int part, int parts) {
    uint32_t each = ((uint32_t)count + parts - 1) / parts;
    return (int32_t)MIN(each * part, (uint32_t)count);
}

#endif
