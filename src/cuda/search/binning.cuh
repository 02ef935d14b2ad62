/* The first kernel of the search: reads and checks atoms, and puts them in bin order.
 * A block takes a frame. A large frame is shared among the blocks of a cooperative launch. */
#ifndef ENVMAT_CUDA_SEARCH_BINNING_CUH
#define ENVMAT_CUDA_SEARCH_BINNING_CUH

#include "cuda/search/skin.cuh"

#include <cooperative_groups.h>

constexpr int BINNING_THREADS = 256, BINNING_ATOMS_PER_PART = 256;

/* Bins per reach: a centre then meets 25 lines of bins, one for each lane. */
constexpr double ACROSS_RUNS = 2, ALONG_RUNS = 6;

/* A block's share of a frame. */
struct frame_part {
    frame_span frame;
    int index, count;
    int32_t *starts;

    __device__ int32_t first_of(int32_t items) const { return part_start(items, index, count); }
    __device__ int32_t end_of(int32_t items) const { return part_start(items, index + 1, count); }

    __device__ void wait_for_others() const {
        if (count > 1)
            cooperative_groups::this_grid().sync();
        else
            __syncthreads();
    }
};

/* Only thread 0 gets the result. */
KERNEL_INLINE extent block_extent(extent own) {
    __shared__ extent of_warp[BINNING_THREADS / WARP];
    for (int k = 0; k < 3; ++k) {
        own.low[k] = -warp_max(-own.low[k]);
        own.high[k] = warp_max(own.high[k]);
    }
    own.fault = warp_max(own.fault);
    if (lane_index() == 0) of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    for (unsigned warp = 1; warp < blockDim.x / WARP && threadIdx.x == 0; ++warp)
        merge_extent(&own, &of_warp[warp]);
    return own;
}

/* Returns the sum over lower threads. */
KERNEL_INLINE int32_t block_scan(int32_t value, int32_t *total) {
    __shared__ int32_t of_warp[BINNING_THREADS / WARP];
    int32_t below = inclusive_sum(value) - value;
    if (lane_index() == WARP - 1) of_warp[threadIdx.x / WARP] = below + value;
    __syncthreads();
    *total = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP; ++warp) {
        if (warp == threadIdx.x / WARP) below += *total;
        *total += of_warp[warp];
    }
    __syncthreads();
    return below;
}

template <typename Visitor>
KERNEL_INLINE extent load_part(const job &job, const search_scratch &s, const frame_part &p,
                               const lattice *l, Visitor visit) {
    view coord = frame_input(&job, &p.frame, IN_COORD),
         atype = frame_input(&job, &p.frame, IN_ATYPE);
    extent seen = empty_extent();
    uint32_t end = p.end_of(p.frame.natoms);
    for (uint32_t i = p.first_of(p.frame.natoms) + threadIdx.x; i < end; i += blockDim.x)
        visit(s.atoms[p.frame.first_atom + i] =
                  load_atom(&job, l, &coord, &atype, (int32_t)i, &seen),
              i);
    seen = block_extent(seen);
    if (threadIdx.x == 0) {
        s.faults[blockIdx.x] = seen.fault;
        s.extents[blockIdx.x] = seen;
        if (seen.fault) report_faulty_frame(s, p.frame.index);
    }
    return seen;
}

KERNEL_INLINE void clear_part(const frame_part &p) {
    const int32_t entries = directory_capacity(p.frame.natoms) + 1;
    for (int32_t k = p.first_of(entries) + (int32_t)threadIdx.x; k < p.end_of(entries);
         k += blockDim.x)
        p.starts[k] = 0;
}

KERNEL_INLINE void count_part(const search_scratch &s, const frame_part &p, const grid *g) {
    uint32_t end = p.end_of(p.frame.natoms);
    for (uint32_t i = p.first_of(p.frame.natoms) + threadIdx.x; i < end; i += blockDim.x) {
        atom a = s.atoms[p.frame.first_atom + i];
        home h = {}; /* every row fetches its home before it knows whether it has one */
        if (a.id >= 0) {
            h = locate(g, &a);
            h.rank = atomicAdd(&p.starts[h.entry], 1);
        }
        s.homes[p.frame.first_atom + i] = h;
    }
}

/* Turns the counts of the directory into starts. Each thread takes a stretch of it. */
KERNEL_INLINE void scan_part(const search_scratch &s, const frame_part &p, int32_t entries) {
    int32_t end = p.end_of(entries), first = p.first_of(entries);
    int32_t each = (end - first + (int32_t)blockDim.x - 1) / (int32_t)blockDim.x;
    first += each * (int32_t)threadIdx.x;
    end = MIN(first + each, end);
    int32_t sum = 0, total;
    for (int32_t k = first; k < end; ++k)
        sum += p.starts[k];
    int32_t start = block_scan(sum, &total);
    if (p.count > 1) {
        if (threadIdx.x == 0) s.part_totals[blockIdx.x] = total;
        p.wait_for_others();
        bool earlier = (int)threadIdx.x < p.index;
        block_scan(earlier ? s.part_totals[blockIdx.x - p.index + threadIdx.x] : 0, &total);
        start += total;
    }
    for (int32_t k = first; k < end; ++k) {
        int32_t count = p.starts[k];
        p.starts[k] = start;
        start += count;
    }
}

KERNEL_INLINE void scatter_part(const search_scratch &s, const frame_part &p, const grid *g) {
    uint32_t end = p.end_of(p.frame.natoms);
    for (uint32_t i = p.first_of(p.frame.natoms) + threadIdx.x; i < end; i += blockDim.x) {
        atom a = s.atoms[p.frame.first_atom + i];
        if (a.id < 0 && s.skin > 0) s.anchors[p.frame.first_atom + i] = {{}, -1};
        if (a.id < 0) continue;
        home h = s.homes[p.frame.first_atom + i];
        int64_t place = p.frame.first_atom + p.starts[h.entry] + h.rank;
        if (s.skin > 0) {
            s.anchors[p.frame.first_atom + i] = anchor_of(g, a, h, p.starts[h.entry] + h.rank);
            s.homes[p.frame.first_atom + i].list_length = LIST_TO_MAKE;
        }
        s.binned_wraps[place] =
            make_int4(h.wrap[0], h.wrap[1], h.wrap[2], h.tag << TAG_SHIFT | a.id);
        a.id = (int32_t)i;
        s.binned[place] = a;
    }
}

/* Whether the bins of the call before hold for all threads. Blocks that wait for each other all
 * agree. */
KERNEL_INLINE bool bins_hold(const search_scratch &s, const frame_part &p, const lattice &l,
                             bool holds) {
    holds = __syncthreads_and(holds);
    if (p.count > 1) {
        if (threadIdx.x == 0) s.part_totals[blockIdx.x] = holds;
        p.wait_for_others();
        for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x)
            holds &= s.part_totals[block] != 0;
        holds = __syncthreads_and(holds);
    }
    if (holds && p.index == 0 && threadIdx.x < 9)
        s.grids[p.frame.index].cell[threadIdx.x / 3][threadIdx.x % 3] =
            l.cell[threadIdx.x / 3][threadIdx.x % 3];
    return holds;
}

/* Work that belongs to no frame, for `blocks` blocks of which this is number `block`. */
template <typename Consumer>
KERNEL_INLINE void prepare_call(const job &job, const search_scratch &s, const Consumer &consumer,
                                int block, int blocks) {
    int64_t first = (int64_t)block * blockDim.x + threadIdx.x, step = (int64_t)blocks * blockDim.x;
    consumer.prepare(job, s, first, step);
    for (int64_t k = first; k < job.list.inum; k += step) {
        int32_t row = job.list.ilist[k];
        if (row >= 0 && row < job.layout.nrows)
            s.listing[row] = ROW_LISTED;
        else
            report_call_fault(s, CAUSE_ILIST);
    }
}

static_assert(MAX_PARTS <= BINNING_THREADS, "a thread reads each part's results");

/* Blocks beyond the frames', of which a cooperative launch has none, prepare the call. */
template <typename Consumer>
static __global__ void __launch_bounds__(BINNING_THREADS, 2)
    bin_atoms(const __grid_constant__ job job, const __grid_constant__ search_scratch s,
              const __grid_constant__ Consumer consumer) {
    __shared__ lattice l;
    __shared__ grid g;
    follow_previous_kernel();
    int frame_blocks = (int)job.layout.nframes * s.parts;
    if ((int)blockIdx.x >= frame_blocks) {
        prepare_call(job, s, consumer, (int)blockIdx.x - frame_blocks,
                     (int)gridDim.x - frame_blocks);
        return;
    }
    frame_part p = {frame_at(&job.layout, blockIdx.x / s.parts), (int)blockIdx.x % s.parts,
                    s.parts};
    p.starts = s.starts + directory_start(p.frame.first_atom, p.frame.index);
    if (threadIdx.x == 0) l = lattice_of(&job, &p.frame);
    if ((int)gridDim.x == frame_blocks)
        prepare_call(job, s, consumer, (int)blockIdx.x, frame_blocks);
    const bool follows = EVM_REAL_BITS == 64 && s.left_behind;
    if (job.source == FROM_SEARCH && !follows) clear_part(p);
    if (follows && threadIdx.x == WARP) g = s.grids[p.frame.index];
    for (uint32_t i = p.first_of(p.frame.natoms) + threadIdx.x;
         follows && i < p.end_of(p.frame.natoms); i += blockDim.x)
        prefetch(&s.anchors[p.frame.first_atom + i]);
    __syncthreads();
    const double allowed = follows ? leeway(l, g, job.descriptor.rcut, s.skin) : 0;
    bool holds = follows;
    extent whole = load_part(job, s, p, &l, [&](const atom &a, int32_t i) {
        if (follows) holds &= follow_atom(s, l, allowed, p.frame.first_atom, i, a);
    });
    if (job.source == FROM_CANDIDATES) return;
    if (follows && bins_hold(s, p, l, holds)) return;
    if (follows) clear_part(p);
    if (s.skin > 0 && p.index == 0 && threadIdx.x == 0) atomicAdd(&s.tally->list_builds, 1);

    if (p.count > 1) {
        p.wait_for_others();
        bool reads = (int)threadIdx.x < p.count;
        whole =
            block_extent(reads ? s.extents[blockIdx.x - p.index + threadIdx.x] : empty_extent());
    }
    if (threadIdx.x == 0)
        g = make_grid(&l, whole, job.descriptor.rcut + s.skin, p.frame.natoms, ACROSS_RUNS,
                      ALONG_RUNS);
    __syncthreads();
    if (p.index == 0 && threadIdx.x < sizeof g / sizeof(int4))
        ((int4 *)&s.grids[p.frame.index])[threadIdx.x] = ((const int4 *)&g)[threadIdx.x];
    if (job.source == FROM_SLOTS) return;

    count_part(s, p, &g);
    p.wait_for_others();
    scan_part(s, p, g.nentries + 1);
    p.wait_for_others();
    scatter_part(s, p, &g);
}

#endif
