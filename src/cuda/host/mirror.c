/* Host arrays that lie on the device whole: inputs, the lists of frames, and totals such as force.
 * Those to be read are packed into one pinned block, which crosses in one copy if it fits the
 * staging limit. Large pinned ones cross as they are. */
#include "api/threads.h"
#include "cuda/host/state.h"

enum { PIECE_ALIGNMENT = 16, DIRECT_BYTES = 1 << 20, WHOLE_ROWS_BYTES = 4 << 20 };

static size_t piece_bytes(const shape *s) {
    return round_up(packed_bytes(s), PIECE_ALIGNMENT);
}

static bool goes_direct(const view *rows, const shape *s) {
    return rows->memory == ENVMAT_MEMORY_PINNED && packed_bytes(s) >= DIRECT_BYTES &&
           rows->pitch == s->row_bytes;
}

static bool belongs(const cuda_call *call, int id) {
    return on_host(&call->request->job.arrays[id]) && !call->streamed[id] &&
           evm_array_role(id) != ROLE_LIST_INPUT;
}

static shape starts_shape(const job *job) {
    return (shape){job->layout.starts ? job->layout.nframes + 1 : 0, sizeof(frame_start), NULL};
}

static shape frames_shape(const job *job) {
    return (shape){job->frames ? job->layout.nframes : 0, sizeof(frame_views), NULL};
}

/* Up to this many bytes, inputs with a row for each centre travel with the rest. */
static size_t whole_rows_limit(const envmat_workspace *ws) {
    return MIN(ws->options.staging_limit / 2, WHOLE_ROWS_BYTES);
}

/* What a potential's calls have for each frame, besides its cell and virial. */
static size_t frame_doubles(const potential *p) {
    const envmat_model *m = first_model(p);
    return 1 + m->fparam.count + 2 * m->head.width + 10 * p->nmembers + ENVMAT_DEVIATION_WIDTH;
}

/* The pinned block holds any one row, whatever the limit. */
static size_t window_bytes(const envmat_workspace *ws, size_t wanted) {
    size_t row = MAX(largest_row_bytes(&ws->plan), sizeof(frame_views));
    if (ws->plan.potential) row += frame_doubles(ws->plan.potential) * sizeof(double);
    return MIN(wanted, MAX(ws->options.staging_limit, row + PIECE_ALIGNMENT));
}

static void count_piece(mirror_size *size, const view *rows, const shape *s, bool read) {
    *(read && !goes_direct(rows, s) ? &size->packed : &size->direct) += piece_bytes(s);
}

mirror_size evm_plan_mirror(cuda_call *call) {
    const job *job = &call->request->job;
    const shape *shapes = call->request->shapes;
    size_t row_inputs = 0, limit = whole_rows_limit(call->ws);
    if (runs_programs(job)) limit = SIZE_MAX; /* which need all rows at once */
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (on_host(&job->arrays[id]) && evm_array_role(id) == ROLE_ROW_INPUT)
            row_inputs += piece_bytes(&shapes[id]);

    shape starts = starts_shape(job), frames = frames_shape(job);
    mirror_size size = {.packed = piece_bytes(&starts) + piece_bytes(&frames)};
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!on_host(&job->arrays[id])) continue;
        array_role role = evm_array_role(id);
        call->streamed[id] =
            role == ROLE_ROW_OUTPUT || (role == ROLE_ROW_INPUT && row_inputs > limit);
        if (belongs(call, id)) count_piece(&size, &job->arrays[id], &shapes[id], is_read(job, id));
    }
    for (int64_t f = 0; f < frames.rows; ++f)
        for (int id = 0; id < FRAME_INPUTS; ++id) {
            shape own = evm_frame_input_shape(job, f, id);
            const view *rows = &job->frames[f].inputs[id];
            if (on_host(rows)) count_piece(&size, rows, &own, true);
        }
    /* Room for what a smaller call would put here, so that it need not grow. */
    size.device = size.packed + size.direct + (row_inputs > limit ? limit : 0);
    size.pinned = call->touches_host ? window_bytes(call->ws, size.device) : 0;
    return size;
}

mirror_size evm_largest_mirror(const envmat_workspace *ws, const envmat_capacity *capacity) {
    const descriptor *desc = &ws->plan.descriptor;
    size_t nframes = (size_t)capacity->nframes, natoms = (size_t)capacity->natoms;
    mirror_size size = {.device = frame_region_bytes(capacity->nframes)};
    if (capacity->host_arrays) {
        size_t doubles =
            13 * natoms + 12 * nframes +
            (size_t)desc->ntypes * (2 * desc->nnei * desc->ncol + ENVMAT_STATISTICS_WIDTH);
        const potential *p = ws->plan.potential;
        if (p) doubles += natoms * (2 + 3 * p->nmembers) + nframes * frame_doubles(p);
        size.device += doubles * sizeof(double) +
                       (FRAME_INPUTS * nframes + ARRAY_COUNT) * PIECE_ALIGNMENT +
                       MIN(natoms * largest_row_bytes(&ws->plan), whole_rows_limit(ws));
    }
    if (capacity->host_arrays || capacity->ncandidates) size.pinned = window_bytes(ws, size.device);
    return size;
}

typedef struct packer {
    envmat_workspace *ws;
    char *device, *direct; /* where the window's bytes go, and where the next other piece goes */
    char *window;
    size_t capacity, filled;
} packer;

static int send_window(packer *p, envmat_error *error) {
    size_t bytes = MIN(p->filled, p->capacity); /* the last piece's padding may not fit */
    TRY(evm_transfer_bytes(p->ws, TO_DEVICE, p->device, p->window, bytes, p->ws->stream, error));
    p->device += p->filled;
    p->filled = 0;
    return ENVMAT_OK;
}

/* Replaces `rows` by its place on the device. */
static int pack(packer *p, view *rows, shape s, bool read, envmat_error *error) {
    const view from = *rows;
    if (!read || goes_direct(&from, &s)) {
        *rows = packed_view(p->direct, &from, &s, ENVMAT_MEMORY_DEVICE);
        p->direct += piece_bytes(&s);
        return read ? evm_transfer(p->ws, TO_DEVICE, *rows, from, s, p->ws->stream, error)
                    : ENVMAT_OK;
    }
    *rows = packed_view(p->device + p->filled, &from, &s, ENVMAT_MEMORY_DEVICE);
    for (int64_t first = 0; first < s.rows;) {
        if (p->filled + s.row_bytes > p->capacity) {
            TRY(send_window(p, error));
            TRY_CUDA(cudaStreamSynchronize(p->ws->stream));
        }
        shape part = s;
        part.rows = MIN((int64_t)((p->capacity - p->filled) / s.row_bytes), s.rows - first);
        evm_copy_rows(packed_view(p->window + p->filled, &from, &s, 0), rows_from(from, first),
                      part, p->ws->plan.threads);
        p->filled += packed_bytes(&part);
        first += part.rows;
    }
    p->filled += piece_bytes(&s) - packed_bytes(&s);
    return ENVMAT_OK;
}

/* One of the library's own arrays. Without host arrays the call must not wait, and so cannot use
 * the pinned block. */
static int pack_bookkeeping(cuda_call *call, packer *p, const void *data, shape s, char **on_device,
                            envmat_error *error) {
    view rows = {(char *)data, s.row_bytes, 0, ENVMAT_MEMORY_PAGEABLE};
    if (!data) {
        rows.data = NULL;
    } else if (call->touches_host) {
        TRY(pack(p, &rows, s, true, error));
    } else {
        TRY_CUDA(evm_cuda_write(&call->launcher, p->device, data, packed_bytes(&s)));
        rows.data = p->device;
        p->device += piece_bytes(&s);
    }
    *on_device = rows.data;
    return ENVMAT_OK;
}

int evm_fill_mirror(cuda_call *call, const mirror_size *size, envmat_error *error) {
    if (!size->device) return ENVMAT_OK;
    envmat_workspace *ws = call->ws;
    request *request = call->request;
    const job *given = &request->job;
    char *device = region_data(ws, REGION_MIRROR);
    packer p = {ws, device, device + size->packed, region_data(ws, REGION_PINNED), size->pinned, 0};
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (belongs(call, id))
            TRY(pack(&p, &call->job.arrays[id], request->shapes[id], is_read(given, id), error));
    for (int64_t f = 0; f < frames_shape(given).rows; ++f)
        for (int id = 0; id < FRAME_INPUTS; ++id)
            if (on_host(&request->frames[f].inputs[id]))
                TRY(pack(&p, &request->frames[f].inputs[id], evm_frame_input_shape(given, f, id),
                         true, error));
    char *starts = NULL, *frames = NULL;
    TRY(pack_bookkeeping(call, &p, given->layout.starts, starts_shape(given), &starts, error));
    TRY(pack_bookkeeping(call, &p, given->frames, frames_shape(given), &frames, error));
    call->job.layout.starts = (const frame_start *)starts;
    call->job.frames = (const frame_views *)frames;
    return send_window(&p, error);
}

void evm_unpack_arrivals(envmat_workspace *ws) {
    arrivals *a = &state_of(ws)->arrivals;
    for (int k = 0; k < a->count; ++k)
        evm_copy_rows(a->pieces[k].to, a->pieces[k].from, a->pieces[k].shape, ws->plan.threads);
    a->count = 0;
    a->filled = 0;
    a->awaited = false;
}

static int unpack(envmat_workspace *ws, envmat_error *error) {
    TRY_CUDA(cudaStreamSynchronize(ws->stream));
    evm_unpack_arrivals(ws);
    return ENVMAT_OK;
}

/* Also waits for the stream, unless the call is deferred. */
int evm_fetch_totals(cuda_call *call, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const region *window = &ws->regions[REGION_PINNED];
    arrivals *a = &call->state->arrivals;
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        const view to = call->request->job.arrays[id], from = call->job.arrays[id];
        const shape s = call->request->shapes[id];
        if (!on_host(&to) || !is_total(id)) continue;
        if (to.memory == ENVMAT_MEMORY_PINNED && to.pitch == s.row_bytes) {
            TRY(evm_transfer(ws, TO_HOST, to, from, s, ws->stream, error));
            continue;
        }
        for (int64_t first = 0; first < s.rows;) {
            if (a->filled + s.row_bytes > window->capacity) TRY(unpack(ws, error));
            shape part = s;
            part.rows =
                MIN((int64_t)((window->capacity - a->filled) / s.row_bytes), s.rows - first);
            view staged = packed_view(window->data + a->filled, &to, &s, ENVMAT_MEMORY_PINNED);
            TRY(evm_transfer(ws, TO_HOST, staged, rows_from(from, first), part, ws->stream, error));
            a->pieces[a->count].to = rows_from(to, first);
            a->pieces[a->count].from = staged;
            a->pieces[a->count++].shape = part;
            a->filled += packed_bytes(&part);
            first += part.rows;
        }
    }
    a->awaited = call->request->deferred;
    return a->awaited ? ENVMAT_OK : unpack(ws, error);
}
