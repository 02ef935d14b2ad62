/* A vector's worth of consecutive slots, as common/env_mat/slot_ops.h wants it. */
#ifndef ENVMAT_CPU_ENV_MAT_GROUP_H
#define ENVMAT_CPU_ENV_MAT_GROUP_H

#include "common/env_mat/norm.h"
#include "cpu/cpu.h"
#include "cpu/env_mat/output_stream.h"
#include "cpu/interleave.h"

/* A worker's stream for each array of the call. Only those of outputs with a row per centre get
 * used. */
typedef struct writer {
    output_stream streams[ARRAY_COUNT];
    const job *job;
    bool streaming;
    bool in_halves; /* see stream_slots */
} writer;

INLINE void open_writer(writer *w, const cpu_call *call) {
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!has(call->job, id)) continue;
        w->streams[id].end = NULL;
        w->streams[id].start = w->streams[id].stop = 0;
    }
    w->job = call->job;
    w->streaming = call->streaming;
    w->in_halves = call->streaming && call->merges_streams;
}

INLINE void close_writer(writer *w) {
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (has(w->job, id)) flush_stream(&w->streams[id]);
    stream_fence();
}

typedef struct slot_group {
    wide_mask used;
    writer *writer;
    int64_t row;
    int first, count; /* fewer than LANES at the end of a row */
} slot_group;

/* Room for the group's part of an output that has `slot_bytes` a slot. Beside stream_slots, less
 * than a vector is not worth gathering. */
INLINE void *group_room(const slot_group *group, const view *rows, uint32_t slot_bytes) {
    writer *w = group->writer;
    bool small = EVM_VECTOR_BITS == 256 && slot_bytes * LANES < VECTOR_BYTES;
    bool streaming = w->streaming && !(small && w->in_halves);
    return stream_room(&w->streams[rows - w->job->arrays],
                       row_at(rows, group->row) + (size_t)group->first * slot_bytes,
                       group->count * slot_bytes, group->count == LANES, streaming);
}

#if EVM_VECTOR_BITS == 256
/* With AVX2, gathering whole lines takes many instructions. So this streams slots at once, if they
 * are aligned for that and the processor joins the parts. */
INLINE bool stream_slots(const slot_group *group, const view *rows, int width, const wide *values) {
    char *to = row_at(rows, group->row) + (size_t)group->first * width * sizeof(real);
    const int bytes = group->count * width * (int)sizeof(real);
    if (!group->writer->in_halves || ((uintptr_t)to | (unsigned)bytes) % HALF_BYTES) return false;
    wide out[12];
    interleave(values, width, out);
    for (int k = 0; k < width && group->count == LANES; ++k)
        stream_halves(to + k * VECTOR_BYTES, out[k], VECTOR_BYTES);
    for (int k = 0; k < width && group->count < LANES; ++k)
        stream_halves(to + k * VECTOR_BYTES, out[k], bytes - k * VECTOR_BYTES);
    return true;
}
#endif

INLINE void write_slots(const slot_group *group, const view *rows, int width, const wide *values) {
#if EVM_VECTOR_BITS == 256
    if (stream_slots(group, rows, width, values)) return;
#endif
    interleave(values, width, group_room(group, rows, width * sizeof(real)));
}

INLINE void read_slots(const slot_group *group, const view *rows, int width, wide *values) {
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

INLINE void share_out_norm(const worker *self, real *norm) {
    const job *job = self->call->job;
    int ncol = job->descriptor.ncol;
    range planes = even_share(self, (int64_t)norm_types(job) * ncol);
    for (int plane = (int)planes.first; plane < planes.end; ++plane)
        for (int slot = 0; slot < padded_slots(&job->descriptor); ++slot)
            fill_norm(job, norm, plane / ncol, plane % ncol, slot);
}

#endif
