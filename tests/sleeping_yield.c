/* Preloaded into the ranks of MPI, which outnumber the cores. One that waits for another calls this
 * in a loop, and would otherwise take a core from those that work. */
#include <sched.h>
#include <time.h>

int sched_yield(void) {
    return nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}
