/* Finds the dense steps that can run as the passes of passes.cuh. */
#include "cuda/program/listing.h"

static bool is_whole(term t, int32_t tensor) {
    return t.tensor == tensor && !t.column && t.reading == READ_SAME;
}

static bool is_layer_on_groups(const program *p, int32_t k) {
    const step *s = &p->steps[k];
    const tensor *made = &p->tensors[k], *x = &p->tensors[s->terms[0].tensor];
    if (s->kind != STEP_DENSE || !s->weight || s->nterms != 3 || !is_silu(s->activation) ||
        largest_of(s->bias, made->width))
        return false;
    const bool of_angles = s->terms[1].reading == READ_FIRST_ARM &&
                           s->terms[2].reading == READ_SECOND_ARM &&
                           made->width <= WIDEST_PASS * PATCH;
    const bool of_edges =
        s->terms[1].reading == READ_CENTRE && s->terms[2].reading == READ_NEIGHBOR;
    return made->domain == (of_angles ? DOMAIN_ANGLES : DOMAIN_EDGES) && (of_angles || of_edges) &&
           is_whole(s->terms[0], s->terms[0].tensor) && x->domain == made->domain && x->varies &&
           p->steps[s->terms[0].tensor].kind != STEP_EDGES &&
           p->steps[s->terms[0].tensor].kind != STEP_ANGLES && x->width <= WIDEST_PASS * PATCH;
}

static bool can_end_pass(const program *p, const step *reader, int32_t k) {
    const int32_t x = p->steps[k].terms[0].tensor;
    if (reader->kind == STEP_SUM) return reader->count == 1 && is_whole(reader->terms[0], k);
    return reader->kind == STEP_MIX && reader->nterms >= 2 && reader->nterms <= 3 &&
           is_whole(reader->terms[0], x) && is_whole(reader->terms[1], k) &&
           reader->terms[2].reading == READ_SAME && p->tensors[x].width == p->tensors[k].width;
}

void evm_find_passes(const program *p, bool *fused) {
    for (int32_t k = 0; k < p->nsteps; ++k) {
        if (p->tensors[k].carried || !is_layer_on_groups(p, k)) continue;
        int32_t readers = 0;
        for (const step *s = p->steps + k; s < p->steps + p->stages[p->tensors[k].stage].end; ++s)
            for (const term *t = s->terms; t < s->terms + s->nterms; ++t)
                if (t->tensor == k) fused[k] = !readers++ && can_end_pass(p, s, k);
    }
}
