/* The fused kernel: a warp takes a centre from search to stores, and writes each byte once. */
#ifndef ENVMAT_CUDA_DESCRIBE_CUH
#define ENVMAT_CUDA_DESCRIBE_CUH

#include "cuda/kernels/judge.cuh"
#include "cuda/kernels/sources.cuh"
#include "cuda/kernels/write_row.cuh"

/* Resident on a multiprocessor, which caps the registers. Only data-centre GPUs are sure to hold
 * more than 16. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int DESCRIBE_BLOCKS = EVM_REAL_BITS == 64 ? 20 : 25;
#else
constexpr int DESCRIBE_BLOCKS = 16;
#endif

/* Returns the row's length; finished slots need nothing more. */
template <neighbor_source SOURCE, typename Row>
KERNEL_INLINE int32_t find_neighbors(const Row &r, const job &job, const scratch &s, real rcut2,
                                     const briefing &b, outcome &result) {
    int32_t blanks = r.blank() * (sizeof *r.slots() == 2 ? 0x10001 : 1);
    ROLLED
    for (int k = r.lane; k < padded_slots(&job.model) * (int)sizeof *r.slots() / 16; k += WARP)
        ((int4 *)r.slots())[k] = make_int4(blanks, blanks, blanks, blanks);
    reclaim_stage();
    if (r.lane == 0) put_neighbor(r, r.blank(), {{0, -1, 0, job.model.ntypes}});
    if (SOURCE == FROM_SEARCH) return search_row(r, job, s, rcut2, b);
    if (SOURCE == FROM_CANDIDATES) return filter_row(r, job, s, rcut2, b, result);
    take_slots(r, job, s, rcut2, b, result);
    return 0;
}

struct describe_args {
    struct cutoff cut;
    row_layout layout;
    char *long_rows;
    uint32_t first, end;
    unsigned bulk; /* for flush_group */
};

/* Lane 0 gets the number, from args.first, of a row that no warp has taken, or one past the last.
 * Each warp ends on one such miss, and the last of those returns the counter to zero. This is not
 * atomicInc, because the compiler would wait for that result at once. */
KERNEL_INLINE uint32_t claim_row(tally *t, const describe_args &args, int lane) {
    uint32_t before = 0, last = args.end - args.first + gridDim.x - 1;
    if (lane == 0)
        asm volatile("atom.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(&t->rows_begun), "r"(last));
    return before;
}

/* A block is one warp: the compiler then knows that its control flow and addresses are uniform. */
template <bool ON_CHIP, neighbor_source SOURCE>
static __global__ void __launch_bounds__(WARP, DESCRIBE_BLOCKS)
    describe_rows(const __grid_constant__ job job, const __grid_constant__ scratch s,
                  const __grid_constant__ describe_args args) {
    extern __shared__ __align__(STAGE_ALIGNMENT) char on_chip[];
    __shared__ briefing b;
    __shared__ findings found;
    row<ON_CHIP> r = {args.layout,
                      ON_CHIP ? on_chip : args.long_rows + (size_t)blockIdx.x * args.layout.bytes,
                      lane_index()};

    follow_previous_kernel();
    uint32_t first = args.first + uniform((int32_t)claim_row(s.tally, args, r.lane));
    if (first >= args.end) return;
    request_briefing<SOURCE>(b, job, s, first, r.lane);
    ROLLED
    for (int t = r.lane; t < job.model.ntypes; t += WARP)
        r.counts()[t] = {};
    ROLLED
    for (int t = r.lane; t <= job.model.nsections; t += WARP)
        r.sections()[t] = job.model.section_start[t];
    if (r.lane == 0) found = {};

    for (bool more = true; more;) {
        r.lane = fresh_lane_index();
        uint32_t next = claim_row(s.tally, args, r.lane);
        await_briefing();
        bool omitted = SOURCE == FROM_CANDIDATES && b.candidates.listing == ROW_OMITTED;
        int32_t type = uniform(omitted && b.own.id >= 0 ? VIRTUAL_ATOM : b.own.id), length = 0;
        outcome result = {};
        if (type >= 0) length = find_neighbors<SOURCE>(r, job, s, args.cut.rcut2, b, result);

        centre c = {b.place, type};
        c.row = uniform(c.row);
        next = args.first + uniform((int32_t)next);
        more = next < args.end;
        if (more) request_briefing<SOURCE>(b, job, s, next, r.lane);
        if (type >= 0) {
            if (SOURCE != FROM_SLOTS)
                fill_slots(r, length, job.model, SOURCE == FROM_CANDIDATES, result);
            judge_row(r, job, s, c.row, result, found);
            if (result.fault && r.lane == 0) report_row_fault(s, c.frame, c.index, result.fault);
            if (uniform(result.fault)) type = FAULTY_ATOM;
        }
        if (type >= 0) {
            write_row<SOURCE>(r, job, s, args.cut, c, ON_CHIP ? args.bulk : 0);
        } else {
            blank_row(&job, c.row, type == FAULTY_ATOM ? (real)NAN : 0, r.lane, WARP);
            if (r.lane == 0) s.moments[c.row] = {{}, type};
        }
        __syncwarp();
    }

    reclaim_stage();
    add_to_tally(r, job, s, found);
}

template <bool ON_CHIP>
static auto describe_kernel(neighbor_source source) {
    return source == FROM_SEARCH       ? describe_rows<ON_CHIP, FROM_SEARCH>
           : source == FROM_CANDIDATES ? describe_rows<ON_CHIP, FROM_CANDIDATES>
                                       : describe_rows<ON_CHIP, FROM_SLOTS>;
}

#endif
