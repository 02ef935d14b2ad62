/* From the gradient with respect to a centre's moments to the forces of its edges, by a warp. */
#ifndef ENVMAT_CUDA_DPA4C_PULL_EDGES_CUH
#define ENVMAT_CUDA_DPA4C_PULL_EDGES_CUH

#include "cuda/dpa4c/batch.cuh"
#include "cuda/forces/sink.cuh"

/* The gradients with respect to the sums come first. The sink's buffer lies over the batch. */
INLINE size_t sums_bytes(const moment_layout &at) {
    return round_up(count_moments(&at) * sizeof(number), BLOCK_ALIGNMENT);
}

INLINE size_t pulling_bytes(const moment_layout &at) {
    carver measure = {};
    carve_batch(&measure, at, true);
    return sums_bytes(at) + MAX(measure.used, round_up(sizeof(sink_buffer), BLOCK_ALIGNMENT));
}

template <typename Shape>
struct edge_puller : edge_batch<Shape, true> {
    using batch = edge_batch<Shape, true>;
    using batch::at;
    using batch::room;
    number *by_sums;
    const force_sink sink;
    centre_share on_centre;

    __device__ edge_puller(const edge_tables &tables, char *memory, int32_t type, const job &job,
                           const force_sums &sums, summation how)
        : batch(tables, memory + sums_bytes(Shape::of(tables.layout)), type),
          by_sums((number *)memory), sink{job, sums.atoms, how, *(sink_buffer *)room.edges,
                                          lane_index()} {}

    __device__ __forceinline__ void begin(const number *moments, const number *by_moments) {
        const int divisors = first_divisor(&at), lane = lane_index();
        const number own[2] = {moments[divisors], moments[divisors + 1]};
        const number by_divisor = by_moments[divisors + lane % 2];
        number weighted[2] = {};
#pragma unroll 4
        for (int k = lane; k < divisors; k += WARP) {
            const number gradient = by_moments[k], product = gradient * moments[k];
            const bool scalar = k < at.channels;
            weighted[0] += scalar ? product : 0;
            weighted[1] += scalar ? 0 : product;
            by_sums[k] = gradient * reciprocal(scalar ? own[0] : own[1]);
        }
        const number total = spread_sums(weighted, WARP);
        if (lane < 2)
            by_sums[divisors + lane] = pull_divisor(lane ? own[1] : own[0], by_divisor, total);
        __syncwarp();
    }

    __device__ __forceinline__ void pull_scalars(int32_t count) {
        const quartet by_scalars = ((const quartet *)by_sums)[batch::own_quad()];
        batch::each_turn(count, [&](int first) {
            number shares[Shape::TURN];
            UNROLLED
            for (int k = 0; k < Shape::TURN; ++k)
                shares[k] = inner(by_scalars, batch::amplitudes_at(first + k).slope);
            const number total = spread_sums(shares, batch::team_size());
            if (batch::own_quad() < Shape::TURN) room.by_t[first + batch::own_quad()] = total;
        });
    }

    __device__ __forceinline__ void pull(const edge *edges, int32_t count) {
        ROLLED
        for (; count > 0; edges += WARP, count -= WARP) {
            const lane_edge own = batch::stage(edges, min(count, WARP));
            pull_scalars(min(count, WARP));
            number amplitudes[WIDEST_VECTORS], slopes[WIDEST_VECTORS], gradient[3] = {};
            if (own.atom >= 0) {
                UNROLLED
                for (int k = 0; k < WIDEST_VECTORS / QUAD; ++k) {
                    if (k >= at.vectors / QUAD) break;
                    const quartet a = room.amplitudes[k * room.pitch + own.place];
                    const quartet slope =
                        room.amplitudes[(at.vectors / QUAD + k) * room.pitch + own.place];
                    for (int c = 0; c < QUAD; ++c) {
                        amplitudes[k * QUAD + c] = a[c];
                        slopes[k * QUAD + c] = slope[c] * own.rate;
                    }
                }
                pull_edge(&at, &own, by_sums, room.by_t[own.place] * own.rate, amplitudes, slopes,
                          1, gradient);
            }
            __syncwarp();
            on_centre.push(sink, own, gradient);
            __syncwarp();
        }
    }

    __device__ __forceinline__ void finish(int32_t atom) {
        double own[HALF_WARP] = {};
        on_centre.write(own);
        add_centres(sink, sink.lane < HALF_WARP ? atom : -1, spread_sums(own, WARP));
    }
};

#endif
