/* The force sink. A call's first kernel clears it, warps add shares to it in each of passes_of(job)
 * passes over the rows, and deliver.cuh writes the results. */
#ifndef ENVMAT_CUDA_FORCES_SINK_CUH
#define ENVMAT_CUDA_FORCES_SINK_CUH

#include "common/forces/share.h"
#include "cuda/warp.cuh"

/* The caller is thread `first` of `step`. */
KERNEL_INLINE void clear_sums(const job &job, const force_sums &sums, int64_t first, int64_t step) {
    constexpr int WORDS = offsetof(accumulator, terms) / sizeof(int4);
    for (int64_t k = first; k < job.layout.natoms * WORDS; k += step) {
        int4 *word = (int4 *)(sums.atoms + k / WORDS) + k % WORDS;
        *word = make_int4(0, 0, 0, 0);
        if (job.deterministic) word[WORDS] = make_int4(0, 0, 0, 0); /* only it has counts */
    }
}

/* A warp's shared memory. */
struct alignas(16) sink_buffer {
    double values[WARP * (SHARE_WIDTH + 1)];
    accumulator *targets[WARP];
};

/* The sink as one warp sees it. All lanes make each call. */
struct force_sink {
    const struct job &job;
    accumulator *sums; /* from which indices count */
    enum summation summation;
    sink_buffer &buffer;
    int lane;
};

/* Adds each lane's share to atom `j`, unless that is negative. The shares are first transposed, so
 * that neighbouring lanes add to one atom and their atomics travel together. */
template <int WIDTH>
KERNEL_INLINE void scatter(const force_sink &sink, int32_t j, const real *share) {
    constexpr int STRIDE = WIDTH | 1;
    double values[WIDTH];
    for (int k = 0; k < WIDTH; ++k)
        values[k] = share[k];
    if (sink.summation == SUM_MEASURE) {
        if (j < 0) return;
        atomicAdd(&sink.sums[j].terms, 1);
        raise_to(&sink.sums[j].exponent[0], largest_exponent(values, FORCE_WIDTH));
        if (WIDTH > FORCE_WIDTH)
            raise_to(&sink.sums[j].exponent[1],
                     largest_exponent(values + FORCE_WIDTH, WIDTH - FORCE_WIDTH));
        return;
    }
    bool fixed = sink.summation == SUM_FIXED;
    unsigned lanes = __ballot_sync(ALL_LANES, j >= 0);
    if (j >= 0) {
        if (fixed) {
            double scales[2] = {fixed_scale(&sink.sums[j], 0),
                                fixed_scale(&sink.sums[j], FORCE_WIDTH)};
            for (int k = 0; k < WIDTH; ++k)
                values[k] =
                    __longlong_as_double((long long)to_fixed(values[k], scales[k >= FORCE_WIDTH]));
        }
        int place = count_below(lanes, sink.lane);
        sink.buffer.targets[place] = &sink.sums[j];
        for (int k = 0; k < WIDTH; ++k)
            sink.buffer.values[place * STRIDE + k] = values[k];
    }
    __syncwarp();
    constexpr int AT_ONCE = WARP / WIDTH;
    const int component = sink.lane % WIDTH, end = sink.lane < AT_ONCE * WIDTH ? __popc(lanes) : 0;
    auto each_share = [&](auto add) {
#pragma unroll 4
        for (int place = sink.lane / WIDTH; place < end; place += AT_ONCE) {
            accumulator *target = sink.buffer.targets[place];
            __builtin_assume(__isGlobal(target));
            add(target, sink.buffer.values[place * STRIDE + component]);
        }
    };
    if (fixed)
        each_share([=](accumulator *a, double bits) {
            atomicAdd(&a->sum.fixed[component], (unsigned long long)__double_as_longlong(bits));
        });
    else
        each_share(
            [=](accumulator *a, double value) { atomicAdd(&a->sum.floating[component], value); });
    __syncwarp();
}

/* Adds each lane's share, from split_share, to atom `j`, unless that is negative. */
KERNEL_INLINE void add_neighbor_shares(const force_sink &sink, int32_t j, const real *share) {
    if (has(&sink.job, OUT_ATOM_VIRIAL))
        scatter<SHARE_WIDTH>(sink, j, share);
    else
        scatter<FORCE_WIDTH>(sink, j, share);
}

KERNEL_INLINE bool centre_takes_virial(const force_sink &sink) {
    return has(&sink.job, OUT_VIRIAL) && !has(&sink.job, OUT_ATOM_VIRIAL);
}

/* Adds up what split_share has left in each group of lanes for its centre `i`, unless that is
 * negative. */
template <int LANES = WARP>
KERNEL_INLINE void add_own_share(const force_sink &sink, int32_t i, real *own) {
    const bool takes_virial = centre_takes_virial(sink);
    for (int k = 0; k < SHARE_WIDTH; ++k)
        if (k < FORCE_WIDTH || takes_virial) own[k] = lane_sum<LANES>(own[k]);
    if (takes_virial)
        scatter<SHARE_WIDTH>(sink, sink.lane % LANES ? -1 : i, own);
    else
        scatter<FORCE_WIDTH>(sink, sink.lane % LANES ? -1 : i, own);
}

/* The same for whole shares. */
KERNEL_INLINE void add_to_centre(const force_sink &sink, int32_t i, real *own) {
    for (int k = 0; k < SHARE_WIDTH; ++k)
        own[k] = warp_sum(own[k]);
    scatter<SHARE_WIDTH>(sink, sink.lane ? -1 : i, own);
}

/* Another way to feed the sink, for half a warp to a centre, which needs few registers: lane k of
 * each half keeps only component k of the centre's share, in `own`. Each lane brings the force on
 * atom `j`, which is at `d`; or zeros, and a negative `j`. */
KERNEL_INLINE void add_pairs(const force_sink &sink, int32_t j, const real force[3],
                             const real d[3], double &own) {
    constexpr int STRIDE = 7;
    double *pairs = sink.buffer.values;
    for (int k = 0; k < 3; ++k) {
        pairs[sink.lane * STRIDE + k] = force[k];
        pairs[sink.lane * STRIDE + 3 + k] = d[k];
    }
    pairs[sink.lane * STRIDE + 6] = -1;
    __syncwarp();
    const int component = min(sink.lane % HALF_WARP, SHARE_WIDTH - 1),
              virial = component - FORCE_WIDTH;
    const double *first = pairs + (sink.lane & HALF_WARP) * STRIDE;
    const double *a = first + (virial < 0 ? component : virial / 3),
                 *b = first + (virial < 0 ? 6 : 3 + virial % 3);
    for (int k = 0; k < HALF_WARP; ++k)
        own = fma(a[k * STRIDE], b[k * STRIDE], own);
    __syncwarp();
    real share[SHARE_WIDTH];
    for (int k = 0; k < SHARE_WIDTH; ++k)
        share[k] = k < FORCE_WIDTH ? force[k] : force[k / 3 - 1] * d[k % 3];
    add_neighbor_shares(sink, j, share);
}

/* Adds what add_pairs has left for each half's centre `i`, unless that is negative. */
KERNEL_INLINE void add_centres(const force_sink &sink, int32_t i, double own) {
    const bool takes_virial = centre_takes_virial(sink);
    if (sink.summation == SUM_FLOATING) {
        const int component = sink.lane % HALF_WARP;
        if (i >= 0 && component < (takes_virial ? SHARE_WIDTH : FORCE_WIDTH))
            atomicAdd(&sink.sums[i].sum.floating[component], own);
        return;
    }
    real share[SHARE_WIDTH];
    for (int k = 0; k < SHARE_WIDTH; ++k)
        share[k] = __shfl_sync(ALL_LANES, own, k, HALF_WARP);
    if (takes_virial)
        scatter<SHARE_WIDTH>(sink, sink.lane % HALF_WARP ? -1 : i, share);
    else
        scatter<FORCE_WIDTH>(sink, sink.lane % HALF_WARP ? -1 : i, share);
}

/* For a centre that is virtual (`value` 0) or at fault (NaN). */
KERNEL_INLINE void add_blank_share(const force_sink &sink, int32_t i, real value) {
    real share[SHARE_WIDTH];
    for (real &component : share)
        component = value;
    scatter<SHARE_WIDTH>(sink, sink.lane ? -1 : i, share);
}

/* Makes the energy and the sums of a centre at fault NaN. One thread calls this, in every pass. */
KERNEL_INLINE void spoil_atom(accumulator *a, summation how) {
    a->energy = NAN;
    for (int k = 0; k < SHARE_WIDTH && how == SUM_FLOATING; ++k)
        atomicAdd(&a->sum.floating[k], (double)NAN);
    for (int k = 0; k < 2 && how == SUM_MEASURE; ++k)
        atomicMax(&a->exponent[k], (uint32_t)NOT_FINITE_EXPONENT);
}

#endif
