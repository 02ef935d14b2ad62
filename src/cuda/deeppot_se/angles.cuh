/* se_e3, in which every two of a centre's neighbours add a term. A block is one warp, and takes a
 * position. It works on two types of neighbour at a time, whose moments it keeps on the chip.
 * If they are too many for that, it goes over the terms once for each window of them. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_ANGLES_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_ANGLES_CUH

#include "cuda/edges/energies.cuh"
#include "cuda/moments/tile.cuh"
#include "models/deeppot_se/tabulated.h"

/* Each SPLINE_ORDER lanes add one term at a time, to a copy of the moments that is their own. */
constexpr int MOMENT_COPIES = WARP / SPLINE_ORDER, STAGED_PITCH = SPLINE_ORDER + 1;

constexpr int ANGLE_WINDOW = 384;

struct angle_room {
    quartet *em;      /* of the chosen neighbours, by type; the first number is 0 */
    int32_t *sources; /* their places in the row */
    int32_t *starts;  /* [ntypes + 1] */
    number *moments;  /* or the gradient with respect to them */
    quartet *by_em;   /* on the way back */
    number *staged;   /* on the way up: each lane's term */
    bool crowded;
};

INLINE angle_room carve_angles(carver *from, const packed_tables *t, bool back) {
    angle_room room;
    room.em = CARVE(from, quartet, t->most_chosen);
    room.sources = CARVE(from, int32_t, t->most_chosen);
    room.starts = CARVE(from, int32_t, t->ntypes + 1);
    room.moments =
        CARVE(from, number, MIN(t->most_splines, ANGLE_WINDOW) * (back ? 1 : MOMENT_COPIES));
    room.by_em = CARVE(from, quartet, back ? t->most_chosen : 0);
    room.staged = CARVE(from, number, back ? 0 : WARP * STAGED_PITCH);
    return room;
}

static size_t angle_bytes(const packed_tables *t, bool back) {
    carver measure = {};
    carve_angles(&measure, t, back);
    return measure.used;
}

KERNEL_INLINE angle_room gather_angles(const packed_tables &t, int32_t type, const edge *row,
                                       int32_t count, bool back) {
    carver from = {(char *)tile_memory(), 0};
    angle_room room = carve_angles(&from, &t, back);
    const type_norm norm = norm_of(t.types[type]);
    int32_t crowding = 0;
    const int lane = lane_index();
    int32_t gathered = 0;
    ROLLED
    for (int32_t u = 0; u < t.ntypes; ++u) {
        if (lane == 0) room.starts[u] = gathered;
        ROLLED
        for (int32_t n = lane; n - lane < count; n += WARP) {
            const bool taken = n < count && row[n].type() == u && row[n].is_kept_by(t.selector);
            const unsigned lanes = __ballot_sync(ALL_LANES, taken);
            if (taken) room.sources[gathered + count_below(lanes, lane)] = n;
            gathered += __popc(lanes);
        }
    }
    if (lane == 0) room.starts[t.ntypes] = gathered;
    __syncwarp();
    ROLLED
    for (int32_t j = lane; j < gathered; j += WARP) {
        pair_record pair;
        measure_pair(t, row[room.sources[j]].d, pair);
        room.em[j] = terms_of(t, norm, pair).em;
        if (back) room.by_em[j] = {};
        const int32_t u = row[room.sources[j]].type();
        for (int32_t v = 0; v < t.ntypes && !back; ++v) {
            if (!t.sections[type * t.nsections + angular_section(u, v, false)].count) continue;
            crowding += crowding_of(t.types[type].limit, (float)pair.s);
            break;
        }
    }
    room.crowded = warp_sum(crowding) >= CROWDED;
    __syncwarp();
    return room;
}

/* The neighbours of two types, and a window of their moments. Those are numbered for x >= 0, as far
 * as these neighbours can reach, and then for the other sign. */
struct angle_group {
    const packed_section *sections;
    int32_t starts[2], counts[2];
    bool alike;
    number rate;
    int32_t positive;      /* moments */
    int32_t first, length; /* of the window */

    __device__ int32_t spline_of(int32_t place) const {
        const int32_t moment = first + place;
        return moment < positive ? sections[0].first + moment
                                 : sections[1].first + moment - positive;
    }
};

KERNEL_INLINE number s_for(const angle_group &g, number x) {
    return fmin(fabs(x) * g.rate, (number)LARGEST_S);
}

KERNEL_INLINE number largest_square(const quartet *em, int32_t count) {
    number largest = 0;
    for (int32_t j = lane_index(); j < count; j += WARP)
        largest = fmax(inner(em[j], em[j]), largest);
    return warp_max(largest);
}

template <typename Visitor>
KERNEL_INLINE void each_group(const packed_tables &t, int32_t type, const angle_room &room,
                              Visitor visit) {
    const int32_t *starts = room.starts;
    const number furthest = largest_square(room.em, starts[t.ntypes]) * (number)1.001;
    ROLLED
    for (int32_t u = 0; u < t.ntypes; ++u) {
        ROLLED
        for (int32_t v = 0; v <= u && starts[u] < starts[u + 1]; ++v) {
            const packed_section *s =
                t.sections + type * t.nsections + angular_section(u, v, false);
            if (starts[v] == starts[v + 1] || !s->count) continue;
            angle_group g = {s,
                             {starts[u], starts[v]},
                             {starts[u + 1] - starts[u], starts[v + 1] - starts[v]},
                             u == v,
                             (number)t.types[type].s_per_x};
            const packed_section own = s[lane_index() % 2];
            const int32_t used = find_spline(t, own, s_for(g, furthest)) - own.first + SPLINE_ORDER;
            g.positive = __shfl_sync(ALL_LANES, used, 0);
            const int32_t all = g.positive + __shfl_sync(ALL_LANES, used, 1);
            ROLLED
            for (; g.first + SPLINE_ORDER <= all; g.first += ANGLE_WINDOW - SPLINE_ORDER + 1) {
                g.length = min(all - g.first, ANGLE_WINDOW);
                visit(g);
                __syncwarp();
            }
        }
    }
}

struct angle_term {
    number s;
    int32_t spline;
    int32_t place; /* in the window; or -1 if another has it */
};

KERNEL_INLINE angle_term term_at(const packed_tables &t, const angle_group &g, number x) {
    const packed_section section = g.sections[x < 0];
    const number s = s_for(g, x);
    const int32_t spline = find_spline(t, section, s);
    const int32_t place = spline - section.first + (x < 0) * g.positive - g.first;
    return {s, spline, place + SPLINE_ORDER <= g.length ? max(place, -1) : -1};
}

/* Within a type, neighbour j meets the next half of the others, going round. */
KERNEL_INLINE void add_angles(const packed_tables &t, const angle_room &room,
                              const angle_group &g) {
    const int lane = lane_index(), n = g.counts[0];
    const int each = g.alike ? n / 2 + 1 : g.counts[1], team = lane / SPLINE_ORDER;
    number *own = room.moments + team * g.length;
    ROLLED
    for (int32_t first = 0; first < n * each; first += WARP) {
        const int32_t index = min(first + lane, n * each - 1), j = index / each,
                      step = index % each;
        const int32_t k = g.alike ? j + step - (j + step >= n) * n : step;
        const number x = inner(room.em[g.starts[0] + j], room.em[g.starts[1] + k]);
        /* Two that are half way round meet twice. */
        const int copies = 1 + (g.alike && step && 2 * step != n);
        const angle_term term = term_at(t, g, x);
        const bool adds = first + lane < n * each && term.place >= 0;
        if (!__any_sync(ALL_LANES, adds)) continue;
        const spline_values splines = splines_from(t, term.spline, term.s);
        for (int b = 0; b < SPLINE_ORDER; ++b)
            room.staged[lane * STAGED_PITCH + b] = adds ? copies * x * splines.value[b] : 0;
        __syncwarp();
        for (int turn = 0; turn < SPLINE_ORDER; ++turn) {
            const int32_t place = __shfl_sync(ALL_LANES, max(term.place, 0), turn, SPLINE_ORDER);
            own[place + lane % SPLINE_ORDER] +=
                room.staged[(team * SPLINE_ORDER + turn) * STAGED_PITCH + lane % SPLINE_ORDER];
            __syncwarp();
        }
    }
}

/* Adds the moments times their coefficients to the channels of `A` from `first_channel` on. */
KERNEL_INLINE void close_angles(const packed_tables &t, const angle_room &room,
                                const angle_group &g, int first_channel, quartet *A) {
    const int lane = lane_index(), c = min(first_channel + lane, t.channels - 1);
    const number *coefficients = (const number *)t.forward + c;
    number sum = 0;
    ROLLED
    for (int32_t first = 0; first < g.length; first += WARP) {
        number moment = 0;
        for (int copy = 0; copy < MOMENT_COPIES && first + lane < g.length; ++copy)
            moment += room.moments[copy * g.length + first + lane];
        const unsigned used = __ballot_sync(ALL_LANES, moment != 0);
        const int end = WARP - __clz((int)used);
#pragma unroll 4
        for (int b = max(__ffs((int)used) - 1, 0); b < end; ++b)
            sum = fma(__shfl_sync(ALL_LANES, moment, b),
                      __ldg(coefficients + (int64_t)g.spline_of(first + b) * t.channels), sum);
    }
    if (first_channel + lane < t.channels) A[c][LINEAR_COLUMN] += sum;
}

static __global__ void __launch_bounds__(WARP)
    embed_angles(const __grid_constant__ packed_tables t,
                 const __grid_constant__ work_chunk chunk) {
    follow_previous_kernel();
    const type_span span = span_at({chunk.counts, t.ntypes}, chunk.granule, (int32_t)blockIdx.x);
    if (span.count <= 0) return;
    const int32_t own = number_at(chunk, span, 0);
    const angle_room room =
        gather_angles(t, span.type, edges_of(chunk, own), chunk.centres[own].count, false);
    quartet *A = chunk.embedded + (int64_t)blockIdx.x * t.channel_patches * PATCH;
    for (int c = lane_index(); c < t.channels; c += WARP)
        A[c] = {};
    if (room.crowded && lane_index() == 0) chunk.notes[own].crowded = true;
    if (room.crowded) return;
    each_group(t, span.type, room, [&](const angle_group &g) {
        for (int k = lane_index(); k < MOMENT_COPIES * g.length; k += WARP)
            room.moments[k] = 0;
        __syncwarp();
        add_angles(t, room, g);
        for (int first = 0; first < t.channels; first += WARP)
            close_angles(t, room, g, first, A);
    });
}

/* A lane takes a neighbour, and goes through all its terms. Each is thus worked out twice, but no
 * two lanes add to one sum. */
KERNEL_INLINE void pull_group(const packed_tables &t, const angle_room &room, const angle_group &g,
                              const number *by_D) {

    ROLLED
    for (int32_t b = lane_index(); b < g.length; b += WARP) {
        const number *coefficients = (const number *)t.backward + g.spline_of(b);
        number sum = 0;
#pragma unroll 4
        for (int64_t c = 0; c < t.channels; ++c)
            sum = fma(by_D[c], __ldg(coefficients + c * t.nsplines), sum);
        room.moments[b] = g.alike ? 2 * sum : sum;
    }
    __syncwarp();
    ROLLED
    for (int32_t n = lane_index(); n < g.counts[0] + (g.alike ? 0 : g.counts[1]); n += WARP) {
        const bool second = n >= g.counts[0];
        const int32_t j = second ? g.starts[1] + n - g.counts[0] : g.starts[0] + n;
        const quartet own = room.em[j], *other = room.em + (second ? g.starts[0] : g.starts[1]);
        quartet sum = room.by_em[j];
        ROLLED
        for (int32_t left = second ? g.counts[0] : g.counts[1]; left > 0; --left, ++other) {
            const angle_term term = term_at(t, g, inner(own, *other));
            if (term.place < 0) continue;
            const spline_values splines = splines_from(t, term.spline, term.s);
            const number *by = room.moments + term.place;
            number value = 0, slope = 0;
            for (int b = 0; b < SPLINE_ORDER; ++b) {
                value = fma(splines.value[b], by[b], value);
                if (b) slope = fma(splines.step[b - 1], by[b] - by[b - 1], slope);
            }
            add_multiple(sum, fma(term.s * (SPLINE_ORDER - 1), slope, value), *other);
        }
        room.by_em[j] = sum;
    }
}

static __global__ void __launch_bounds__(WARP)
    pull_angles(const __grid_constant__ job job, const __grid_constant__ packed_tables t,
                const __grid_constant__ work_chunk chunk,
                const __grid_constant__ network_shape fitting,
                const __grid_constant__ settle_args args) {
    __shared__ sink_buffer buffer;
    follow_previous_kernel();
    const type_span span = span_at({chunk.counts, t.ntypes}, chunk.granule, (int32_t)blockIdx.x);
    if (span.count <= 0 || !chunk.notes[number_at(chunk, span, 0)].sound) return;
    const chunk_centre c = chunk.centres[number_at(chunk, span, 0)];
    const edge *row = edges_of(chunk, number_at(chunk, span, 0));
    const type_norm norm = norm_of(t.types[span.type]);
    const angle_room room = gather_angles(t, span.type, row, c.count, true);
    const number *by_D =
        input_gradient(chunk, fitting, fitting_row(chunk, (int32_t)blockIdx.x)) + t.first_stored;
    each_group(t, span.type, room, [&](const angle_group &g) { pull_group(t, room, g, by_D); });

    const force_sink sink = {job, args.sums.atoms, args.summation, buffer, lane_index()};
    real own[SHARE_WIDTH] = {};
    ROLLED
    for (int32_t j = sink.lane; j - sink.lane < room.starts[t.ntypes]; j += WARP) {
        pair_record pair = {{}, 0, 0, -1, 0};
        real share[SHARE_WIDTH] = {};
        if (j < room.starts[t.ntypes]) {
            measure_pair(t, row[room.sources[j]].d, pair);
            pair.atom = row[room.sources[j]].atom;
            force_from(norm, pair, terms_of(t, norm, pair), room.by_em[j], 0, share);
        }
        const real d[3] = {pair.d[0], pair.d[1], pair.d[2]};
        split_share(&job, d, share, own);
        add_neighbor_shares(sink, pair.atom, share);
    }
    add_own_share(sink, c.atom, own);
}

#endif
