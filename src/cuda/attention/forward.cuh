/* From a centre's records through the layers to its A. The weights of a pair of tiles are made and
 * used in registers. */
#ifndef ENVMAT_CUDA_ATTENTION_FORWARD_CUH
#define ENVMAT_CUDA_ATTENTION_FORWARD_CUH

#include "cuda/attention/tiles.cuh"

template <int P>
struct forward_centre : tiled_centre<P, false> {
    using base = tiled_centre<P, false>;
    using base::a, base::tiles, base::row, base::records, base::TILE_BYTES;
    int window; /* tiles of keys in shared memory */

    __device__ __forceinline__ void add_bias(cell &y, duo factors, const float *bias, int p) const {
        const quartet own = channels_at(bias, p);
        UNROLLED
        for (int k = 0; k < CELL_NUMBERS; ++k)
            y.at[k] = fmaf(y.at[k], factors[row_of(k)], own[column_of(k)]);
    }

    /* From the product `y` to unit vectors. `squares` are of its surplus. */
    __device__ __forceinline__ void normalize(halves (&units)[P], cell (&y)[P], duo factors,
                                              const float *bias, duo squares, int layer, int which,
                                              tile_turn t) const {
        UNROLLED
        for (int p = 0; p < P; ++p)
            add_bias(y[p], factors, bias, p);
        const duo own = squared_lengths(y);
        const float least = (float)(a.layers.floor * a.layers.floor);
        for (int r = 0; r < 2; ++r) {
            const float sum = own[r] + squares[r], inverse = reciprocal_root(fmaxf(sum, least));
            if (this->writes_notes(t))
                this->notes(layer, t, r).inverses[which] = sum < least ? -inverse : inverse;
            factors[r] = UNIT * inverse;
        }
        split(units, y, factors);
    }

    __device__ __forceinline__ void project(int layer, tile_turn t) const {
        cell y[P];
        if (layer) {
            this->load_outputs(y, layer - 1, t);
        } else {
            this->embed(y, t, false);
            if (t.owns) store_row(this->matrix(-1, NORMED, t.tile), y);
        }
        const duo factors = unit_factors(squared_lengths(y));
        halves x[P], units[P];
        split(x, y, factors);
        const auto back = [&](int product) {
            return duo{{this->scale(layer, product) * reciprocal(factors[0]),
                        this->scale(layer, product) * reciprocal(factors[1])}};
        };
        duo squares = {};
        ROLLED
        for (int extra = 0; extra < a.surplus; ++extra) {
            cell own = multiply_column(x, this->weights(layer, BY_SURPLUS) + extra * TILE_BYTES);
            add_bias(own, back(BY_SURPLUS), this->vector(layer, QUERY_BIAS), P + extra);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k)
                squares[row_of(k)] = fmaf(own.at[k], own.at[k], squares[row_of(k)]);
            if (t.owns) store(this->surplus(layer, t.tile) + extra * CELL_BYTES, own);
        }
        multiply<ALL_TERMS>(y, x, this->weights(layer, BY_QUERY));
        if (t.owns) {
            normalize(units, y, back(BY_QUERY), this->vector(layer, QUERY_BIAS), row_sums(squares),
                      layer, QUERIES, t);
            store_row(this->matrix(layer, QUERIES, t.tile), units);
        }
        ROLLED
        for (int k = 0; k < 2; ++k) {
            multiply<FROM_DIAGONAL>(y, x, this->weights(layer, k ? BY_VALUE : BY_KEY));
            if (!t.owns) continue;
            normalize(units, y, back(BY_KEY + k), this->vector(layer, KEY_BIAS + k), {}, layer,
                      KEYS + k, t);
            if (tiles <= window)
                store_matrices<false>(this->tile_memory() + (k * window + t.tile) * TILE_BYTES,
                                      units);
            store_matrices<true>(this->matrix(layer, KEYS + k, t.tile), units);
        }
    }

    struct mixture {
        cell values[P];
        duo sums;
    };

    /* No score of the neighbour is above this, in bits. */
    __device__ float score_bound(const quartet &own) const {
        return (float)(a.layers.shift + fabs(a.layers.scale)) * LOG2_E * own[3] *
               row.largest_switch;
    }

    __device__ __forceinline__ void mix_keys(mixture &m, int layer, tile_turn t,
                                             tile_range keys) const {
        halves queries[P];
        load_own(queries, t, this->matrix(layer, QUERIES, t.tile));
        const quartet own[2] = {this->pairing_of(this->neighbor(t, 0)),
                                this->pairing_of(this->neighbor(t, 1))};
        const duo bounds = {{score_bound(own[0]), score_bound(own[1])}};
        const float2 terms = this->score_terms();
        ROLLED
        for (int k = 0; k < keys.count; ++k) {
            const int first = (keys.first + k) * PATCH;
            quartet others[4];
            for (int c = 0; c < 4; ++c)
                others[c] = this->pairing_of(first + key_in_cell(c));
            cell pairs = pair_rows(queries, this->tile_memory() + k * TILE_BYTES);
            UNROLLED
            for (int n = 0; n < CELL_NUMBERS; ++n) {
                const int r = row_of(n), c = column_of(n);
                const float switches = own[r][3] * others[c][3];
                const float power =
                    two_to_the(fmaf(fmaf(pairs.at[n], terms.x, terms.y), switches, -bounds[r]));
                m.sums[r] += first + key_in_cell(c) < row.count ? power : 0;
                pairs.at[n] = power * switches * cosine_of(own[r], others[c]);
            }
            if (a.layers.masked && keys.first + k == t.tile) clear_diagonal(pairs);
            mix_rows(m.values, split(pairs, {{UNIT, UNIT}}),
                     this->tile_memory() + (window + k) * TILE_BYTES);
        }
    }

    /* The output's projection, the residual and the norm. */
    __device__ __forceinline__ void finish(mixture &m, int layer, tile_turn t) const {
        duo factors = row_sums(m.sums);
        for (int r = 0; r < 2; ++r) {
            const float bound = score_bound(this->pairing_of(this->neighbor(t, r)));
            const float sum = fmaf((float)row.idle, two_to_the(-bound), factors[r]);
            if (this->writes_notes(t)) this->notes(layer, t, r).offset = bound + log2f(sum);
            factors[r] = reciprocal(sum * UNIT);
        }
        halves mixed[P];
        split(mixed, m.values, factors);
        cell y[P], x[P];
        if (STAGES_WEIGHTS) load_own(x, t, this->matrix(layer - 1, NORMED, t.tile));
        multiply<ALL_TERMS>(y, mixed, this->weights(layer, BY_OUTPUT));
        if (!t.owns) return;
        if (!STAGES_WEIGHTS)
            load_row(x,
                     this->matrix(layer - 1, NORMED, t.tile)); /* the weights had its registers */
        const float back = this->scale(layer, BY_OUTPUT) / UNIT,
                    share = reciprocal((float)a.layers.channels);
        duo sums = {};
        UNROLLED
        for (int p = 0; p < P; ++p) {
            this->finish_norm(x[p], layer - 1, p);
            add_bias(y[p], {{back, back}}, this->vector(layer, OUTPUT_BIAS), p);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k)
                sums[row_of(k)] += y[p].at[k] += x[p].at[k];
        }
        sums = row_sums(sums);
        const int channels = a.layers.channels - lane_index() % 4 * 4;
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k) {
            float &own = y[k / 8].at[k % 8];
            own = k / 8 * PATCH + column_of(k % 8) < channels ? fmaf(-share, sums[row_of(k)], own)
                                                              : 0;
        }
        const duo squares = squared_lengths(y);
        for (int r = 0; r < 2; ++r) {
            factors[r] = reciprocal_root(fmaf(share, squares[r], (float)a.layers.epsilons[layer]));
            if (this->writes_notes(t)) this->notes(layer, t, r).inverses[NORMED] = factors[r];
        }
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k)
            y[k / 8].at[k % 8] *= factors[row_of(k)];
        store_row(this->matrix(layer, NORMED, t.tile), y);
        if (layer == a.layers.nlayers - 1) share_out(y, layer, t);
    }

    /* Leaves the tile's part of A in the room. */
    __device__ __forceinline__ void share_out(cell (&y)[P], int layer, tile_turn t) const {
        const quartet em[2] = {records[this->neighbor(t, 0)].em, records[this->neighbor(t, 1)].em};
        const int lane = lane_index();
        float2 *to = (float2 *)this->room + (t.tile * P * PATCH + lane % 4 * 4 + lane / 8) * 2 +
                     lane / 4 % 2;
        UNROLLED
        for (int p = 0; p < P; ++p) {
            this->finish_norm(y[p], layer, p);
            quartet terms[4] = {};
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k)
                add_multiple(terms[column_of(k)], y[p].at[k], em[row_of(k)]);
            to[p * PATCH * 2] = column_sums(terms);
        }
    }

    __device__ __forceinline__ void attend(int layer) const {
        const int step = even_size(tiles, window);
        ROLLED
        for (int first = 0; first < tiles; first += TILE_OWNERS) {
            const tile_turn t = tile_range{first, tiles - first}.turn();
            mixture m = {};
            ROLLED
            for (tile_range keys = {0, step}; keys.first < tiles; keys.first += step) {
                keys.count = min(step, tiles - keys.first);
                if (tiles > window) {
                    __syncthreads();
                    this->request_keys(layer, keys, window * TILE_BYTES);
                    this->copies.await_pair();
                }
                if (t.joins) mix_keys(m, layer, t, keys);
            }
            if (t.joins) finish(m, layer, t);
        }
    }

    __device__ __forceinline__ void sum_shares() const {
        for (int c = (int)threadIdx.x; c < a.layers.channels; c += ATTENTION_THREADS) {
            quartet &to = this->chunk.A[(int64_t)row.position * this->chunk.pitch + c], sum = to;
            ROLLED
            for (int first = 0; first < tiles; first += TILE_OWNERS)
                UNROLLED
            for (int tile = first; tile < first + TILE_OWNERS; ++tile)
                add_multiple(sum, tile < tiles,
                             ((const quartet *)this->room)[min(tile, tiles - 1) * P * PATCH + c]);
            to = sum;
        }
    }

    __device__ __forceinline__ void run() const {
        this->request_weights(0, BY_QUERY);
        ROLLED
        for (int layer = 0; layer < a.layers.nlayers; ++layer) {
            this->request_weights(layer, BY_KEY);
            this->each_tile([&](tile_turn t) { project(layer, t); });
            publish(tiles > window);
            this->request_weights(layer, BY_OUTPUT);
            if (layer + 1 < a.layers.nlayers) this->request_weights(layer + 1, BY_QUERY);
            attend(layer);
            __syncthreads();
        }
        sum_shares();
    }
};

template <int P>
static __global__ void __launch_bounds__(ATTENTION_THREADS, 1)
    attend_tiles(const __grid_constant__ packed_attention a,
                 const __grid_constant__ attention_chunk chunk, int tile_bytes) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 750
    each_claimed(chunk, chunk.claimed, [&](copier &copies, int32_t number) {
        const forward_centre<P> centre = {{a, chunk, copies, number},
                                          tile_bytes / (2 * P * CELL_BYTES)};
        if (centre.tiles) centre.run();
    });
#endif
}

#endif
