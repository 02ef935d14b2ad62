#include "core/threads.h"

#include <omp.h>
#include <pthread.h>

enum { MAX_THREADS = 1024, COPY_GRAIN = 1 << 19 };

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

static void copy_share(table to, table from, shape shape, int share, int shares) {
    if (shape.rows == 1 || (to.pitch == shape.row_bytes && from.pitch == shape.row_bytes)) {
        size_t bytes = shape.rows * shape.row_bytes;
        size_t step = round_up(bytes / shares + 1, BLOCK_ALIGNMENT), start = step * share;
        if (start < bytes) memcpy(to.data + start, from.data + start, MIN(step, bytes - start));
        return;
    }
    int64_t end = shape.rows * (share + 1) / shares;
    for (int64_t row = shape.rows * share / shares; row < end; ++row)
        memcpy(row_at(&to, row), row_at(&from, row), shape.row_bytes);
}

void evm_copy_rows(table to, table from, shape shape, int threads) {
    threads = threads_for(threads, shape.rows * (int64_t)shape.row_bytes, COPY_GRAIN);
    if (threads == 1) {
        copy_share(to, from, shape, 0, 1);
        return;
    }
#pragma omp parallel num_threads(threads)
    copy_share(to, from, shape, omp_get_thread_num(), omp_get_num_threads());
}
