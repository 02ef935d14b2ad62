#include "cpu/dense/pack_layers.h"
#include "dense.h"

#include <stdlib.h>

enum { SLAB = 24, MOST_SLABS = 64, VECTORS = 3 };

/* Between `width` numbers of each of `nrows` plain rows, which are `pitch` apart, and an operand.
 */
static void put(operand to, const double *from, int32_t nrows, int32_t width, int32_t pitch) {
    for (int32_t k = 0; k < nrows * width; ++k)
        (*vector_at(to, k % width, k / width / LANES))[k / width % LANES] =
            (real)from[k / width * pitch + k % width];
}

static void get(operand from, double *to, int32_t nrows, int32_t width, int32_t pitch) {
    for (int32_t k = 0; k < nrows * width; ++k)
        to[k / width * pitch + k % width] =
            (*vector_at(from, k % width, k / width / LANES))[k / width % LANES];
}

void VARIANT(run_on_cpu)(const dense_run *run) {
    const int32_t inputs = run->net->layers[0].inputs, nslabs = (int32_t)divide_up(inputs, SLAB);
    dense_slab slabs[MOST_SLABS];
    for (int32_t k = 0; k < nslabs; ++k)
        slabs[k] = (dense_slab){k * SLAB, MIN(inputs - k * SLAB, SLAB), true};
    carver room = {0};
    dense_network net;
    dense_rows rows;
    for (int filled = 0; filled < 2; ++filled) {
        const size_t bytes = room.used + (1 << 16); /* the products look ahead */
        if (filled) room = (carver){memset(aligned_alloc(BLOCK_ALIGNMENT, bytes), 0, bytes), 0};
        net = pack_network(&room, run->net, run->net->layers[0].weight, slabs, nslabs);
        rows = carve_dense_rows(&room, &net, VECTORS);
    }
    const int32_t outputs = outputs_of(&net);
    for (int64_t first = 0; first < run->nrows; first += VECTORS * LANES) {
        const int32_t count = (int32_t)MIN(run->nrows - first, VECTORS * LANES);
        rows.vectors = (int)divide_up(count, LANES);
        for (int32_t k = 0; k < nslabs; ++k) {
            put(rows.slab, run->inputs + first * inputs + k * SLAB, count, slabs[k].inputs, inputs);
            feed_slab(&net, &rows, k, slabs[k].inputs);
        }
        run_layers(&net, &rows);
        get(rows.state, run->outputs + first * outputs, count, outputs, outputs);
        put(rows.state, run->seeds + first * outputs, count, outputs, outputs);
        unrun_layers(&net, &rows, NULL);
        for (int32_t k = 0; k < nslabs; ++k) {
            pull_slab(&net, &rows, k, slabs[k].inputs);
            get(rows.slab, run->gradients + first * inputs + k * SLAB, count, slabs[k].inputs,
                inputs);
        }
    }
    free(room.base);
}
