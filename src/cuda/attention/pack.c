#include "cuda/attention/packed.h"
#include "cuda/dense/pack_patches.h"

/* The tile kernels subtract a bound on the scores, and not their largest, so those must be small.
 */
#define LARGEST_SCALE 4

enum { MOST_STAGED_PATCHES = 176 }; /* which leaves a warpgroup room for three tiles of keys */

static int32_t patches_for(const packer *p, const folded_attention *f) {
    const int64_t needed = divide_up(MAX(f->rows, f->keys), PATCH);
    if (!p->mixed || !f->normalize || !(fabs(f->scale) <= LARGEST_SCALE) || needed > WIDE_PATCHES)
        return 0;
    return needed <= NARROW_PATCHES  ? NARROW_PATCHES
           : needed <= USUAL_PATCHES ? USUAL_PATCHES
                                     : WIDE_PATCHES;
}

typedef struct weight_matrix {
    const double *at;
    int64_t inputs, outputs, pitch;
} weight_matrix;

static weight_matrix weights_of(const folded_attention *f, int32_t layer, int product) {
    const folded_layer at = folded_layer_at(f, layer);
    const double *first = f->numbers + at.weight;
    if (product == BY_OUTPUT)
        return (weight_matrix){f->numbers + at.output, f->keys, f->rows, f->rows};
    if (product < BY_KEY) return (weight_matrix){first, f->rows, f->queries, projected_size(f)};
    return (weight_matrix){first + f->queries + (product - BY_KEY) * f->keys, f->rows, f->keys,
                           projected_size(f)};
}

static void write_patch(const packer *p, weight_matrix m, int input, int output, bool turned,
                        double scale, const char *to) {
    plain_patch patch;
    for (int k = 0; k < PATCH * PATCH; ++k) {
        const int64_t i = input * PATCH + (turned ? k % PATCH : k / PATCH),
                      o = output * PATCH + (turned ? k / PATCH : k % PATCH);
        patch.at[k / PATCH][k % PATCH] = i < m.inputs && o < m.outputs ? m.at[i * m.pitch + o] : 0;
    }
    evm_write_patch(true, &patch, scale, in_image(p, to), NULL);
}

/* wgmma reads matrices of 8 x 8, by half of the result, high or low, and half of the sum. */
static void regroup(const packer *p, const char *from, const char *to, int64_t patches) {
    enum { LANES = 32, PAIRS = 8 * LANES };
    const uint32_t *by_lane = in_image(p, from);
    uint32_t *by_matrix = in_image(p, to);
    for (int64_t k = 0; k < patches * PAIRS; ++k) {
        const int64_t matrix = k / LANES % 8, low = matrix / 2 % 2;
        by_matrix[k] = by_lane[k / PAIRS * PAIRS + (low * LANES + k % LANES) * 4 + matrix / 4 * 2 +
                               matrix % 2];
    }
}

static void write_product(const packer *p, const packed_attention *a, const folded_attention *f,
                          int32_t layer, int product) {
    const weight_matrix m = weights_of(f, layer, product);
    double largest = 0;
    for (int64_t i = 0; i < m.inputs; ++i)
        largest = fmax(largest_of(m.at + i * m.pitch, m.outputs), largest);
    const float scale = ((float *)in_image(p, a->scales))[layer * TILE_PRODUCTS + product] =
        evm_weight_scale(true, largest);
    const bool triangular = product == BY_KEY || product == BY_VALUE,
               surplus = product == BY_SURPLUS;
    for (int back = 0; back < 2; ++back) {
        const char *to = (back ? a->for_warps.backward : a->for_warps.forward) +
                         product_start(a->patches, a->surplus, layer, product) * patch_bytes(true);
        for (int outer = 0; outer < (surplus ? a->surplus : a->patches); ++outer)
            for (int inner = 0; inner < a->patches; ++inner) {
                const int input = back || surplus ? inner : outer;
                const int output = surplus ? a->patches + outer : back ? outer : inner;
                if (triangular && !has_step(back ? TO_DIAGONAL : FROM_DIAGONAL, outer, inner))
                    continue;
                write_patch(p, m, input, output, back, scale, to);
                to += patch_bytes(true);
            }
    }
}

static void write_vectors(const packer *p, const packed_attention *a, const folded_attention *f,
                          int32_t layer) {
    const folded_layer at = folded_layer_at(f, layer);
    const int64_t parts[TILE_VECTORS][2] = {
        [KEY_BIAS] = {at.bias + f->queries, f->keys},
        [VALUE_BIAS] = {at.bias + f->queries + f->keys, f->keys},
        [OUTPUT_BIAS] = {at.output_bias, f->rows},
        [NORM_SCALE] = {at.norm_scale, f->rows},
        [NORM_SHIFT] = {at.norm_shift, f->rows},
        [QUERY_BIAS] = {at.bias, f->queries}};
    for (int k = 0; k < TILE_VECTORS; ++k)
        put_numbers(p, a->vectors, vector_start(a->patches, a->surplus, layer, k),
                    f->numbers + parts[k][0], parts[k][1]);
}

static packed_attention pack_tiles(packer *p, const folded_attention *from) {
    packed_attention a = {.layers = *from, .patches = patches_for(p, from)};
    if (!a.patches) return a;
    a.surplus = MAX((int32_t)divide_up(from->queries, PATCH) - a.patches, 0);
    const int32_t patches = product_start(a.patches, a.surplus, from->nlayers, 0);
    const bool grouped =
        p->for_warpgroups &&
        query_slot(a.patches, a.surplus) + key_slot(a.patches) <= MOST_STAGED_PATCHES;
    for (int k = 0; k <= grouped; ++k) {
        tile_weights *own = k ? &a.for_groups : &a.for_warps;
        own->forward = carve(&p->device, patches, patch_bytes(true));
        own->backward = carve(&p->device, patches, patch_bytes(true));
    }
    a.scales = CARVE(&p->device, float, from->nlayers *TILE_PRODUCTS);
    a.vectors = CARVE(&p->device, float, vector_start(a.patches, a.surplus, from->nlayers, 0));
    for (int32_t c = 0; c < from->channels && p->image; ++c)
        put_numbers(p, a.vectors, vector_start(a.patches, a.surplus, -1, NORM_SCALE) + c,
                    &(double){1}, 1);
    for (int32_t layer = 0; layer < from->nlayers && p->image; ++layer) {
        for (int product = 0; product < TILE_PRODUCTS; ++product)
            write_product(p, &a, from, layer, product);
        write_vectors(p, &a, from, layer);
    }
    if (p->image && grouped) {
        regroup(p, a.for_warps.forward, a.for_groups.forward, patches);
        regroup(p, a.for_warps.backward, a.for_groups.backward, patches);
    }
    return a;
}

packed_attention evm_pack_attention(packer *p, const folded_attention *from) {
    packed_attention a = pack_tiles(p, from);
    a.layers.numbers = COPY(p, from->numbers, count_folded_numbers(from));
    a.layers.singles = NULL;
    return a;
}
