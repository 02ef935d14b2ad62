/* The environment matrix of a call too small to fill the GPU, whose time is all latency.
 *
 * A whole block takes a centre, with a thread for each atom, then for each neighbour, then for each
 * slot. It reads the caller's arrays itself, so no kernel comes before it. Each row is a part of
 * its frame, with an entry of its own for faults. */
#ifndef ENVMAT_CUDA_FEW_ROWS_CUH
#define ENVMAT_CUDA_FEW_ROWS_CUH

#include "cuda/kernels/judge.cuh"
#include "cuda/kernels/select.cuh"
#include "cuda/kernels/write_row.cuh"

constexpr int FEW_WARPS = 6, FEW_THREADS = FEW_WARPS * WARP;
/* The work grows with the square of these. Beyond them, bins and buckets win. */
constexpr int FEW_ATOMS = 1024, FEW_SLOTS = 512;

struct few_args {
    struct cutoff cut;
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
    table coord, atype;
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
    double reach = search_reach(&c.lattice, &pair, c.job.model.rcut);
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
KERNEL_INLINE void append_together(const row<true> &r, few_state &shared, const model &m,
                                   int32_t &length, const neighbor &n, bool within) {
    int32_t arriving = __syncthreads_count(within);
    if (length + arriving > r.at.capacity) {
        if (threadIdx.x < WARP) length = drop_hopeless(r, length, m);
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
            append_together(r, shared, c.job.model, length, n, within);
        }
    }
    return length;
}

/* Each neighbour finds its slot by counting those that come before it. */
KERNEL_INLINE void rank_all_pairs(const row<true> &r, int32_t length, const model &m,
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
        if (!is_selected(&m, own.type, rank_in_type, rank)) continue;
        int32_t slot = slot_of(&m, own.type, rank_in_type, rank);
        if (slot < 0) continue;
        r.slots()[slot] = (int16_t)k;
        atomicAdd(&result.placed, 1);
    }
}

/* A warp writes the group of slots from `first`, but for their labels. */
template <int NCOL>
KERNEL_INLINE void write_group(const row<true> &r, const few_centre &c, const cutoff &cut,
                               int first, real *stage) {
    const job &job = c.job;
    int32_t slot = first + r.lane, k = r.slots()[slot];
    slot_group group = {c.row,          r.lane, first,  min(job.model.nnei - first, WARP),
                        k != r.blank(), stage,  nullptr};
    slot_norm n;
    for (int column = 0; column < NCOL; ++column)
        read_norm_item(&job, c.type, column, slot, &n.mean[column], &n.scale[column]);
    real d[3] = {r.d(k)[0], r.d(k)[1], r.d(k)[2]};
    slot_terms terms = evaluate_slot(&cut, d, group.used);
    write_optional(&group, &job.arrays[OUT_RIJ], 3, d);
    write_descriptor(&job, &group, &n, &terms, NCOL);
    if (!has(&job, OUT_SHIFT) || slot >= job.model.nnei) return;
    int32_t *shift = (int32_t *)row_at(&job.arrays[OUT_SHIFT], c.row) + 3 * slot;
    shift[0] = shift[1] = shift[2] = 0;
    if (!group.used) return;
    extent seen;
    c.load(r.label(k).index, seen);
    images_in_reach(c, seen).shift_of(r.label(k).tiebreak, shift);
}

/* All warps but the first do this, while one of its threads works out the lattice. */
KERNEL_INLINE void begin_few(const row<true> &r, const job &job, const scratch &s) {
    constexpr int HELPERS = FEW_THREADS - WARP;
    const int helper = (int)threadIdx.x - WARP;
    for (int slot = helper; slot < padded_slots(&job.model); slot += HELPERS)
        r.slots()[slot] = (int16_t)r.blank();
    for (int t = helper; t < job.model.ntypes; t += HELPERS)
        r.counts()[t] = {};
    for (int t = helper; t <= job.model.nsections; t += HELPERS)
        r.sections()[t] = job.model.section_start[t];
    if (helper == 0) put_neighbor(r, r.blank(), {{0, -1, 0, job.model.ntypes}});
    share_out_norm(job, s, (int64_t)blockIdx.x * HELPERS + helper, (int64_t)gridDim.x * HELPERS);
}

static __global__ void __launch_bounds__(FEW_THREADS, 4)
    describe_few_rows(const __grid_constant__ job job, const __grid_constant__ scratch s,
                      const __grid_constant__ few_args args) {
    extern __shared__ __align__(STAGE_ALIGNMENT) char on_chip[];
    __shared__ few_state shared;
    __shared__ chunk stages[FEW_WARPS][WARP * 12 / CHUNK_REALS];
    const row<true> r = {args.layout, on_chip, lane_index()};
    const int warp = uniform((int32_t)threadIdx.x / WARP);
    const row_place place = place_of(job.layout, args.first + blockIdx.x, r.lane);
    const frame_span frame = frame_at(&job.layout, place.frame);
    follow_previous_kernel();
    if (threadIdx.x == 0) shared = {lattice_of(&job, &frame)};
    if (warp > 0) begin_few(r, job, s);
    __syncthreads();

    few_centre c = {{place},
                    job,
                    shared.lattice,
                    frame_input(&job, &frame, IN_COORD),
                    frame_input(&job, &frame, IN_ATYPE)};
    c.own = c.load(c.index, c.span);
    c.type = c.own.id;
    int32_t length = try_all_atoms(r, shared, c, args.cut.rcut2);
    rank_all_pairs(r, length, with_own_sections(r, job.model), shared.result);
    __syncthreads();

    /* The last warp keeps the books, since most rows leave it no slots to write. */
    const bool clerk = warp == FEW_WARPS - 1;
    outcome result = shared.result;
    if (clerk) judge_row(r, job, s, c.row, result, shared.found);
    if (__syncthreads_or(result.fault)) c.type = FAULTY_ATOM;
    if (clerk && r.lane == 0) {
        s.faults[c.row] = MAX(make_fault_key(c.index, result.fault), shared.fault);
        if (result.fault || shared.fault) report_faulty_frame(s, c.frame);
        if (c.type < 0) s.moments[c.row] = {{}, c.type};
    }
    if (clerk) add_to_tally(r, job, s, shared.found);
    if (c.type < 0) {
        blank_row(&job, c.row, c.type == FAULTY_ATOM ? (real)NAN : 0, (int)threadIdx.x,
                  FEW_THREADS);
        return;
    }
    if (warp == FEW_WARPS - 2) write_labels(r, job, c.row);
    if (clerk && has(&job, OUT_STATISTICS)) write_moments(r, job, s, args.cut, c);
    ROLLED
    for (int first = warp * WARP; first < job.model.nnei; first += FEW_THREADS)
        job.model.ncol == 4 ? write_group<4>(r, c, args.cut, first, stages[warp]->values)
                            : write_group<1>(r, c, args.cut, first, stages[warp]->values);
}

#endif
