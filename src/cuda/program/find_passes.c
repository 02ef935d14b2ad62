/* Finds the dense steps that can run as the passes of passes.cu. */
#include "cuda/program/listing.h"

static bool is_whole(term t, int32_t tensor) {
    return t.tensor == tensor && !t.column && t.reading == READ_SAME;
}

/* Its matrix lies in shared memory, both ways, with a row of sums for each warp. */
static bool fits(const program *p, int32_t k, int32_t width, int32_t shared_limit) {
    const int64_t inputs = p->tensors[p->steps[k].terms[0].tensor].width;
    const int64_t besides =
        p->tensors[k].domain == DOMAIN_ANGLES ? ANGLE_PASS_BYTES : EDGE_PASS_BYTES;
    return (2 * inputs + PATCH) * width * (int64_t)sizeof(float) + besides <= shared_limit;
}

/* Whether no other step reads these columns of the term. */
static bool has_alone(const program *p, int32_t k, term own) {
    int32_t readers = 0;
    for (int32_t n = own.tensor; n < p->nsteps; ++n)
        for (const term *t = p->steps[n].terms; t < p->steps[n].terms + p->steps[n].nterms; ++t)
            readers += t->tensor == own.tensor &&
                       (t->reading == READ_SAME || (t->column < own.column + p->tensors[k].width &&
                                                    own.column < t->column + p->tensors[n].width));
    return readers == 1;
}

static bool is_layer_on_groups(const program *p, int32_t k) {
    const step *s = &p->steps[k];
    const tensor *made = &p->tensors[k], *x = &p->tensors[s->terms[0].tensor];
    if (s->kind != STEP_DENSE || !s->weight || s->nterms != 3 || !is_silu(s->activation) ||
        largest_of(s->bias, made->width))
        return false;
    const bool of_angles = s->terms[1].reading == READ_FIRST_ARM &&
                           s->terms[2].reading == READ_SECOND_ARM &&
                           made->width <= WIDEST_SUM * PATCH && has_alone(p, k, s->terms[1]) &&
                           has_alone(p, k, s->terms[2]);
    const bool of_edges =
        s->terms[1].reading == READ_CENTRE && s->terms[2].reading == READ_NEIGHBOR;
    return made->domain == (of_angles ? DOMAIN_ANGLES : DOMAIN_EDGES) && (of_angles || of_edges) &&
           is_whole(s->terms[0], s->terms[0].tensor) && x->domain == made->domain && x->varies &&
           p->steps[s->terms[0].tensor].kind != STEP_EDGES &&
           p->steps[s->terms[0].tensor].kind != STEP_ANGLES && x->width <= DEEPEST_PASS * PATCH;
}

static bool can_end_pass(const program *p, const step *reader, int32_t k) {
    const int32_t x = p->steps[k].terms[0].tensor;
    if (reader->kind == STEP_SUM) return reader->count == 1 && is_whole(reader->terms[0], k);
    return reader->kind == STEP_MIX && reader->nterms >= 2 && reader->nterms <= 3 &&
           is_whole(reader->terms[0], x) && is_whole(reader->terms[1], k) &&
           (reader->nterms == 2 || p->tensors[k].domain == DOMAIN_EDGES) &&
           (reader->terms[2].reading == READ_SAME || reader->terms[2].reading == READ_ON_ARMS) &&
           p->tensors[x].width == p->tensors[k].width;
}

/* The mix comes first. Its layer takes the same x, and the next columns of the same terms. */
static bool can_share_pass(const program *p, const pass_role *roles, int32_t mix, int32_t sum,
                           int32_t shared_limit) {
    const step *mixed = &p->steps[roles[mix].layer], *summed = &p->steps[roles[sum].layer];
    const tensor *first = &p->tensors[roles[sum].layer];
    bool can = p->steps[mix].kind == STEP_MIX && p->steps[sum].kind == STEP_SUM &&
               !roles[mix].partner && !roles[sum].partner && p->steps[sum].terms[1].tensor < mix &&
               mixed->activation == summed->activation && mixed->threshold == summed->threshold &&
               fits(p, roles[sum].layer, first->width + p->tensors[mix].width, shared_limit);
    for (int32_t n = 0; n < 3; ++n)
        can &= mixed->terms[n].tensor == summed->terms[n].tensor &&
               mixed->terms[n].column == summed->terms[n].column + (n ? first->width : 0);
    for (const step *s = p->steps + mix; s < p->steps + sum; ++s)
        for (const term *t = s->terms; t < s->terms + s->nterms; ++t)
            can &= t->tensor != mix;
    return can;
}

void evm_find_passes(const program *p, int32_t shared_limit, pass_role *roles) {
    for (int32_t k = 1; k < p->nsteps; ++k) {
        if (p->tensors[k].carried || !is_layer_on_groups(p, k) ||
            !fits(p, k, p->tensors[k].width, shared_limit))
            continue;
        int32_t readers = 0, reader = 0;
        for (int32_t n = k; n < p->stages[p->tensors[k].stage].end; ++n)
            for (const term *t = p->steps[n].terms; t < p->steps[n].terms + p->steps[n].nterms; ++t)
                if (t->tensor == k && !readers++) reader = n;
        roles[k].fused = readers == 1 && can_end_pass(p, &p->steps[reader], k);
        if (roles[k].fused) roles[reader].layer = k;
    }
    for (int32_t sum = 0; sum < p->nsteps; ++sum)
        for (int32_t mix = p->stages[p->tensors[sum].stage].first; mix < sum; ++mix)
            if (roles[mix].layer && roles[sum].layer &&
                can_share_pass(p, roles, mix, sum, shared_limit)) {
                roles[mix].partner = sum;
                roles[sum].partner = mix;
            }
}
