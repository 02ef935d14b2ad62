#include "api/request.h"

#include "api/versioned.h"

#include <inttypes.h>

static int check_frame_size(int64_t frame, int64_t natoms, int64_t nghost, envmat_error *error) {
    REQUIRE(natoms >= 0 && nghost >= 0 && natoms <= INT32_MAX - nghost,
            "frame %" PRId64 ": natoms is %" PRId64 " and nghost %" PRId64
            "; neither may be negative, and a frame holds at most 2^31 - 1 atoms",
            frame, natoms, nghost);
    return ENVMAT_OK;
}

static int lay_out_unequal(builder *b, frame_start *starts) {
    const envmat_batch *in = &b->batch;
    envmat_error *error = b->error;
    layout *l = &b->request.job.layout;
    REQUIRE(!in->frame_natoms || !in->natoms, "give natoms or frame_natoms, not both");
    REQUIRE(!in->frame_nghost || !in->nghost, "give nghost or frame_nghost, not both");
    for (int64_t f = 0; f < in->nframes && l->natoms <= LARGEST_COUNT; ++f) {
        int64_t natoms = in->frame_natoms ? in->frame_natoms[f] : in->natoms;
        int64_t nghost = in->frame_nghost ? in->frame_nghost[f] : in->nghost;
        TRY(check_frame_size(f, natoms, nghost, error));
        starts[f] = (frame_start){l->natoms, l->nrows};
        l->natoms += natoms + nghost;
        l->nrows += natoms;
        l->frame_atoms = (int32_t)MAX(natoms + nghost, l->frame_atoms);
        l->frame_rows = (int32_t)MAX(natoms, l->frame_rows);
    }
    REQUIRE(l->natoms <= LARGEST_COUNT, "the batch has more than 2^40 atoms");
    starts[in->nframes] = (frame_start){l->natoms, l->nrows};
    bool alike = !in->nframes || (l->natoms / in->nframes == l->frame_atoms &&
                                  l->nrows / in->nframes == l->frame_rows);
    if (!alike) l->starts = starts;
    return ENVMAT_OK;
}

static int lay_out(builder *b) {
    const envmat_batch *in = &b->batch;
    envmat_error *error = b->error;
    layout *l = &b->request.job.layout;
    REQUIRE(in->nframes >= 0 && in->nframes <= LARGEST_COUNT, "nframes is negative or too large");
    l->nframes = in->nframes;
    if (in->frame_natoms || in->frame_nghost || in->frames) {
        TRY(evm_grow(b->workspace, REGION_FRAMES, ENVMAT_MEMORY_PAGEABLE,
                     frame_region_bytes(in->nframes), error));
        carver room = {region_data(b->workspace, REGION_FRAMES), 0};
        TRY(lay_out_unequal(b, CARVE(&room, frame_start, in->nframes + 1)));
        if (in->frames) b->request.frames = CARVE(&room, frame_views, in->nframes);
        return ENVMAT_OK;
    }
    TRY(check_frame_size(0, in->natoms, in->nghost, error));
    l->frame_rows = (int32_t)in->natoms;
    l->frame_atoms = (int32_t)(in->natoms + in->nghost);
    REQUIRE(in->nframes <= LARGEST_COUNT / MAX(l->frame_atoms, 1),
            "the batch has more than 2^40 atoms");
    l->natoms = in->nframes * l->frame_atoms;
    l->nrows = in->nframes * l->frame_rows;
    return ENVMAT_OK;
}

int evm_begin_request(builder *b, envmat_workspace *workspace, operation op,
                      const envmat_batch *batch, const envmat_outputs *outputs,
                      envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(workspace, "workspace is NULL");
    b->workspace = workspace;
    b->error = error;
    TRY(READ_STRUCT(&b->batch, batch, envmat_batch, stream, error));
    if (op != OP_EVALUATE)
        TRY(READ_STRUCT(&b->outputs, outputs, envmat_outputs, statistics, error));
    b->request = (request){
        .job = {.descriptor = workspace->plan.descriptor,
                .potential = workspace->plan.potential,
                .op = op,
                .traits = evm_operations[op],
                .shared_atype = b->batch.shared_atype},
        .stream = b->batch.stream,
    };
    return lay_out(b);
}

static array_rule rule_for(const builder *b, const binding *bound) {
    array_form form = evm_array_form(&b->request.job, b->workspace->plan.precision, bound->id);
    return (array_rule){bound->name, form.rows,      form.columns,
                        form.dtype,  form.any_width, bound->required};
}

int evm_bind(builder *b, const binding *bindings, size_t count) {
    for (const binding *next = bindings; next < bindings + count; ++next) {
        TRY(evm_check_array(&b->workspace->plan, next->array, rule_for(b, next),
                            &b->request.job.arrays[next->id], &b->request.shapes[next->id],
                            b->error));
    }
    return ENVMAT_OK;
}

static int bind_own_array(builder *b, int64_t f, const binding *input) {
    array_rule rule = rule_for(b, input);
    rule.rows = input->id == IN_CELL ? 1 : frame_at(&b->request.job.layout, f).natoms;
    shape unused;
    envmat_error inner;
    int status = evm_check_array(&b->workspace->plan, input->array, rule,
                                 &b->request.frames[f].inputs[input->id], &unused, &inner);
    if (status == ENVMAT_OK) return status;
    evm_set_error(b->error, status, "frames[%" PRId64 "].%s", f, inner.message);
    if (b->error) b->error->frame = f;
    return status;
}

int evm_bind_frames(builder *b) {
    const envmat_batch *in = &b->batch;
    envmat_error *error = b->error;
    job *job = &b->request.job;
    size_t count = job->traits.searches ? FRAME_INPUTS : 1;
    if (!in->frames) {
        REQUIRE(!job->shared_atype || !job->layout.starts, "shared_atype needs frames of one size");
        const binding inputs[] = {{IN_ATYPE, "atype", &in->atype, true},
                                  {IN_COORD, "coord", &in->coord, true},
                                  {IN_CELL, "cell", &in->cell, false}};
        return evm_bind(b, inputs, count);
    }
    REQUIRE(!is_given(&in->coord) && !is_given(&in->atype) && !is_given(&in->cell) &&
                !job->shared_atype,
            "with frames, leave out coord, atype, cell and shared_atype");
    for (int64_t f = 0; f < in->nframes; ++f) {
        const binding inputs[] = {{IN_ATYPE, "atype", &in->frames[f].atype, true},
                                  {IN_COORD, "coord", &in->frames[f].coord, true},
                                  {IN_CELL, "cell", &in->frames[f].cell, false}};
        b->request.frames[f] = (frame_views){0};
        for (size_t k = 0; k < count; ++k)
            TRY(bind_own_array(b, f, &inputs[k]));
    }
    job->frames = b->request.frames;
    return ENVMAT_OK;
}

static int bind_candidates(builder *b) {
    envmat_error *error = b->error;
    job *job = &b->request.job;
    envmat_candidates c;
    TRY(READ_STRUCT(&c, b->batch.candidates, envmat_candidates, unchanged, error));
    job->source = FROM_CANDIDATES;
    job->list.mask = c.mask ? c.mask : UINT32_MAX;
    b->request.list_unchanged = c.unchanged != 0;
    if (is_given(&c.offsets) || is_given(&c.indices)) {
        REQUIRE(!c.inum && !c.ilist && !c.numneigh && !c.firstneigh,
                "candidates has both forms; give offsets and indices, or LAMMPS's arrays");
        job->list.nindices = (int64_t)(c.indices.bytes / sizeof(int32_t));
        const binding flat[] = {{IN_OFFSETS, "candidates.offsets", &c.offsets, true},
                                {IN_INDICES, "candidates.indices", &c.indices, false}};
        return evm_bind(b, flat, 2);
    }
    REQUIRE(c.inum >= 0 && c.inum <= job->layout.nrows,
            "candidates.inum is %" PRId64 ", but the batch has %" PRId64 " centres", c.inum,
            job->layout.nrows);
    if (!c.inum) return ENVMAT_OK;
    if (!c.ilist || !c.numneigh || !c.firstneigh || (uintptr_t)c.ilist % sizeof *c.ilist ||
        (uintptr_t)c.numneigh % sizeof *c.numneigh || (uintptr_t)c.firstneigh % sizeof(void *))
        return FAIL(error, ENVMAT_ERROR_BUFFER,
                    "candidates: ilist, numneigh or firstneigh is NULL or misaligned");
    job->list.inum = c.inum;
    job->list.ilist = c.ilist;
    job->list.numneigh = c.numneigh;
    job->list.firstneigh = c.firstneigh;
    return ENVMAT_OK;
}

int evm_bind_neighbors(builder *b) {
    const envmat_batch *in = &b->batch;
    envmat_error *error = b->error;
    job *job = &b->request.job;
    bool cells = has(job, IN_CELL), rows = job->layout.nrows > 0;
    for (int64_t f = 0; job->frames && f < in->nframes; ++f)
        cells |= job->frames[f].inputs[IN_CELL].data != NULL;
    REQUIRE(cells || !has(job, IN_PBC), "pbc is given without a cell");

    if (is_given(&in->nlist)) {
        REQUIRE(!in->candidates, "give candidates or nlist, not both");
        REQUIRE(cells || !rows || !is_given(&in->shift), "shift is given without a cell");
        job->source = FROM_SLOTS;
        const binding slots[] = {{IN_NLIST, "batch.nlist", &in->nlist, true},
                                 {IN_SHIFT, "batch.shift", &in->shift, cells}};
        TRY(evm_bind(b, slots, 2));
        return ENVMAT_OK;
    }
    REQUIRE(!is_given(&in->shift), "shift is given without nlist");
    REQUIRE(!cells || !rows || (!in->candidates && job->layout.natoms == job->layout.nrows),
            "with ghosts or candidates, leave out the cell: the ghosts are the periodic images");
    return in->candidates ? bind_candidates(b) : ENVMAT_OK;
}

int evm_check_overlaps(const builder *b) {
    const job *job = &b->request.job;
    const shape *shapes = b->request.shapes;
    for (int out = 0; out < ARRAY_COUNT; ++out) {
        if (!has(job, out) || !is_output(out)) continue;
        const char *other = NULL;
        for (int id = 0; id < ARRAY_COUNT; ++id)
            if (has(job, id) && (id < out || !is_output(id)) &&
                evm_overlap(&job->arrays[out], &shapes[out], &job->arrays[id], &shapes[id]))
                other = shapes[id].name;
        for (int64_t f = 0; job->frames && f < job->layout.nframes; ++f)
            for (int id = 0; id < FRAME_INPUTS; ++id) {
                shape own = evm_frame_input_shape(job, f, id);
                if (evm_overlap(&job->arrays[out], &shapes[out], &job->frames[f].inputs[id], &own))
                    other = own.name;
            }
        if (other)
            return FAIL(b->error, ENVMAT_ERROR_BUFFER, "%s overlaps %s", shapes[out].name, other);
    }
    return ENVMAT_OK;
}
