/* A part with attention layers, for a centre that was set aside. Its edges may come in batches, so
 * it first collects them. The whole block makes each call. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_DIRECT_ATTENTION_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_DIRECT_ATTENTION_CUH

#include "cuda/attention/plain.cuh"
#include "cuda/deeppot_se/direct_parts.cuh"
#include "models/deeppot_se/attended_slot.h"

struct attended_scratch {
    int32_t most;
    int32_t *counts; /* of the edges that attend, of those that are masked, and of those pulled */
    edge *edges;
    char *memory;
};

static inline attended_scratch carve_attended_scratch(carver *from, const model_part *p,
                                                      int32_t edges) {
    if (!p->attention) return {};
    attended_scratch s = {most_attended(p, takes_all(&p->choice) ? MOST_ATTENDED : edges),
                          CARVE(from, int32_t, 3)};
    s.edges = CARVE(from, edge, s.most);
    s.memory = CARVE(from, char, (int64_t)plain_attention_bytes(p->folded, s.most));
    return s;
}

struct direct_attention : direct_part {
    enum { ATTENDING, MASKED, PULLED };
    attended_scratch s;

    __device__ void clear() const {
        if (threadIdx.x < 3) s.counts[threadIdx.x] = 0;
    }

    /* By a warp. Calls `visit` with each edge that attends, and its place among those from `count`
     * on. */
    template <typename Visitor>
    __device__ void each_attending(const edge *edges, int32_t nedges, int32_t &count,
                                   Visitor visit) const {
        int32_t next = count;
        for (int32_t n = lane_index(); n - lane_index() < nedges; n += WARP) {
            const bool own = n < nedges && rule_for(edges[n]) == PAIR_NORMAL;
            const unsigned attending = __ballot_sync(ALL_LANES, own);
            const int32_t place = next + count_below(attending, lane_index());
            if (own && place < s.most) visit(n, place);
            next += __popc(attending);
        }
        __syncwarp();
        if (lane_index() == 0) count = next;
    }

    __device__ void add_edges(const edge *edges, int32_t count) const {
        for (int32_t n = (int32_t)threadIdx.x; n < count; n += blockDim.x)
            if (rule_for(edges[n]) == PAIR_MASKED) atomicAdd(&s.counts[MASKED], 1);
        if (threadIdx.x < WARP)
            each_attending(edges, count, s.counts[ATTENDING],
                           [&](int32_t n, int32_t place) { s.edges[place] = edges[n]; });
    }

    __device__ __noinline__ void add_rest() const {
        const int32_t count = s.counts[ATTENDING];
        const bool runs = count && count <= s.most;
        const attention_work w =
            open_plain_attention(p.folded, runs ? count : 0, count_idle(&p, count), s.memory);
        for (int32_t i = t.number; i < w.count; i += t.count) {
            const slot_geometry g = place_slot(&p, type, s.edges[i].d);
            const sloped *G = embed_slot(*embedding_of(&p, type, s.edges[i].type()), g);
            for (int32_t c = t.lane; c < p.channels; c += t.size) {
                w.x[c * w.pitch + i] = G[c].value;
                w.slopes[c * w.pitch + i] = G[c].slope;
            }
            double terms[SLOT_TERMS];
            form_terms(&p, &g, terms);
            for (int k = 0; k < SLOT_TERMS && t.lane == 0; ++k)
                w.terms[k * w.pitch + i] = terms[k];
        }
        if (runs) attend_plainly(w);
        for (int32_t k = (int32_t)threadIdx.x; k < 4 * p.channels; k += blockDim.x)
            A[k] = count > s.most ? (double)NAN
                                  : sum_attended(w, k / p.channels, k % p.channels) +
                                        unused_share(&p, type, count + s.counts[MASKED],
                                                     k / p.channels, k % p.channels);
        __syncthreads();
    }

    __device__ attention_work work() const {
        carver both = {s.memory, 0};
        attention_work w = carve_attention(p.folded, s.counts[ATTENDING], &both, &both);
        w.numbers = p.folded->numbers;
        return w;
    }

    /* After pull_descriptor. */
    __device__ __noinline__ void pull_layers() const {
        if (s.counts[ATTENDING]) unattend_plainly(work(), by_A);
    }

    __device__ __noinline__ void pull_edges(const edge *edges, int32_t count,
                                            double (*gradients)[3]) const {
        const attention_work w = work();
        if (threadIdx.x < WARP)
            each_attending(edges, count, s.counts[PULLED], [&](int32_t n, int32_t place) {
                double by[GRADIENT_TERMS];
                for (int k = 0; k < GRADIENT_TERMS; ++k)
                    by[k] = w.by_terms[k * w.pitch + place];
                model_neighbor own = {{edges[n].d[0], edges[n].d[1], edges[n].d[2]}};
                pull_terms(&p, type, by, &own);
                for (int k = 0; k < 3; ++k)
                    gradients[n][k] += own.gradient[k];
            });
        __syncthreads();
    }
};

#endif
