/* A vector's worth of consecutive slots, as common/slot_ops.h wants it. */
#ifndef ENVMAT_CPU_GROUP_H
#define ENVMAT_CPU_GROUP_H

#include "common/job.h"
#include "cpu/cpu.h"
#include "cpu/interleave.h"
#include "cpu/sink.h"

/* A worker's sink for each output that has a row per centre. */
typedef struct writer {
    sink sinks[FIRST_TOTAL - FIRST_OUTPUT];
    const table *first_output;
    bool streaming;
} writer;

INLINE void open_writer(writer *w, const cpu_call *call) {
    for (sink *s = w->sinks; s < w->sinks + (FIRST_TOTAL - FIRST_OUTPUT); ++s) {
        s->end = NULL;
        s->start = s->stop = 0;
    }
    w->first_output = &call->job->arrays[FIRST_OUTPUT];
    w->streaming = call->streaming;
}

INLINE void close_writer(writer *w) {
    for (sink *s = w->sinks; s < w->sinks + (FIRST_TOTAL - FIRST_OUTPUT); ++s)
        flush_sink(s);
    stream_fence();
}

typedef struct slot_group {
    wide_mask used;
    writer *writer;
    int64_t row;
    int first, count; /* fewer than LANES at the end of a row */
} slot_group;

/* Room for the group's part of an output that has `slot_bytes` a slot. */
INLINE void *group_room(const slot_group *group, const table *rows, uint32_t slot_bytes) {
    writer *w = group->writer;
    return sink_room(&w->sinks[rows - w->first_output],
                     row_at(rows, group->row) + (size_t)group->first * slot_bytes,
                     group->count * slot_bytes, group->count == LANES, w->streaming);
}

INLINE void write_slots(const slot_group *group, const table *rows, int width, const wide *values) {
    interleave(values, width, group_room(group, rows, width * sizeof(real)));
}

INLINE void read_slots(const slot_group *group, const table *rows, int width, wide *values) {
    const wide *from =
        (const wide *)((const real *)row_at(rows, group->row) + group->first * width);
    wide partial[12];
    if (group->count < LANES) {
        memset(partial, 0, width * sizeof(wide));
        from = memcpy(partial, from, (size_t)group->count * width * sizeof(real));
    }
    deinterleave(from, width, values);
    for (int k = 0; k < width; ++k)
        values[k] = wide_select(group->used, values[k], wide_splat(0));
}

INLINE wide read_lanes(const slot_group *group, const real *reals, int first) {
    (void)group;
    return *(const wide *)(reals + first);
}

#include "common/slot_ops.h"

INLINE void share_out_norm(const worker *self, real *norm) {
    const job *job = self->call->job;
    int ncol = job->model.ncol;
    range planes = even_share(self, (int64_t)norm_types(job) * ncol);
    for (int plane = (int)planes.first; plane < planes.end; ++plane)
        for (int slot = 0; slot < padded_slots(&job->model); ++slot)
            fill_norm(job, norm, plane / ncol, plane % ncol, slot);
}

#endif
