/* Griewank's binomial checkpoints, which make the fewest states again. */
#include "cuda/program/listing.h"

/* The states that so many slots serve, if none is made more than `times`. */
static int64_t reach_of(int32_t slots, int32_t times) {
    int64_t ways = 1;
    for (int32_t k = 1; k <= times; ++k)
        ways = ways * (slots + k) / k;
    return ways - 1;
}

int32_t evm_hold_states(bool *held, int32_t wanted, int32_t slots) {
    int32_t start = 0;
    for (int32_t k = 1; k <= wanted; ++k) {
        if (held[k]) start = k;
        slots -= held[k];
    }
    for (int32_t at = start; at < wanted; --slots) {
        int32_t times = 1;
        while (reach_of(slots, times) < wanted - at)
            ++times;
        const int64_t least = times > 1 ? reach_of(slots, times - 2) + 1 : 1;
        at += (int32_t)MAX(wanted - at - reach_of(slots - 1, times), least);
        held[at] = true;
    }
    return start;
}
