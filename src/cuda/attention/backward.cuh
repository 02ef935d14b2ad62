/* From a centre's dE/dA back through the layers to its records.
 *
 * A warp makes the weights of its queries again, with the gradient of their scores. Both go through
 * shared memory to the keys' warps, which sum them the other way. The way on to a layer's inputs is
 * linear, so a centre that does not fit goes in rectangles of tiles, each of which adds its part.
 */
#ifndef ENVMAT_CUDA_ATTENTION_BACKWARD_CUH
#define ENVMAT_CUDA_ATTENTION_BACKWARD_CUH

#include "cuda/attention/tiles.cuh"

/* For a tile of queries and one of keys. */
struct pair_memory {
    char weights[CELL_BYTES], by_scores[CELL_BYTES];
};

/* Two matrices of the longer side come first: the keys and values, and then in their place the
 * queries and the gradient of what they have mixed. */
INLINE int rectangle_bytes(int patches, int queries, int keys) {
    return 2 * MAX(queries, keys) * patches * CELL_BYTES +
           queries * keys * (int)sizeof(pair_memory);
}

template <int P>
struct backward_centre : tiled_centre<P, true> {
    using base = tiled_centre<P, true>;
    using base::a, base::tiles, base::row, base::records, base::TILE_BYTES;
    record_gradient *gradients;
    int height, width; /* of a rectangle, in tiles of queries and of keys */

    __device__ char *by_outputs(int tile) const { return this->room + tile * TILE_BYTES; }
    __device__ char *by_mixed(int tile) const { return by_outputs(tiles + tile); }
    __device__ quartet *by_key_pairing(int query, int key) const {
        return (quartet *)by_mixed(tiles) + (key * TILE_OWNERS + query) * PATCH;
    }
    __device__ int apart() const { return max(height, width) * TILE_BYTES; }
    __device__ pair_memory &pairs_at(int query, int key) const {
        return ((pair_memory *)(this->tile_memory() + 2 * apart()))[query * width + key];
    }

    __device__ __forceinline__ void shape_rectangles(int tile_bytes) {
        height = width = min(tiles, TILE_OWNERS);
        while (rectangle_bytes(P, height, width) > tile_bytes)
            --(3 * width > height + 2 ? width : height);
        height = even_size(tiles, height);
        width = even_size(tiles, width);
    }

    /* Each lane keeps one term of its rows' pairing, so its additions stay in order. */
    __device__ float *by_pairing(tile_turn t, int r) const {
        return gradients[this->neighbor(t, r)].pairing.at + lane_index() % 4;
    }

    /* From the last layer's NORMED to the gradient of its outputs. A channel that pads has 0 as its
     * output, and as the scale of its norm. */
    __device__ __forceinline__ void seed(cell (&by)[P], const cell (&normed)[P],
                                         tile_turn t) const {
        const quartet em[2] = {records[this->neighbor(t, 0)].em, records[this->neighbor(t, 1)].em};
        const float4 *by_A = (const float4 *)this->chunk.by_A +
                             (int64_t)row.position * this->chunk.pitch + lane_index() % 4 * 4;
        quartet by_em[2] = {};
        UNROLLED
        for (int p = 0; p < P; ++p) {
            by[p] = normed[p];
            this->finish_norm(by[p], a.layers.nlayers - 1, p);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k) {
                const float4 loaded =
                    __ldg(by_A + min(p * PATCH, this->chunk.pitch - PATCH) + column_of(k));
                const quartet own = {{loaded.x, loaded.y, loaded.z, loaded.w}};
                add_multiple(by_em[row_of(k)], by[p].at[k], own);
                by[p].at[k] = inner(em[row_of(k)], own);
            }
            __syncwarp(); /* or the compiler loads more at once than there are registers */
        }
        for (int r = 0; r < 2; ++r) {
            gradients[this->neighbor(t, r)].em[lane_index() % 4] = spread_sums(by_em[r].at, 4);
            *by_pairing(t, r) = 0;
        }
    }

    /* Leaves in `by`, and in by_outputs, the gradient with respect to the sum before the norm. */
    __device__ __forceinline__ void unnormalize(cell (&by)[P], int layer, tile_turn t) const {
        cell normed[P];
        load_row(normed, this->matrix(layer, NORMED, t.tile));
        const duo inverses = {
            {this->notes(layer, t, 0).inverses[NORMED], this->notes(layer, t, 1).inverses[NORMED]}};
        if (layer == a.layers.nlayers - 1)
            seed(by, normed, t);
        else
            load_row(by, by_outputs(t.tile));
        duo sums = {}, along = {}, weighted = {};
        UNROLLED
        for (int p = 0; p < P; ++p) {
            const quartet scales = channels_at(this->vector(layer, NORM_SCALE), p);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k) {
                sums[row_of(k)] += by[p].at[k] *= scales[column_of(k)];
                along[row_of(k)] = fmaf(by[p].at[k], normed[p].at[k], along[row_of(k)]);
            }
        }
        sums = row_sums(sums);
        along = row_sums(along);
        const float share = -reciprocal((float)a.layers.channels);
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k) {
            const int r = row_of(k);
            const float n = normed[k / 8].at[k % 8];
            float &own = by[k / 8].at[k % 8];
            own = fmaf(share, fmaf(along[r], n, sums[r]), own);
            weighted[r] = fmaf(own, n, weighted[r]);
            own *= inverses[r];
        }
        store_row(by_outputs(t.tile), by);
        /* The weights times their gradient sum to the gradient times what they added. That is the
         * sum before the norm, less the residual and the bias. Its mean does not matter, since the
         * gradient's is 0. */
        this->load_outputs(normed, layer - 1, t);
        UNROLLED
        for (int p = 0; p < P; ++p) {
            const quartet bias = channels_at(this->vector(layer, OUTPUT_BIAS), p);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k)
                weighted[row_of(k)] =
                    fmaf(-by[p].at[k], normed[p].at[k] + bias[column_of(k)], weighted[row_of(k)]);
        }
        weighted = row_sums(weighted);
        for (int r = 0; r < 2 && this->writes_notes(t); ++r)
            this->notes(layer, t, r).along = weighted[r];
    }

    /* Goes back through the norm and the output's projection. Returns the larger squared length of
     * the lane's two rows in by_mixed. */
    __device__ __forceinline__ float unfinish(int layer, tile_turn t) const {
        cell by[P] = {};
        if (t.owns) unnormalize(by, layer, t);
        const duo factors = unit_factors(squared_lengths(by));
        const float scale = this->scale(layer, BY_OUTPUT);
        halves by_sum[P];
        split(by_sum, by, factors);
        multiply<ALL_TERMS>(by, by_sum, this->weights(layer, BY_OUTPUT));
        if (!t.owns) return 0;
        const duo back = {{scale * reciprocal(factors[0]), scale * reciprocal(factors[1])}};
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k)
            by[k / 8].at[k % 8] *= back[row_of(k)];
        store_row(by_mixed(t.tile), by);
        const duo squares = squared_lengths(by);
        return fmaxf(squares[0], squares[1]);
    }

    /* `by_own` is by_mixed times `factor`. That is the unit of the scores' gradient, and times UNIT
     * of `by_queries`. */
    __device__ __forceinline__ void pull_pairs(cell (&by_queries)[P], halves (&queries)[P],
                                               halves (&by_own)[P], float factor, int layer,
                                               tile_turn t, int place, tile_range keys) const {
        quartet own[2], by_pairings[2] = {};
        duo offsets, along;
        for (int r = 0; r < 2; ++r) {
            own[r] = this->pairing_of(this->neighbor(t, r));
            offsets[r] = this->notes(layer, t, r).offset;
            along[r] = this->notes(layer, t, r).along * factor;
        }
        const float2 terms = this->score_terms();
        ROLLED
        for (int k = 0; k < keys.count; ++k) {
            const char *key_tile = this->tile_memory() + k * TILE_BYTES;
            cell pairs = pair_rows(queries, key_tile), by = pair_rows(by_own, key_tile + apart());
            quartet others[4], by_others[4] = {};
            for (int c = 0; c < 4; ++c)
                others[c] = this->pairing_of((keys.first + k) * PATCH + key_in_cell(c));
            const bool masks = a.layers.masked && keys.first + k == t.tile;
            if (masks) clear_diagonal(by);
            UNROLLED
            for (int n = 0; n < CELL_NUMBERS; ++n) {
                const int r = row_of(n), c = column_of(n);
                const float switches = own[r][3] * others[c][3],
                            cosine = cosine_of(own[r], others[c]);
                const float score = fmaf(pairs.at[n], terms.x, terms.y);
                const float share = two_to_the(fmaf(score, switches, -offsets[r]));
                const float by_product = by.at[n] * (1 / UNIT) * share,
                            by_cosine = by_product * switches;
                const float by_switched = fmaf(by_cosine, cosine, -share * along[r]);
                const float by_switches = fmaf(by_switched * LN_2, score, by_product * cosine);
                UNROLLED
                for (int term = 0; term < 4; ++term) {
                    const float by_pair = term < 3 ? by_cosine : by_switches;
                    by_pairings[r][term] = fmaf(by_pair, others[c][term], by_pairings[r][term]);
                    by_others[c][term] = fmaf(by_pair, own[r][term], by_others[c][term]);
                }
                pairs.at[n] = share * switches * cosine;
                by.at[n] = by_switched * switches;
            }
            if (masks) clear_diagonal(pairs);
            const halves by_scores[1] = {split(by, {{1, 1}})};
            if (t.owns) {
                const halves weights[1] = {split(pairs, {{UNIT, UNIT}})};
                store_matrices<false>(pairs_at(place, k).weights, weights);
                store_matrices<false>(pairs_at(place, k).by_scores, by_scores);
                __stcg((float2 *)(by_key_pairing(place, k) + key_in_cell(lane_index() / 8)) +
                           lane_index() / 4 % 2,
                       column_sums(by_others));
            }
            mix_rows(by_queries, by_scores[0], key_tile);
        }
        for (int r = 0; r < 2 && t.owns; ++r)
            atomicAdd(by_pairing(t, r), spread_sums(by_pairings[r].at, 4) * reciprocal(factor));
    }

    __device__ duo inverses_of(int layer, int which, tile_turn t) const {
        return {
            {this->notes(layer, t, 0).inverses[which], this->notes(layer, t, 1).inverses[which]}};
    }

    /* Adds to by_outputs what follows from the gradient of a tile's unit vectors, which is `by`
     * times `scale`. */
    template <term_range RANGE>
    __device__ __forceinline__ void unproject(cell (&by)[P], float scale, const halves (&units)[P],
                                              duo inverses, int layer, int product,
                                              tile_turn t) const {
        const duo factors = unit_factors(squared_lengths(by));
        duo along = {};
        cell sums[P];
        UNROLLED
        for (int p = 0; p < P; ++p) {
            sums[p] = join(units[p]);
            UNROLLED
            for (int k = 0; k < CELL_NUMBERS; ++k)
                along[row_of(k)] = fmaf(sums[p].at[k], by[p].at[k], along[row_of(k)]);
        }
        along = row_sums(along);
        for (int r = 0; r < 2; ++r)
            along[r] *= inverses[r] < 0 ? 0 : -1 / (UNIT * UNIT);
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k)
            by[k / 8].at[k % 8] =
                fmaf(along[row_of(k)], sums[k / 8].at[k % 8], by[k / 8].at[k % 8]);
        halves by_projection[P];
        split(by_projection, by, factors);
        scale *= this->scale(layer, product);
        cell surplus[1];
        if (RANGE == ALL_TERMS && a.surplus) load_own(surplus, t, this->surplus(layer, t.tile));
        if (STAGES_WEIGHTS) load_own(sums, t, by_outputs(t.tile));
        multiply<RANGE>(by, by_projection, this->weights(layer, product));
        ROLLED
        for (int extra = 0; RANGE == ALL_TERMS && extra < a.surplus; ++extra) {
            if (extra) load_own(surplus, t, this->surplus(layer, t.tile) + extra * CELL_BYTES);
            halves by_surplus[1];
            split(by_surplus, surplus,
                  {{along[0] * factors[0] * UNIT * inverses[0],
                    along[1] * factors[1] * UNIT * inverses[1]}});
            add_multiplied<ALL_TERMS>(by, by_surplus,
                                      this->weights(layer, BY_SURPLUS) + extra * TILE_BYTES);
        }
        if (!t.owns) return;
        if (!STAGES_WEIGHTS) load_row(sums, by_outputs(t.tile)); /* the weights had its registers */
        for (int r = 0; r < 2; ++r)
            inverses[r] = scale * reciprocal(factors[r]) * fabsf(inverses[r]);
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k)
            sums[k / 8].at[k % 8] =
                fmaf(by[k / 8].at[k % 8], inverses[row_of(k)], sums[k / 8].at[k % 8]);
        store_row(by_outputs(t.tile), sums);
    }

    __device__ __forceinline__ void pull_keys(float factor, int layer, tile_turn t, int place,
                                              int count) const {
        ROLLED
        for (int values = 0; values < 2; ++values) {
            halves units[P] = {};
            if (t.owns) load_matrices(units, this->matrix(layer, KEYS + values, t.tile));
            const duo inverses = inverses_of(layer, KEYS + values, t);
            float parts[TILE_OWNERS];
            UNROLLED
            for (int k = 0; k < TILE_OWNERS; ++k) /* each turn sees to one of the lane's rows */
                parts[k] = k < count ? __ldcg(by_key_pairing(k, place)[row_in_cell(values)].at +
                                              lane_index() % 4)
                                     : 0;
            cell by[P] = {};
            ROLLED
            for (int k = 0; k < count; ++k) {
                const pair_memory &from = pairs_at(k, place);
                mix_rows(by,
                         read_halves<AS_TURNED_LEFT, 1>(values ? from.weights : from.by_scores, 0),
                         this->tile_memory() + values * apart() + k * TILE_BYTES);
            }
            float sum = 0;
            for (float part : parts)
                sum += part;
            if (t.owns) atomicAdd(by_pairing(t, values), sum * reciprocal(factor));
            unproject<TO_DIAGONAL>(by,
                                   (values ? 1 : (float)a.layers.scale) * reciprocal(UNIT * factor),
                                   units, inverses, layer, values ? BY_VALUE : BY_KEY, t);
        }
    }

    /* Its keys have been requested. */
    __device__ __forceinline__ void pull_rectangle(float factor, int layer, tile_range rows,
                                                   tile_range keys) const {
        const tile_turn t = rows.turn(), key = keys.turn();
        const int place = t.tile - rows.first;
        this->request_weights(layer, BY_QUERY);
        halves queries[P], by_own[P];
        cell by_queries[P];
        load_own(queries, t, this->matrix(layer, QUERIES, t.tile));
        load_own(by_queries, t, by_mixed(t.tile));
        split(by_own, by_queries, {{factor, factor}});
        this->copies.await_pair();
        memset(by_queries, 0, sizeof by_queries);
        if (t.joins) pull_pairs(by_queries, queries, by_own, factor, layer, t, place, keys);
        __syncthreads();
        const duo inverses = inverses_of(layer, QUERIES, t);
        if (t.owns) {
            store_matrices<false>(this->tile_memory() + place * TILE_BYTES, queries);
            store_matrices<false>(this->tile_memory() + apart() + place * TILE_BYTES, by_own);
        }
        if (t.joins)
            unproject<ALL_TERMS>(by_queries, (float)a.layers.scale * reciprocal(UNIT * factor),
                                 queries, inverses, layer, BY_QUERY, t);
        publish(false);
        this->request_weights(layer, BY_KEY);
        if (key.joins) pull_keys(factor, layer, key, key.tile - keys.first, rows.count);
        __syncthreads();
    }

    __device__ __forceinline__ void unattend(int layer) const {
        __shared__ float largest[TILE_OWNERS];
        this->request_weights(layer, BY_OUTPUT);
        this->request_keys(layer, {0, width}, apart());
        float squares = 0;
        this->each_tile([&](tile_turn t) { squares = fmaxf(unfinish(layer, t), squares); });
        squares = warp_max(squares);
        if (lane_index() == 0) largest[threadIdx.x / WARP] = squares;
        __syncthreads();
        /* A score's gradient is at most twice the length of its row in by_mixed. */
        const float factor =
            unit_factors({{warp_max(largest[lane_index() % TILE_OWNERS]), 0}})[0] / 2;
        ROLLED
        for (int first = 0; first < tiles; first += height)
            ROLLED
        for (tile_range keys = {0, width}; keys.first < tiles; keys.first += width) {
            keys.count = min(width, tiles - keys.first);
            if (first || keys.first) this->request_keys(layer, keys, apart());
            pull_rectangle(factor, layer, {first, min(height, tiles - first)}, keys);
        }
    }

    __device__ __forceinline__ void unembed(tile_turn t) const {
        if (!t.owns) return;
        cell by[P], slopes[P];
        load_row(by, by_outputs(t.tile));
        this->embed(slopes, t, true);
        duo sums = {};
        UNROLLED
        for (int k = 0; k < P * CELL_NUMBERS; ++k)
            sums[row_of(k)] = fmaf(by[k / 8].at[k % 8], slopes[k / 8].at[k % 8], sums[row_of(k)]);
        sums = row_sums(sums);
        for (int r = 0; r < 2 && this->writes_notes(t); ++r)
            gradients[this->neighbor(t, r)].s = sums[r];
    }
};

template <int P>
static __global__ void __launch_bounds__(ATTENTION_THREADS, 1)
    unattend_tiles(const __grid_constant__ packed_attention a,
                   const __grid_constant__ attention_chunk chunk, int tile_bytes) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 750
    each_claimed(chunk, chunk.claimed + 1, [&](copier &copies, int32_t number) {
        backward_centre<P> centre = {{a, chunk, copies, number},
                                     chunk.gradients + (int64_t)number * chunk.most};
        if (!centre.tiles) return;
        centre.shape_rectangles(tile_bytes);
        const int bytes = centre.tiles * centre.TILE_BYTES;
        ROLLED
        for (int layer = a.layers.nlayers - 1; layer >= 0; --layer) {
            prefetch_bytes(centre.matrix(layer - 1, NORMED, 0), bytes);
            prefetch_bytes(centre.matrix(layer, QUERIES, 0), bytes);
            centre.unattend(layer);
        }
        centre.each_tile([&](tile_turn t) { centre.unembed(t); });
    });
#endif
}

#endif
