/* The search's main kernel: a warp finds a centre's row, and hands it to a consumer on the chip.
 *
 * A consumer is a kernel argument with these members:
 *   static constexpr bool TAKES_SKIN        whether its calls may have one
 *   static consumer_room room(descriptor)   the on-chip memory that it wants
 *   prepare(job, report, first, step)       work for thread `first` of `step` in the first kernel
 *   needs_slots(job)                        whether even a row that is not cut must be sorted
 *   take<SOURCE>(row, job, search, centre, outcome)     by the warp that found a sound row
 *   take_together(row, few_centre, outcome, warp)       the same, by a block; see few_rows.cuh
 *   take_blank(job, centre, lane, stride)   for a centre that is virtual or at fault
 *   vacate()                                returns when its overlay may be written again
 */
#ifndef ENVMAT_CUDA_SEARCH_ROWS_CUH
#define ENVMAT_CUDA_SEARCH_ROWS_CUH

#include "cuda/search/check.cuh"
#include "cuda/search/follow_list.cuh"

/* Resident on a multiprocessor, which caps the registers. Only data-centre GPUs are sure to hold
 * more than 16. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int ROW_BLOCKS = EVM_REAL_BITS == 64 ? 20 : 25;
#else
constexpr int ROW_BLOCKS = 16;
#endif

/* Returns the row's length; finished slots need nothing more. */
template <neighbor_source SOURCE, bool SKIN, typename Row, typename Consumer>
KERNEL_INLINE int32_t find_neighbors(const Row &r, const job &job, const search_scratch &s,
                                     real rcut2, const centre_inputs &b, const Consumer &consumer,
                                     outcome &result) {
    int32_t blanks = r.blank() * (sizeof *r.slots() == 2 ? 0x10001 : 1);
    ROLLED
    for (int k = r.lane; k < padded_slots(&job.descriptor) * (int)sizeof *r.slots() / 16; k += WARP)
        ((int4 *)r.slots())[k] = make_int4(blanks, blanks, blanks, blanks);
    consumer.vacate();
    if (r.lane == 0) put_neighbor(r, r.blank(), {{0, -1, 0, job.descriptor.ntypes}});
    if (const int32_t count = SKIN ? uniform(b.home.list_length) : NO_LIST; count >= 0)
        return follow_list(r, job, s, rcut2, b, count);
    if (SOURCE == FROM_SEARCH) return search_row<SKIN>(r, job, s, rcut2, b);
    if (SOURCE == FROM_CANDIDATES) return filter_row(r, job, s, rcut2, b, result);
    take_slots(r, job, s, rcut2, b, result);
    return 0;
}

/* The shift of a slot, for a consumer of slots. */
template <typename Row>
KERNEL_INLINE void slot_shift(const Row &r, const job &job, const search_scratch &s,
                              const centre &c, int slot, int32_t *to) {
    const grid *g = &s.grids[c.frame];
    const home *homes = s.homes + c.first_atom;
    int32_t k = r.slots()[slot], shift[3] = {0, 0, 0};
    if (k != r.blank() && job.source == FROM_SLOTS)
        given_shift(&job, g->periodic, c.row, slot, shift);
    if (k != r.blank() && job.source == FROM_SEARCH)
        decode_shift(g, r.label(k).tiebreak, &homes[c.index], &homes[r.label(k).index], shift);
    for (int axis = 0; axis < 3; ++axis)
        to[axis] = shift[axis];
}

struct search_args {
    real rcut2;
    row_layout layout;
    char *long_rows;
    uint32_t first, end;
};

/* Each block starts with the row of its own number. Lane 0 gets the number, from the last of those
 * on, of a row that no warp has taken, or one past the end. There are as many claims as rows, and
 * the last returns the counter to zero. This is not atomicInc, because the compiler would wait for
 * that result at once. */
KERNEL_INLINE uint32_t claim_row(tally *t, const search_args &args, int lane) {
    uint32_t before = 0, last = args.end - args.first - 1;
    if (lane == 0)
        asm volatile("atom.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(&t->rows_begun), "r"(last));
    return before;
}

/* A block is one warp: the compiler then knows that its control flow and addresses are uniform. */
template <typename Consumer, bool ON_CHIP, neighbor_source SOURCE, bool SKIN = false>
static __global__ void __launch_bounds__(WARP, ROW_BLOCKS)
    search_rows(const __grid_constant__ job job, const __grid_constant__ search_scratch s,
                const __grid_constant__ search_args args,
                const __grid_constant__ Consumer consumer) {
    extern __shared__ __align__(ROW_ALIGNMENT) char on_chip[];
    __shared__ centre_inputs b;
    __shared__ findings found;
    row<ON_CHIP> r = {args.layout,
                      ON_CHIP ? on_chip : args.long_rows + (size_t)blockIdx.x * args.layout.bytes,
                      lane_index()};

    follow_previous_kernel();
    request_inputs<SOURCE, SKIN>(b, job, s, args.first + blockIdx.x, r.lane);
    ROLLED
    for (int t = r.lane; t < job.descriptor.ntypes; t += WARP)
        r.counts()[t] = {};
    ROLLED
    for (int t = r.lane; t <= job.descriptor.nsections; t += WARP)
        r.sections()[t] = job.descriptor.section_start[t];
    if (r.lane == 0) found = {};

    for (bool more = true; more;) {
        r.lane = fresh_lane_index();
        uint32_t next = claim_row(s.tally, args, r.lane);
        await_inputs();
        bool omitted = SOURCE == FROM_CANDIDATES && b.candidates.listing == ROW_OMITTED;
        int32_t type = uniform(omitted && b.own.id >= 0 ? VIRTUAL_ATOM : b.own.id), length = 0;
        outcome result = {};
        if (type >= 0)
            length = find_neighbors<SOURCE, SKIN>(r, job, s, args.rcut2, b, consumer, result);

        centre c = {b.place, type};
        c.row = uniform(c.row);
        next = args.first + gridDim.x + uniform((int32_t)next);
        more = next < args.end;
        if (more) request_inputs<SOURCE, SKIN>(b, job, s, next, r.lane);
        if (type >= 0) {
            constexpr bool LISTED = SOURCE == FROM_CANDIDATES;
            if (SOURCE != FROM_SLOTS &&
                (consumer.needs_slots(job) || !keep_all(r, length, job.descriptor, LISTED, result)))
                fill_slots(r, length, job.descriptor, LISTED, result);
            check_row(r, job, s, c.row, result, found);
            if (result.fault && r.lane == 0) report_row_fault(s, c.frame, c.index, result.fault);
            if (uniform(result.fault)) type = FAULTY_ATOM;
        }
        c.type = type;
        if (type >= 0)
            consumer.template take<SOURCE>(r, job, s, c, result);
        else
            consumer.take_blank(job, c, r.lane, WARP);
        __syncwarp();
    }

    consumer.vacate();
    add_to_tally(r, job, s, found);
}

template <typename Consumer, bool ON_CHIP>
static auto search_kernel(neighbor_source source, bool skin = false) {
    if constexpr (ON_CHIP && Consumer::TAKES_SKIN)
        if (skin) return search_rows<Consumer, true, FROM_SEARCH, true>;
    return source == FROM_SEARCH       ? search_rows<Consumer, ON_CHIP, FROM_SEARCH>
           : source == FROM_CANDIDATES ? search_rows<Consumer, ON_CHIP, FROM_CANDIDATES>
                                       : search_rows<Consumer, ON_CHIP, FROM_SLOTS>;
}

#endif
