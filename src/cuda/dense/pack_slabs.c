/* A slab is [step of the sum][high or low half][8 columns][8 terms][column][term], which is what
 * wgmma reads without a swizzle. Columns and terms are in the order of the instruction, which
 * patch.cuh's order of a lane's numbers undoes. */
#include "cuda/dense/pack_slabs.h"

#include "cuda/dense/pack_patches.h"

enum { CORE = 8, PATCH_HALVES = PATCH * PATCH };

void evm_lay_out_slabs(packer *p, packed_network *net) {
    if (!runs_in_one_go(net, MOST_SPANS * SPAN)) return;
    net->nslabs = 0;
    for (const packed_layer *l = net->layers; l < net->layers + net->nlayers; ++l)
        net->nslabs += spans_for(l->output_patches) *
                       (spans_for(l->input_patches) + spans_for(l->gradient_patches));
    net->slabs = carve(&p->device, (int64_t)net->shape.ntypes * net->nslabs, SLAB_BYTES);
}

/* A lane's word has pairs of terms, for each of two columns and each half of the sum. */
static void rearrange(const uint16_t *lanes, uint16_t *cores) {
    for (int lane = 0; lane < PATCH_HALVES / CORE; ++lane)
        for (int pair = 0; pair < 4; ++pair)
            memcpy(&cores[(pair * CORE + lane / 4) * CORE + lane % 4 * 2],
                   &lanes[lane * CORE + pair * 2], 2 * sizeof *lanes);
}

typedef struct matrix {
    const uint16_t *patches; /* [across][steps] */
    int32_t across, steps;
} matrix;

static void write_slab(matrix m, int32_t first_across, int32_t first_step, uint16_t *slab) {
    for (int64_t n = 0; n < MIN(m.across - first_across, SPAN); ++n)
        for (int64_t k = 0; k < MIN(m.steps - first_step, SPAN); ++k)
            for (int half = 0; half < 2; ++half)
                rearrange(m.patches + (((first_across + n) * m.steps + first_step + k) * 2 + half) *
                                          PATCH_HALVES,
                          slab + ((k * 2 + half) * SPAN + n) * PATCH_HALVES);
}

void evm_write_slabs(const packer *p, const packed_network *net, int64_t type) {
    char *slab = in_image(p, net->slabs + type * net->nslabs * SLAB_BYTES);
    for (int index = 0, last = 2 * net->nlayers - 1; index <= last; ++index) {
        const bool back = index >= net->nlayers;
        const packed_layer *l = &net->layers[back ? last - index : index];
        matrix m = {NULL, back ? l->gradient_patches : l->output_patches,
                    back ? l->output_patches : l->input_patches};
        m.patches = in_image(p, (back ? l->backward : l->forward) +
                                    type * m.across * m.steps * patch_bytes(true));
        const int32_t across = spans_for(m.across), steps = spans_for(m.steps);
        for (int32_t k = 0; k < across * steps; ++k, slab += SLAB_BYTES)
            write_slab(m, SPAN * (index == last ? k / steps : k % across),
                       SPAN * (index == last ? k % steps : k / across), (uint16_t *)slab);
    }
}
