#include "api/threads.h"

#include <omp.h>
#include <pthread.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { MAX_THREADS = 1024, PARALLEL_BYTES = 1 << 18, CACHE_LINE = 64, PREFETCH_BYTES = 4096 };

/* GNU OpenMP's pool does not survive a fork, and a child would wait for it for ever. */
static void dismiss_pool(void) {
    omp_pause_resource_all(omp_pause_soft);
}
static void watch_forks(void) {
    pthread_atfork(dismiss_pool, NULL, NULL);
}

int evm_open_threads(int wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int threads = wanted ? wanted : omp_get_max_threads();
    return MIN(threads, MAX_THREADS);
}

/* A memcpy that does not first read the target into the cache, which would cost a third more
 * traffic. The C library does that only for sizes far beyond one thread's share. */
static void stream_bytes(char *to, const char *from, size_t bytes) {
    size_t done = 0;
#ifdef __SSE2__
    done = MIN(round_up((uintptr_t)to, CACHE_LINE) - (uintptr_t)to, bytes);
    memcpy(to, from, done);
    for (; bytes - done >= CACHE_LINE; done += CACHE_LINE) {
        __builtin_prefetch(from + MIN(done + PREFETCH_BYTES, bytes), 0, 2);
        for (size_t k = done; k < done + CACHE_LINE; k += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + k), _mm_loadu_si128((const __m128i *)(from + k)));
    }
#endif
    memcpy(to + done, from + done, bytes - done);
}

static void copy_share(view to, view from, shape shape, int share, int shares) {
    size_t step = round_up(shape.row_bytes / shares + 1, BLOCK_ALIGNMENT), start = step * share;
    if (shape.rows == 1 && start < shape.row_bytes)
        stream_bytes(to.data + start, from.data + start, MIN(step, shape.row_bytes - start));
    int64_t end = shape.rows > 1 ? shape.rows * (share + 1) / shares : 0;
    for (int64_t row = shape.rows * share / shares; row < end; ++row)
        stream_bytes(row_at(&to, row), row_at(&from, row), shape.row_bytes);
#ifdef __SSE2__
    _mm_sfence();
#endif
}

void evm_copy_rows(view to, view from, shape shape, int threads) {
    size_t bytes = shape.rows * shape.row_bytes;
    if (to.pitch == shape.row_bytes && from.pitch == shape.row_bytes)
        shape = (struct shape){1, bytes, shape.name};
    if (bytes < PARALLEL_BYTES) {
        for (int64_t row = 0; row < shape.rows; ++row)
            memcpy(row_at(&to, row), row_at(&from, row), shape.row_bytes);
        return;
    }
#pragma omp parallel num_threads(threads)
    copy_share(to, from, shape, omp_get_thread_num(), omp_get_num_threads());
}
