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

static double largest_weight(const program *own, int32_t k) {
    return largest_of(own->steps[k].weight, (int64_t)own->steps[k].count * own->tensors[k].width);
}

static void pack_matrix(packer *p, const packed_steps *steps, int32_t k, double largest) {
    const step *s = &steps->program->steps[k];
    const tensor *tensors = steps->program->tensors;
    const bool fused = steps->roles[k].fused,
               halves = p->mixed && tensors[k].domain != DOMAIN_NODES;
    const int32_t width = tensors[k].width;
    packed_step *to = &steps->at[k];
    to->depth = (int32_t)divide_up(fused ? tensors[s->terms[0].tensor].width : s->count, PATCH);
    const int64_t across = width / PATCH, bytes = (int64_t)patch_bytes(halves);
    to->matrix = carve(&p->device, 2 * across * to->depth, bytes);
    to->turned = (const void *)((uintptr_t)to->matrix + across * to->depth * bytes);
    to->matrix_scale = evm_weight_scale(halves, largest);
    for (int64_t d = 0; d < to->depth && p->image; ++d)
        for (int64_t n = 0; n < across; ++n) {
            plain_patch patch = {0};
            for (int64_t i = 0; i < MIN(s->count - d * PATCH, PATCH); ++i)
                memcpy(patch.at[i], s->weight + (d * PATCH + i) * width + n * PATCH,
                       sizeof *patch.at);
            char *own = (char *)in_image(p, to->matrix) + ((1 + fused) * n * to->depth + d) * bytes;
            evm_write_patch(halves, &patch, to->matrix_scale, own,
                            fused ? own + to->depth * bytes
                                  : (char *)in_image(p, to->turned) + (d * across + n) * bytes);
        }
}

/* The two layers of a shared pass lie in a row, with one scale. */
static void pack_matrices(packer *p, const packed_steps *steps) {
    const program *own = steps->program;
    for (int32_t k = 0; k < own->nsteps; ++k) {
        const pass_role role = steps->roles[k];
        if (own->steps[k].kind == STEP_DENSE && own->steps[k].weight && !role.fused)
            pack_matrix(p, steps, k, largest_weight(own, k));
        if (!role.layer || role.partner > k) continue;
        const int32_t next = role.partner ? steps->roles[role.partner].layer : role.layer;
        const double largest = fmax(largest_weight(own, role.layer), largest_weight(own, next));
        pack_matrix(p, steps, role.layer, largest);
        if (role.partner) pack_matrix(p, steps, next, largest);
    }
}

static packed_step pack_step(packer *p, listing *l, const envmat_model *m, int32_t k) {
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
    if (is_outer(m->program, k)) made.factors[0] = pack_numbers(p, s->weight, width);
    if (s->kind == STEP_MIX) made.otherwise = pack_numbers(p, s->bias, width);
    if (s->kind == STEP_DENSE && largest_of(s->bias, width))
        made.numbers = pack_numbers(p, s->bias, width);
    return made;
}

static packed_steps pack_steps(packer *p, listing *l, const envmat_model *m, int32_t shared_limit) {
    const program *own = m->program;
    const int64_t width = own->tensors[own->outputs].width;
    packed_steps steps = {own, take_for(l, own->nsteps, sizeof *steps.at),
                          .roles = take_for(l, own->nsteps, sizeof *steps.roles)};
    double *seeds = take_for(l, own->ntypes * width, sizeof *seeds);
    if (!steps.at || !steps.roles || !seeds) return steps;
    if (p->mixed && !p->general_only) evm_find_passes(own, shared_limit, steps.roles);
    for (int32_t k = 0; k < own->nsteps; ++k)
        steps.at[k] = pack_step(p, l, m, k);
    pack_matrices(p, &steps);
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
    const int64_t values = (int64_t)own->ntypes * own->head->width;
    made.head = (head){.width = own->head->width,
                       .form = own->head->form,
                       .scale = COPY_OPTIONAL(p, own->head->scale, values),
                       .shift = COPY_OPTIONAL(p, own->head->shift, values)};
    made.fparam = copy_parameters(p, m->fparam);
    made.aparam = copy_parameters(p, m->aparam);
    return made;
}

static packed_listing pack_listing(packer *p, const packed_steps *steps, arena *memory,
                                   bool scatters) {
    listing l = {scatters, .memory = *memory};
    evm_lower_program(steps, &l);
    if (!l.failed) evm_arrange_listing(&l);
    *memory = l.memory;
    p->failed |= l.failed;
    packed_listing made = {scatters, NULL, l.instructions, l.launches, .nlaunches = l.nlaunches};
    if (!l.failed) made.instructions = COPY(p, l.instructions, l.ninstructions);
    memcpy(made.widths, l.widths, sizeof l.widths);
    return made;
}

static size_t lay_out(packer *p, const member *m, const prepared_model *prepared) {
    (void)prepared;
    packed_program *packed = m->packed;
    arena *memory = &packed->header.on_host;
    listing l = {0};
    const packed_steps steps = pack_steps(p, &l, m->model, packed->header.device.shared_limit);
    evm_arena_free(*memory);
    *memory = l.memory;
    p->failed |= l.failed;
    if (p->failed) return 0;
    packed->constants = pack_constants(p, m->model);
    packed->has_clusters = p->for_warpgroups;
    packed->listings[0] = packed->listings[1] = pack_listing(p, &steps, memory, false);
    /* Hopper adds four numbers at once. */
    if (p->mixed && p->for_warpgroups) packed->listings[0] = pack_listing(p, &steps, memory, true);
    return 0;
}

const cuda_packing evm_cuda_pack_program = {sizeof(packed_program), lay_out};
