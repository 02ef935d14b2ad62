/* From a centre's edges to its moments, by a warp. */
#ifndef ENVMAT_CUDA_DPA4C_SUM_EDGES_CUH
#define ENVMAT_CUDA_DPA4C_SUM_EDGES_CUH

#include "cuda/dpa4c/batch.cuh"

/* Angular moments are summed in blocks of four harmonics by four channels. A lane has one block for
 * its share of the edges. At the end all lanes' blocks lie in the warp's memory, at this pitch. */
constexpr int BLOCKS_PITCH = WARP + 1;

INLINE size_t summing_bytes(const moment_layout &at) {
    carver measure = {};
    carve_batch(&measure, at, false);
    return MAX(measure.used, round_up(QUAD * BLOCKS_PITCH * sizeof(quartet), BLOCK_ALIGNMENT));
}

template <typename Shape>
struct moment_sums : edge_batch<Shape, false> {
    using batch = edge_batch<Shape, false>;
    using batch::at;
    using batch::batch;
    using batch::room;
    quartet scalars = {}, block[QUAD] = {};
    number squares[2] = {};

    /* The first quad of harmonics has the vectors' channels, the second the tensors', and the
     * others need one. */
    __device__ int first_block(int harmonics) const {
        return harmonics
                   ? at.vectors / QUAD + (harmonics > 1 ? at.tensors / QUAD + harmonics - 2 : 0)
                   : 0;
    }
    __device__ int count_blocks() const {
        return first_block((count_harmonics(at.lmax) + 3) / QUAD);
    }

    __device__ __forceinline__ void stage_harmonics(const lane_edge &own) const {
        const direction d = direction_of(own.u);
        number Y[MOST_HARMONICS] = {};
        harmonics_up_to(&d, at.lmax, own.envelope.value, Y);
        UNROLLED
        for (int k = 0; k < MOST_HARMONICS; k += QUAD)
            if (k < LOW_HARMONICS || k < count_harmonics(at.lmax))
                room.harmonics[k / QUAD * room.pitch + own.place] = {
                    {Y[k], Y[k + 1], Y[k + 2], Y[k + 3]}};
    }

    __device__ __forceinline__ void add(const edge *edges, int32_t count) {
        const int blocks = count_blocks(), sharers = WARP / blocks;
        const int sharer = lane_index() / blocks, number_of_block = lane_index() % blocks;
        const int harmonics =
            number_of_block < first_block(1) ? 0 : max(number_of_block - first_block(2) + 2, 1);
        const quartet *Y = room.harmonics + harmonics * room.pitch;
        const quartet *a =
            room.amplitudes + (number_of_block - first_block(harmonics)) * room.pitch;
        ROLLED
        for (; count > 0; edges += WARP, count -= WARP) {
            const int present = min(count, WARP);
            const lane_edge own = batch::stage(edges, present);
            const number square = own.envelope.value * own.envelope.value;
            squares[0] += square;
            squares[1] = fma(square, square, squares[1]);
            stage_harmonics(own);
            batch::each_turn(present, [&](int first) {
                UNROLLED
                for (int k = 0; k < Shape::TURN; ++k) {
                    const quartet values = batch::amplitudes_at(first + k).value;
                    for (int c = 0; c < QUAD; ++c)
                        scalars[c] += values[c];
                }
            });
#pragma unroll 2
            for (int j = sharer < sharers ? sharer : WARP; j < present; j += sharers) {
                const quartet factors = Y[j], values = a[j];
                for (int h = 0; h < QUAD; ++h)
                    add_multiple(block[h], factors[h], values);
            }
            __syncwarp();
        }
    }

    __device__ __forceinline__ void finish(number *moments) {
        const int lane = lane_index(), blocks = count_blocks(), end = WARP / blocks * blocks;
        const number own_divisor = sqrt(spread_sums(squares, WARP) + (number)DIVISOR_FLOOR);
        const number factors[2] = {__shfl_sync(ALL_LANES, reciprocal(own_divisor), 0),
                                   __shfl_sync(ALL_LANES, reciprocal(own_divisor), 1)};
        if (first_divisor(&at) + lane < moment_pitch(at))
            moments[first_divisor(&at) + lane] = own_divisor;
        for (int c = 0; c < QUAD; ++c) {
            for (int step = batch::team_size(); step < WARP; step *= 2)
                scalars[c] += __shfl_xor_sync(ALL_LANES, scalars[c], step);
            scalars[c] *= factors[0];
        }
        if (lane < batch::team_size()) ((quartet *)moments)[lane] = scalars;

        quartet *all = (quartet *)room.edges;
        for (int h = 0; h < QUAD; ++h)
            all[h * BLOCKS_PITCH + lane] = block[h];
        __syncwarp();
        const int of_vectors = 3 * at.vectors, of_tensors = 5 * at.tensors;
        ROLLED
        for (int k = lane; k < first_divisor(&at) - at.channels; k += WARP) {
            const int tensor = k - of_vectors, high = tensor - of_tensors;
            const int h = tensor < 0 ? k / at.vectors
                          : high < 0 ? 3 + tensor / at.tensors
                                     : LOW_HARMONICS + high;
            const int c = tensor < 0 ? k % at.vectors : high < 0 ? tensor % at.tensors : 0;
            const quartet *first = all + h % QUAD * BLOCKS_PITCH + first_block(h / QUAD) + c / QUAD;
            number sum = 0;
#pragma unroll 4
            for (int n = 0; n < end; n += blocks)
                sum += first[n][c % QUAD];
            moments[at.channels + k] = sum * factors[1];
        }
        __syncwarp();
    }
};

#endif
