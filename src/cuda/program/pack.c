/* Lays out a program's constants and instructions. */
#include "cuda/dense/pack_patches.h"
#include "cuda/program/listing.h"
#include "cuda/program/packed.h"

/* Null `values` give null. */
static const void *pack_numbers(packer *p, const double *values, int64_t count) {
    void *made = values ? take_numbers(p, count) : NULL;
    if (values && p->image) put_numbers(p, made, 0, values, count);
    return made;
}

static void pack_matrix(packer *p, const step *s, int32_t width, bool fused, packed_step *to) {
    const int64_t across = width / PATCH, bytes = (int64_t)patch_bytes(p->mixed);
    to->matrix = carve(&p->device, 2 * across * to->depth, bytes);
    to->turned = (const void *)((uintptr_t)to->matrix + across * to->depth * bytes);
    to->matrix_scale = evm_weight_scale(p->mixed, largest_of(s->weight, (int64_t)s->count * width));
    for (int64_t k = 0; k < to->depth && p->image; ++k)
        for (int64_t n = 0; n < across; ++n) {
            plain_patch patch = {0};
            for (int64_t i = 0; i < MIN(s->count - k * PATCH, PATCH); ++i)
                memcpy(patch.at[i], s->weight + (k * PATCH + i) * width + n * PATCH,
                       sizeof *patch.at);
            char *own = (char *)in_image(p, to->matrix) + ((1 + fused) * n * to->depth + k) * bytes;
            evm_write_patch(p->mixed, &patch, to->matrix_scale, own,
                            fused ? own + to->depth * bytes
                                  : (char *)in_image(p, to->turned) + (k * across + n) * bytes);
        }
}

static packed_step pack_step(packer *p, listing *l, const envmat_model *m, int32_t k, bool fused) {
    const step *s = &m->program->steps[k];
    const int32_t width = m->program->tensors[k].width;
    packed_step made = {0};
    if (s->kind == STEP_TYPE)
        made.numbers = pack_numbers(p, s->weight, (int64_t)m->program->ntypes * width);
    if (s->kind == STEP_STATE) {
        double *row = take_for(l, width, sizeof *row);
        for (int32_t n = 0; n < width && row; ++n)
            row[n] = s->weight[(m->state.charge - LEAST_CHARGE) * width + n] +
                     s->bias[m->state.multiplicity * width + n];
        made.numbers = pack_numbers(p, row, width);
    }
    for (int32_t n = 0; n < s->nterms && s->kind == STEP_MIX; ++n)
        made.factors[n] = pack_numbers(p, s->terms[n].factors, width);
    if (s->kind != STEP_DENSE) return made;
    if (largest_of(s->bias, width)) made.numbers = pack_numbers(p, s->bias, width);
    if (!s->weight) return made;
    /* Passes are compiled for even depths. */
    const int32_t inputs = m->program->tensors[s->terms[0].tensor].width;
    made.depth =
        (int32_t)(fused ? round_up(inputs / PATCH, 2) : (size_t)divide_up(s->count, PATCH));
    pack_matrix(p, s, width, fused, &made);
    return made;
}

static packed_steps pack_steps(packer *p, listing *l, const envmat_model *m) {
    const program *own = m->program;
    const int64_t width = own->tensors[own->energy].width;
    packed_steps steps = {own, take_for(l, own->nsteps, sizeof *steps.at),
                          .fused = take_for(l, own->nsteps, sizeof(bool))};
    double *seeds = take_for(l, own->ntypes * width, sizeof *seeds);
    if (l->failed) return steps;
    if (p->mixed && !p->general_only) evm_find_passes(own, steps.fused);
    for (int32_t k = 0; k < own->nsteps; ++k)
        steps.at[k] = pack_step(p, l, m, k, steps.fused[k]);
    for (int32_t t = 0; t < own->ntypes; ++t)
        seeds[t * width] = own->fitting_of[t] >= 0;
    steps.seeds = pack_numbers(p, seeds, own->ntypes * width);
    steps.energy_bias = COPY(p, own->energy_bias, own->ntypes);
    return steps;
}

static program_constants pack_constants(packer *p, const envmat_model *m) {
    const program *own = m->program;
    program_constants made = {own->geometry, COPY(p, own->fitting_of, own->ntypes),
                              .ndescriptor = m->ndescriptor};
    made.geometry.davg = COPY(p, own->geometry.davg, 4 * (int64_t)own->ntypes);
    made.geometry.dstd = COPY(p, own->geometry.dstd, 4 * (int64_t)own->ntypes);
    made.fparam = copy_parameters(p, m->fparam);
    made.aparam = copy_parameters(p, m->aparam);
    return made;
}

static size_t lay_out(packer *p, const member *m, const prepared_model *prepared) {
    (void)prepared;
    packed_program *packed = m->packed;
    listing l = {0};
    const packed_steps steps = pack_steps(p, &l, m->model);
    if (!l.failed) evm_lower_program(&steps, &l);
    if (!l.failed) evm_arrange_listing(&l);
    p->failed |= l.failed || l.nlaunches > MOST_LAUNCHES;
    if (!p->failed) {
        packed->constants = pack_constants(p, m->model);
        packed->instructions = COPY(p, l.instructions, l.ninstructions);
        packed->nlaunches = l.nlaunches;
        memcpy(packed->launches, l.launches, l.nlaunches * sizeof *l.launches);
        memcpy(packed->widths, l.widths, sizeof l.widths);
    }
    evm_arena_free(l.memory);
    return 0;
}

const cuda_packing evm_cuda_pack_program = {sizeof(packed_program), lay_out};
