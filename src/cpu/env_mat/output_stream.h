/* One output on its way to memory.
 *
 * Pieces are gathered until they fill cache lines, which are streamed while the next piece is
 * being worked out. Only the two ends of a contiguous stretch use ordinary stores. */
#ifndef ENVMAT_CPU_ENV_MAT_OUTPUT_STREAM_H
#define ENVMAT_CPU_ENV_MAT_OUTPUT_STREAM_H

#include "cpu/simd.h"

enum { LINE_BYTES = 64, LARGEST_PIECE = 12 * VECTOR_BYTES };

/* A stream must lie within one page. On AMD's processors a store that spans two is so slow that
 * the whole call takes twice as long. */
enum { STREAM_BYTES = 1024 };

typedef struct output_stream {
    alignas(STREAM_BYTES) char buffer[LARGEST_PIECE + 2 * LINE_BYTES];
    char *end;            /* where the gathered bytes end in memory */
    uint32_t start, stop; /* where they lie in the buffer, which is aligned as memory is */
} output_stream;
_Static_assert(sizeof(output_stream) == STREAM_BYTES, "a stream could span two pages");

static inline void flush_stream(output_stream *s) {
    uint32_t held = s->stop - s->start;
    if (held) memcpy(s->end - held, s->buffer + s->start, held);
    s->start = s->stop = 0;
}

INLINE void stream_lines(output_stream *s) {
    uint32_t whole = s->stop / LINE_BYTES * LINE_BYTES, done = 0;
    if (!whole) return;
    if (s->start) {
        memcpy(s->end - (s->stop - s->start), s->buffer + s->start, LINE_BYTES - s->start);
        done = LINE_BYTES;
    }
    for (char *to = s->end - (s->stop - done); done < whole; done += VECTOR_BYTES) {
        stream_store(to, *(const wide *)(s->buffer + done));
        to += VECTOR_BYTES;
    }
    memcpy(s->buffer, s->buffer + whole, LINE_BYTES);
    s->start = 0;
    s->stop -= whole;
}

/* Where to put `bytes` that belong at `to`. Whole vectors may be written there, so a piece that
 * is not `whole` never goes straight to memory. */
INLINE char *stream_room(output_stream *s, char *to, uint32_t bytes, bool whole, bool streaming) {
    if (whole && !streaming) return to;
    if (streaming) stream_lines(s);
    if (to != s->end || !streaming) {
        flush_stream(s);
        s->start = s->stop = (uintptr_t)to % LINE_BYTES;
    }
    s->end = to + bytes;
    s->stop += bytes;
    return s->buffer + s->stop - bytes;
}

#endif
