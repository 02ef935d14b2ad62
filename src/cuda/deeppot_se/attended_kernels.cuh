/* The kernels around a part's attention layers: from edges to records and from A to D, and back. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_ATTENDED_KERNELS_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_ATTENDED_KERNELS_CUH

#include "cuda/attention/chunk.cuh"
#include "cuda/deeppot_se/packed.h"
#include "cuda/moments/backward.cuh"
#include "cuda/moments/forward.cuh"
#include "models/deeppot_se/attended_slot.h"
#include "tabulate/bspline.h"

constexpr int CENTRE_BLOCKS = 6; /* on a multiprocessor, so that a chunk takes one wave */

struct attended_args {
    const model_part *part;
    const attended_section *sections;
    const crowding_limit *limits;
    int32_t ntypes, selector;
    attention_chunk rows;
};

KERNEL_INLINE attended_record record_for(const attended_args &args, int32_t type, const edge &e,
                                         int32_t index, double *s) {
    const slot_geometry g = place_slot(args.part, type, e.d);
    const attended_section section = args.sections[type * args.ntypes + e.type()];
    const spline_window window = splines_at(section.knots, section.count, *s = g.s.value, false);
    double terms[SLOT_TERMS];
    form_terms(args.part, &g, terms);
    attended_record r = {{}, {}, {}, {}, section.first_row + window.first, index};
    for (int k = 0; k < 4; ++k) {
        r.em[k] = (number)terms[EM_TERM + k];
        r.pairing[k] = (number)terms[DIRECTION_TERM + k];
    }
    for (int k = 0; k < SPLINE_ORDER; ++k) {
        r.values[k] = (number)window.values[k];
        r.slopes[k] = (number)window.slopes[k];
    }
    return r;
}

/* Records are sorted by type and roughly by distance, so that a tile shares most of its
 * coefficients. A key has those two above the edge's place in its row. */
constexpr int PLACE_BITS = 16, DISTANCE_BITS = 9;

KERNEL_INLINE uint32_t sorting_key(const edge &e, int32_t place, double rcut) {
    constexpr int STEPS = (1 << DISTANCE_BITS) - 1;
    const int distance = min((int)((float)e.r2() * (STEPS / (float)(rcut * rcut))), STEPS);
    return (uint32_t)(e.type() << DISTANCE_BITS | distance) << PLACE_BITS | place;
}

/* Writes a centre's records and its row, and returns how many slots it takes. */
KERNEL_INLINE int32_t list_records(const attended_args &args, const work_chunk &chunk, int32_t type,
                                   int32_t own, int32_t position) {
    __shared__ uint32_t all_keys[CENTRE_WARPS][MOST_ATTENDED];
    uint32_t *keys = all_keys[threadIdx.x / WARP];
    const model_part *p = args.part;
    const edge *row = edges_of(chunk, own);
    const int32_t edges = chunk.centres[own].count, lane = lane_index();
    int32_t count = 0, masked = 0, weight = 0;
    ROLLED
    for (int32_t n = lane; n - lane < edges; n += WARP) {
        const edge e = row[min(n, edges - 1)];
        const pair_rule rule =
            n < edges && e.is_kept_by(args.selector) ? rule_of(p, type, e.type()) : PAIR_DROPPED;
        const unsigned attending = __ballot_sync(ALL_LANES, rule == PAIR_NORMAL);
        const int32_t place = count + count_below(attending, lane);
        if (rule == PAIR_NORMAL && place < args.rows.most)
            keys[place] = sorting_key(e, n, p->choice.rcut);
        count += __popc(attending);
        masked += rule == PAIR_MASKED;
    }
    __syncwarp();
    bool crowded = count > args.rows.most || edges > 1 << PLACE_BITS;
    attended_record *records = args.rows.records + (int64_t)own * args.rows.most;
    float largest = 0;
    ROLLED
    for (int32_t k = lane; k < count && !crowded; k += WARP) {
        const uint32_t key = keys[k];
        int32_t rank = 0;
        for (int32_t other = 0; other < count; ++other)
            rank += keys[other] < key;
        const int32_t n = (int32_t)(key % (1U << PLACE_BITS));
        double s;
        const attended_record r = records[rank] = record_for(args, type, row[n], n, &s);
        weight += crowding_of(args.limits[type], (float)s);
        largest = fmaxf((float)r.pairing[3], largest);
    }
    crowded |= warp_sum(weight) >= CROWDED;
    const int32_t listed = crowded || chunk.notes[own].overflows ? 0 : count;
    if (lane < (-listed & (PATCH - 1))) records[listed + lane] = {};
    largest = warp_max(largest);
    if (lane == 0 && crowded) chunk.notes[own].crowded = true;
    if (lane == 0 && edges >= 0)
        args.rows.rows[own] = {listed, count_idle(p, count), position, largest};
    return count + warp_sum(masked);
}

/* A warp takes a position, and starts its A with the unused slots. */
static __global__ void __launch_bounds__(CENTRE_THREADS, CENTRE_BLOCKS)
    list_attended(const __grid_constant__ attended_args args,
                  const __grid_constant__ work_chunk chunk) {
    follow_previous_kernel();
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread < 2) args.rows.claimed[thread] = 0;
    if (thread < chunk.nrows && chunk.centres[thread].count < 0) args.rows.rows[thread] = {};
    const int32_t position = warp_in_grid();
    if (position >= positions_for(args.ntypes, chunk)) return;
    const type_span span = span_at({chunk.counts, args.ntypes}, chunk.granule, position);
    const int32_t taken =
        span.count > 0 ? list_records(args, chunk, span.type, number_at(chunk, span, 0), position)
                       : 0;
    for (int32_t k = lane_index(); k < 4 * args.rows.pitch; k += WARP)
        args.rows.A[(int64_t)position * args.rows.pitch + k / 4][k % 4] =
            span.count > 0 && k / 4 < args.part->channels
                ? (number)unused_share(args.part, span.type, taken, k % 4, k / 4)
                : 0;
}

/* A block takes a tile of centres from A to the fitting network's inputs, or `back` to dE/dA. */
static __global__ void __launch_bounds__(TILE_THREADS, tile_blocks(1))
    form_attended(const __grid_constant__ packed_tables t, const __grid_constant__ work_chunk chunk,
                  const __grid_constant__ network_shape f, bool back) {
    follow_previous_kernel();
    if (span_at({chunk.counts, t.ntypes}, chunk.granule, (int32_t)blockIdx.x * PATCH).count <= 0)
        return;
    const int64_t pitch = t.channel_patches * PATCH, first = (int64_t)blockIdx.x * PATCH,
                  row = first + threadIdx.x / HALF_WARP;
    if (back) {
        pull_descriptor<1>(t, t.channels, input_gradient(chunk, f, row) + t.first_stored,
                           chunk.embedded + row * pitch, chunk.embedded_gradient + row * pitch);
        if (chunk.by_vectors)
            pull_vectors<1>(chunk, row, t.channels, chunk.embedded_gradient + row * pitch);
    } else {
        write_inputs<1, false>(
            t, t.channels, chunk.embedded + first * pitch, (int)pitch,
            (word *)chunk.inputs +
                ((int64_t)blockIdx.x * f.input_patches + t.first_stored / PATCH) * OPERAND_WORDS);
    }
}

/* A warp takes a centre from the gradients of its records to forces. */
static __global__ void __launch_bounds__(CENTRE_THREADS, CENTRE_BLOCKS)
    push_attended(const __grid_constant__ job job, const __grid_constant__ attended_args args,
                  const __grid_constant__ work_chunk chunk,
                  const __grid_constant__ settle_args results) {
    __shared__ sink_buffer buffers[CENTRE_WARPS];
    follow_previous_kernel();
    const int64_t own = warp_in_grid();
    const int32_t count = own < chunk.nrows ? uniform(args.rows.rows[own].count) : 0;
    if (!count || !chunk.notes[own].sound) return;
    const force_sink sink = {job, results.sums.atoms, results.summation,
                             buffers[threadIdx.x / WARP], lane_index()};
    double on_centre[SHARE_WIDTH] = {};
    ROLLED
    for (int32_t k = sink.lane; k - sink.lane < count; k += WARP) {
        const int64_t at = own * args.rows.most + min(k, count - 1);
        const edge e = edges_of(chunk, (int32_t)own)[args.rows.records[at].edge];
        const record_gradient &given = args.rows.gradients[at];
        double by[GRADIENT_TERMS], share[SHARE_WIDTH];
        for (int term = 0; term < 4; ++term) {
            by[EM_TERM + term] = given.em[term];
            by[DIRECTION_TERM + term] = given.pairing[term];
        }
        by[ARGUMENT_TERM] = given.s;
        model_neighbor n = {{e.d[0], e.d[1], e.d[2]}};
        pull_terms(args.part, chunk.notes[own].type, by, &n);
        for (int a = 0; a < 3; ++a)
            share[a] = k < count ? -n.gradient[a] : 0;
        split_share(&job, e.d, share, on_centre);
        add_neighbor_shares(sink, k < count ? e.atom : -1, share);
    }
    add_own_share(sink, chunk.centres[own].atom, on_centre);
}

#endif
