/* The search of a call too small to fill the GPU, whose time is all latency.
 *
 * A whole block takes a centre, with a thread for each atom and then for each neighbour, and hands
 * the row to a consumer as rows.cuh describes. It reads the caller's arrays itself, so no kernel
 * comes before it. Each row has an entry of its own for faults. */
#ifndef ENVMAT_CUDA_SEARCH_FEW_ROWS_CUH
#define ENVMAT_CUDA_SEARCH_FEW_ROWS_CUH

#include "cuda/search/check.cuh"
#include "cuda/search/select.cuh"

constexpr int FEW_WARPS = 6, FEW_THREADS = FEW_WARPS * WARP;
/* The work grows with the square of these. Beyond them, bins and buckets win. */
constexpr int FEW_ATOMS = 1024, FEW_SLOTS = 512;

struct few_args {
    real rcut2;
    row_layout layout;
    uint32_t first;
};

/* What the threads of a block share, besides the row. */
struct few_state {
    struct lattice lattice;
    fault_key fault;
    int32_t length;
    outcome result;
    findings found;
};

/* A centre in its frame. */
struct few_centre : centre {
    const struct job &job;
    const struct lattice &lattice;
    view coord, atype;
    atom own;
    extent span;

    __device__ atom load(int32_t i, extent &seen) const {
        seen = empty_extent();
        return load_atom(&job, &lattice, &coord, &atype, i, &seen);
    }
};

/* The shifts that may bring an atom within reach, numbered in lexicographic order. */
struct image_box {
    int32_t first[3];
    uint32_t count[3];

    __device__ uint32_t size() const { return count[0] * count[1] * count[2]; }
    __device__ void shift_of(uint32_t image, int32_t shift[3]) const {
        for (int k = 2; k > 0; image /= count[k--])
            shift[k] = first[k] + (int32_t)(image % count[k]);
        shift[0] = first[0] + (int32_t)image;
    }
};

KERNEL_INLINE image_box images_in_reach(const few_centre &c, const extent &other) {
    extent pair = c.span;
    merge_extent(&pair, &other);
    double reach = search_reach(&c.lattice, &pair, c.job.descriptor.rcut);
    image_box box = {{0, 0, 0}, {1, 1, 1}};
    for (int k = 0; k < 3; ++k) {
        if (!(c.lattice.periodic >> k & 1)) continue;
        double middle = c.span.low[k] - other.low[k], range = reach * c.lattice.inverse_height[k];
        box.first[k] = (int32_t)ceil(middle - range);
        box.count[k] = (int32_t)floor(middle + range) + 1 - box.first[k];
    }
    return box;
}

/* Every thread calls this, and those whose neighbour is `within` rcut append it. */
KERNEL_INLINE void append_together(const row<true> &r, few_state &shared, const descriptor &desc,
                                   int32_t &length, const neighbor &n, bool within) {
    int32_t arriving = __syncthreads_count(within);
    if (length + arriving > r.at.capacity) {
        if (threadIdx.x < WARP) length = drop_hopeless(r, length, desc);
        if (threadIdx.x == 0) shared.length = length;
        __syncthreads();
        length = shared.length;
        __syncthreads();
    }
    if (within) put_neighbor(r, atomicAdd(&shared.length, 1), n);
    length += arriving;
}

/* Checks every atom of the frame and tries its images, which in a tiny frame several threads share.
 * Returns the row's length. */
KERNEL_INLINE int32_t try_all_atoms(const row<true> &r, few_state &shared, const few_centre &c,
                                    real rcut2) {
    const uint32_t sharers = max(FEW_THREADS / c.natoms, 1);
    int32_t length = 0;
    ROLLED
    for (int32_t first = 0; first < c.natoms; first += FEW_THREADS) {
        int32_t j = first + (int32_t)(threadIdx.x / sharers);
        extent seen;
        atom other = c.load(min(j, c.natoms - 1), seen);
        if (seen.fault) atomicMax(&shared.fault, seen.fault);
        image_box box = {};
        if (j < c.natoms && other.id >= 0 && c.type >= 0) box = images_in_reach(c, seen);
        ROLLED
        for (uint32_t image = threadIdx.x % sharers; __syncthreads_or(image < box.size());
             image += sharers) {
            neighbor n = {{0, j, image, other.id}};
            bool within = false;
            if (image < box.size()) {
                int32_t cells[3];
                box.shift_of(image, cells);
                const real shift[3] = {(real)cells[0], (real)cells[1], (real)cells[2]};
                for (int k = 0; k < 3; ++k)
                    n.d[k] = DISPLACEMENT(other.x[k], c.own.x[k], shift, c.lattice.cell, k);
                real r2 = SQUARED_LENGTH(n.d);
                n.r2_bits = __float_as_uint((float)r2);
                within = r2 <= rcut2 && ((j ^ c.index) | cells[0] | cells[1] | cells[2]);
            }
            append_together(r, shared, c.job.descriptor, length, n, within);
        }
    }
    return length;
}

/* Each neighbour finds its slot by counting those that come before it. */
KERNEL_INLINE void rank_all_pairs(const row<true> &r, int32_t length, const descriptor &desc,
                                  outcome &result) {
    auto key = [](const neighbor_label &n) {
        return (unsigned __int128)((uint64_t)n.r2_bits << 32 | (uint32_t)n.index) << 32 |
               n.tiebreak;
    };
    ROLLED
    for (int32_t k = (int32_t)threadIdx.x; k < length; k += FEW_THREADS) {
        const neighbor_label own = r.label(k);
        int32_t rank = 0, rank_in_type = 0;
#pragma unroll 8
        for (int32_t n = 0; n < length; ++n) {
            const neighbor_label other = r.label(n);
            bool before = key(other) < key(own);
            rank += before;
            rank_in_type += before & (other.type == own.type);
        }
        atomicAdd(&r.counts()[own.type].found, 1);
        if (rank == 0) result.nearest = k;
        ROLLED
        for (int32_t n = 0; n < length && desc.ties_by_direction; ++n) {
            const neighbor_label other = r.label(n);
            if (other.r2_bits != own.r2_bits || n == k) continue;
            const int change = wins_tie(r, desc, n, k) - (key(other) < key(own));
            rank += change;
            if (other.type == own.type) rank_in_type += change;
        }
        if (!is_selected(&desc, own.type, rank_in_type, rank)) continue;
        int32_t slot = slot_of(&desc, own.type, rank_in_type, rank);
        if (slot < 0) continue;
        r.slots()[slot] = (int16_t)k;
        atomicAdd(&result.placed, 1);
    }
}

/* The shift of the row's neighbour number k. */
KERNEL_INLINE void few_shift(const row<true> &r, const few_centre &c, int32_t k, int32_t shift[3]) {
    extent seen;
    c.load(r.label(k).index, seen);
    images_in_reach(c, seen).shift_of(r.label(k).tiebreak, shift);
}

/* All warps but the first do this, while one of its threads works out the lattice. */
template <typename Consumer>
KERNEL_INLINE void begin_few(const row<true> &r, const job &job, const search_scratch &s,
                             const Consumer &consumer) {
    constexpr int HELPERS = FEW_THREADS - WARP;
    const int helper = (int)threadIdx.x - WARP;
    for (int slot = helper; slot < padded_slots(&job.descriptor); slot += HELPERS)
        r.slots()[slot] = (int16_t)r.blank();
    for (int t = helper; t < job.descriptor.ntypes; t += HELPERS)
        r.counts()[t] = {};
    for (int t = helper; t <= job.descriptor.nsections; t += HELPERS)
        r.sections()[t] = job.descriptor.section_start[t];
    if (helper == 0) put_neighbor(r, r.blank(), {{0, -1, 0, job.descriptor.ntypes}});
    consumer.prepare(job, s, (int64_t)blockIdx.x * HELPERS + helper, (int64_t)gridDim.x * HELPERS);
}

template <typename Consumer>
static __global__ void __launch_bounds__(FEW_THREADS, 4)
    search_few_rows(const __grid_constant__ job job, const __grid_constant__ search_scratch s,
                    const __grid_constant__ few_args args,
                    const __grid_constant__ Consumer consumer) {
    extern __shared__ __align__(ROW_ALIGNMENT) char on_chip[];
    __shared__ few_state shared;

    const row<true> r = {args.layout, on_chip, lane_index()};
    const int warp = uniform((int32_t)threadIdx.x / WARP);
    const row_place place = place_of(job.layout, args.first + blockIdx.x, r.lane);
    const frame_span frame = frame_at(&job.layout, place.frame);
    follow_previous_kernel();
    if (threadIdx.x == 0) shared = {lattice_of(&job, &frame)};
    if (warp > 0) begin_few(r, job, s, consumer);
    __syncthreads();

    few_centre c = {{place},
                    job,
                    shared.lattice,
                    frame_input(&job, &frame, IN_COORD),
                    frame_input(&job, &frame, IN_ATYPE)};
    c.own = c.load(c.index, c.span);
    c.type = c.own.id;
    int32_t length = try_all_atoms(r, shared, c, args.rcut2);
    if (!consumer.needs_slots(job)) {
        __syncthreads();
        outcome kept = {};
        if (warp == 0 && keep_all(r, length, job.descriptor, false, kept) && r.lane == 0)
            shared.result = kept;
        __syncthreads();
    }
    if (consumer.needs_slots(job) || !shared.result.unsorted)
        rank_all_pairs(r, length, with_own_sections(r, job.descriptor), shared.result);
    __syncthreads();

    /* The last warp keeps the books, since most rows leave it no slots to write. */
    const bool clerk = warp == FEW_WARPS - 1;
    outcome result = shared.result;
    if (clerk) check_row(r, job, s, c.row, result, shared.found);
    if (__syncthreads_or(result.fault)) c.type = FAULTY_ATOM;
    if (clerk && r.lane == 0) {
        s.faults[c.row] = MAX(make_fault_key(c.index, result.fault), shared.fault);
        if (result.fault || shared.fault) report_faulty_frame(s, c.frame);
    }
    if (clerk) add_to_tally(r, job, s, shared.found);
    if (c.type >= 0)
        consumer.take_together(r, c, result, warp);
    else
        consumer.take_blank(job, c, (int)threadIdx.x, FEW_THREADS);
}

#endif
