/* Between a tile's moments and its fitting network. A block takes a tile. */
#ifndef ENVMAT_CUDA_DPA4C_TILE_KERNELS_CUH
#define ENVMAT_CUDA_DPA4C_TILE_KERNELS_CUH

#include "cuda/dense/polynomials.cuh"
#include "cuda/dpa4c/chunk.cuh"
#include "cuda/dpa4c/inputs.cuh"
#include "cuda/edges/energies.cuh"

constexpr int TILE_THREADS = PATCH * HALF_WARP, TILE_WARPS = TILE_THREADS / WARP;

/* Resident on a multiprocessor, which caps the registers. */
#if __CUDA_ARCH__ >= 800 && EVM_NUMBER_BITS == 32
constexpr int TILE_BLOCKS = 6;
#else
constexpr int TILE_BLOCKS = 4;
#endif

using tile_rows = polynomial_rows<PATCH / QUAD, QUAD>;

INLINE size_t slot_bytes(const polynomials &p, bool back) {
    return (back ? count_slots(&p) : gradient_slot(&p, 0)) * sizeof(number[PATCH]);
}

template <bool ON_CHIP>
KERNEL_INLINE tile_rows open_tile(const input_tables &t, const dpa4c_chunk &chunk) {
    extern __shared__ __align__(BLOCK_ALIGNMENT) char memory[];
    return {t.invariants,
            ON_CHIP ? (number *)memory
                    : chunk.slots + (int64_t)blockIdx.x * count_slots(&t.invariants.shape) * PATCH};
}

/* Thread k moves row k % PATCH. `from` is its own, padded to a quartet. */
KERNEL_INLINE void fill_slots(const tile_rows &rows, int32_t first, int32_t count,
                              const number *from) {
    ROLLED
    for (int32_t k = (int32_t)threadIdx.x / PATCH * QUAD; k < count;
         k += TILE_THREADS / PATCH * QUAD) {
        const quartet values = *(const quartet *)(from + k);
        for (int n = 0; n < QUAD; ++n)
            if (k + n < count) rows.at(first + k + n, threadIdx.x % PATCH) = values[n];
    }
}

/* The last of a tile's `present` rows stands in for those after it. */
KERNEL_INLINE int64_t position_in_tile(int row, int present) {
    return (int64_t)blockIdx.x * PATCH + min(row, present - 1);
}

KERNEL_INLINE void load_moments(const tile_rows &rows, const dpa4c_chunk &chunk, int present) {
    fill_slots(rows, FIRST_INPUT_SLOT, rows.p.shape.bounds[1] - FIRST_INPUT_SLOT,
               chunk.moments + position_in_tile(threadIdx.x % PATCH, present) * chunk.pitch);
}

template <bool ON_CHIP>
static __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
    form_inputs(const __grid_constant__ job job, const __grid_constant__ input_tables t,
                const __grid_constant__ dpa4c_chunk chunk, int input_patches,
                float crowding_limit) {
    __shared__ number squares[TILE_WARPS][PATCH];
    __shared__ placed_centre centres[PATCH];
    follow_previous_kernel();
    const int present = (int32_t)*chunk.total - (int32_t)blockIdx.x * PATCH;
    if (present <= 0) return;
    const tile_rows rows = open_tile<ON_CHIP>(t, chunk);
    if (threadIdx.x < PATCH)
        centres[threadIdx.x] = chunk.placed[position_in_tile(threadIdx.x, present)];
    load_moments(rows, chunk, present);
    rows.run_up_to(t.invariants.shape.nstages);

    const int lane = lane_index(), warp = (int)threadIdx.x / WARP;
    const int32_t first = first_output_slot(&t.invariants.shape),
                  count = count_outputs(&t.invariants.shape);
    auto input_at = [&](int row, int k) {
        return k < count ? rows.at(first + k, row)
                         : further_input(job, t, centres[row], centres[row].type, k - count);
    };
    number own[2] = {};
    ROLLED
    for (int k = warp; k < input_patches; k += TILE_WARPS) {
        patch p;
        const int column = k * PATCH + lane % 4 * 4;
        for (int n = 0; n < 8; ++n) {
            const number value =
                rows.at(first + min(column + n % 4, count - 1), lane / 4 + n / 4 * 8);
            p.row[n / 4][n % 4] = column + n % 4 < count ? value : 0;
        }
        for (int r = 0; r < 2; ++r)
            own[r] += inner(p.row[r], p.row[r]);
        if ((k + 1) * PATCH > count) {
            UNROLLED
            for (int n = 0; n < 8; ++n)
                if (column + n % 4 >= count)
                    p.row[n / 4][n % 4] = input_at(lane / 4 + n / 4 * 8, column + n % 4);
        }
        store_operand((word *)chunk.inputs +
                          ((int64_t)blockIdx.x * input_patches + k) * OPERAND_WORDS,
                      lane, to_operand(p));
    }
    const number square = spread_sums(own, 4);
    if (lane % 4 < 2) squares[warp][lane / 4 + lane % 4 * 8] = square;
    ROLLED
    for (int row = warp; row < min(present, PATCH) && has(&job, OUT_DESCRIPTOR); row += TILE_WARPS)
        for (int k = lane; k < count + t.channels; k += WARP)
            ((double *)row_at(&job.arrays[OUT_DESCRIPTOR], centres[row].row))[k] =
                centres[row].count < 0 ? NAN : input_at(row, k);
    __syncthreads();

    if ((int)threadIdx.x >= min(present, PATCH)) return;
    const placed_centre &c = centres[threadIdx.x];
    number size = 0;
    for (int k = 0; k < TILE_WARPS; ++k)
        size += squares[k][threadIdx.x];
    if (c.count < 0 ||
        !(c.overflows || (MIXED && is_beyond_float32(crowding_limit, (float)size, c.count))))
        return;
    chunk.placed[position_in_tile(threadIdx.x, present)].aside = true;
    set_aside(chunk, chunk.crowded,
              {edges_of(chunk, c.number), c.number, c.count, c.type, c.overflows});
}

/* Asks for all that the tile will read, which it would otherwise wait for in turn. */
KERNEL_INLINE void fetch_results(const dpa4c_chunk &chunk, const network_shape &f) {
    constexpr int LINE = 128;
    auto fetch = [](const void *first, int bytes) {
        for (int at = lane_index() * LINE; at < bytes; at += WARP * LINE)
            prefetch((const char *)first + at);
    };
    const int64_t first = (int64_t)blockIdx.x * PATCH;
    const int warp = (int)threadIdx.x / WARP, rows = min(chunk.nrows - (int)first, PATCH);
    if (warp == 0)
        fetch(input_gradient(chunk, f, first), f.gradient_patches * sizeof(number[PATCH][PATCH]));
    if (warp == 1) fetch(chunk.moments + first * chunk.pitch, rows * chunk.pitch * sizeof(number));
    if (warp == 2) fetch(chunk.placed + first, rows * sizeof(placed_centre));
    if (warp == 3)
        fetch((number *)chunk.readouts + first * f.output_patches,
              f.output_patches * sizeof(number[PATCH]));
}

/* Settles the energies, and takes the network's gradient back to the moments. */
template <bool ON_CHIP>
static __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
    pull_inputs(const __grid_constant__ job job, const __grid_constant__ input_tables t,
                const __grid_constant__ dpa4c_chunk chunk, const __grid_constant__ network_shape f,
                const __grid_constant__ energy_terms terms,
                const __grid_constant__ settle_args args) {
    /* In a small call the polynomials do not wait for the network. A large one's blocks would empty
     * each other's cache that way. */
    chunk.cluster ? follow_earlier_kernels() : follow_previous_kernel();
    if (!chunk.cluster) fetch_results(chunk, f);
    const polynomials &p = t.invariants.shape;
    const int present = (int32_t)*chunk.total - (int32_t)blockIdx.x * PATCH;
    const tile_rows rows = open_tile<ON_CHIP>(t, chunk);
    const bool back = present > 0 && wants_forces(&job);
    if (back) load_moments(rows, chunk, present);
    if (back && chunk.cluster) rows.run_up_to(p.nstages - 1);
    if (chunk.cluster) follow_previous_kernel();
    if (present <= 0) return spoil_faulty(chunk, args);
    const int64_t moved = position_in_tile(threadIdx.x % PATCH, present);
    if (back)
        fill_slots(rows, first_output_slot(&p), count_outputs(&p), input_gradient(chunk, f, moved));

    const int64_t position = position_in_tile(threadIdx.x / HALF_WARP, present);
    placed_centre *place = &chunk.placed[position];
    const chunk_centre c = *place;
    const bool fitted = terms.fitting_of[place->type] >= 0;
    const bool reports = (int)threadIdx.x / HALF_WARP < present && c.count >= 0 && !place->aside;
    const double of_network = read_out(chunk, f, 0, position);
    const bool sound =
        settle_energy(job, args, c, terms.bias[place->type] + (fitted ? of_network : 0), reports);
    if (reports && threadIdx.x % HALF_WARP == 0) {
        place->sound = sound;
        place->fitted = fitted;
    }
    spoil_faulty(chunk, args);
    if (!back) return;

    if (!chunk.cluster) rows.run_up_to(p.nstages - 1);
    rows.run_back();
    const int32_t count = p.bounds[1] - FIRST_INPUT_SLOT, row = threadIdx.x % PATCH;
    for (int32_t k = (int32_t)threadIdx.x / PATCH * QUAD; k < count && row < present;
         k += TILE_THREADS / PATCH * QUAD) {
        quartet values;
        for (int n = 0; n < QUAD; ++n)
            values[n] = rows.at(gradient_slot(&p, FIRST_INPUT_SLOT + min(k + n, count - 1)), row);
        *(quartet *)(chunk.by_moments + moved * chunk.pitch + k) = values;
    }
}

#endif
