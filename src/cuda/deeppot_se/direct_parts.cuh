/* One part's A from a batch of edges, and their gradients from dE/dA, with the embeddings as they
 * were trained. A team of lanes takes an edge, and the whole block makes each call. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_DIRECT_PARTS_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_DIRECT_PARTS_CUH

#include "cuda/dense/plain.cuh"
#include "cuda/edges/list.cuh"
#include "models/deeppot_se/slot.h"
#include "tabulate/stored_table.h"

INLINE int team_size(int32_t channels) {
    return channels > 16 ? WARP : channels > 8 ? 16 : 8;
}

/* Two rows of values with slopes, and the team's share of A. */
INLINE int64_t team_doubles(int32_t widest, int32_t channels) {
    return 4 * (widest + channels);
}

struct direct_part {
    const model_part &p;
    int32_t type, selector, widest;
    double *A, *by_A; /* [4][channels] */
    double *for_teams;
    team t;

    __device__ double *scratch_of(int number) const {
        return for_teams + number * team_doubles(widest, p.channels);
    }
    __device__ double *share_of(int number) const { return scratch_of(number) + 4 * widest; }

    __device__ pair_rule rule_for(const edge &e) const {
        return e.is_kept_by(selector) ? rule_of(&p, type, e.type()) : PAIR_DROPPED;
    }

    /* G and its slope. A lane reads the channels that it has in a loop over the team. */
    __device__ __noinline__ const sloped *embed(const embedding &e, sloped x, sloped sw) const {
        sloped *G = (sloped *)scratch_of(t.number);
        t.meet();
        if (e.net) {
            const int32_t own = 1 + p.nneighbor_inputs;
            for (int32_t k = t.lane; k < own + p.ncentre_inputs; k += t.size)
                G[k] =
                    !k ? x
                       : sloped{k < own ? e.neighbor_inputs[k - 1] : e.centre_inputs[k - own], 0};
            G = run_with_slopes(t, e.net, G, G + widest);
        }
        if (p.gate_switch == GATE_CONSTANT) sw = {1, 0};
        const int32_t row = e.net ? 0 : table_row_at(e.table, x.value);
        for (int32_t c = t.lane; c < p.channels; c += t.size) {
            sloped y = e.net ? G[c] : table_channel_at(e.table, p.channels, row, c, x.value);
            if (!e.net) y.slope *= x.slope;
            const double gate = e.gate ? e.gate[c] : 0, factor = 1 + gate * sw.value;
            G[c] = {y.value * factor, y.slope * factor + y.value * gate * sw.slope};
        }
        return G;
    }

    __device__ const sloped *embed_slot(const embedding &e, const slot_geometry &g) const {
        return embed(e, {g.em[0], 1 / p.dstd[type][0]}, g.sw);
    }

    __device__ void add_slots(int32_t section, const slot_geometry &g, int32_t copies) const {
        const embedding &e = *embedding_of(&p, type, section);
        if (!is_present(&e) || !copies) return;
        const sloped *G = embed_slot(e, g);
        for (int a = 0; a < 4; ++a)
            for (int32_t c = t.lane; c < p.channels; c += t.size)
                share_of(t.number)[a * p.channels + c] +=
                    copies * factor_of(&p, &g, a) / divisor_of(&p, 0, 0) * G[c].value;
    }

    /* Calls `visit` with x, what multiplies x G, G and the second slot, for each of the first
     * `count` edges that makes an angle with edge j. */
    template <typename Visitor>
    __device__ void each_angle(const edge *edges, int32_t j, int32_t count,
                               const slot_geometry &first, Visitor visit) const {
        for (int32_t k = 0; k < count; ++k) {
            const int32_t u = edges[j].type(), v = edges[k].type();
            const embedding &e = *embedding_of(&p, u, v);
            if (rule_for(edges[k]) != PAIR_NORMAL || !is_present(&e)) continue;
            const slot_geometry second = place_slot(&p, type, edges[k].d);
            double x = 0;
            for (int a = 1; a < 4; ++a)
                x += first.em[a] * second.em[a];
            /* Within a section, two slots come in both orders. */
            visit(k, x, (j != k && u == v ? 2 : 1) / divisor_of(&p, u, v), embed(e, {x, 1}, {}),
                  second);
        }
    }

    /* Runs `work` on cleared shares, and adds those to A in a fixed order. */
    template <typename Work>
    __device__ void add_shares(Work work) const {
        for (int32_t k = t.lane; k < 4 * p.channels; k += t.size)
            share_of(t.number)[k] = 0;
        t.meet();
        work();
        __syncthreads();
        for (int32_t k = (int32_t)threadIdx.x; k < 4 * p.channels; k += blockDim.x)
            for (int number = 0; number < t.count; ++number)
                A[k] += share_of(number)[k];
        __syncthreads();
    }

    /* `taken` counts the slots of each type, and after those of all. */
    __device__ void add_edges(const edge *edges, int32_t count, int32_t *taken) const {
        add_shares([&] {
            for (int32_t j = t.number; j < count; j += t.count) {
                const pair_rule rule = rule_for(edges[j]);
                if (rule != PAIR_NORMAL && (rule != PAIR_MASKED || p.kind == PART_ANGULAR))
                    continue;
                const slot_geometry g =
                    rule == PAIR_NORMAL ? place_slot(&p, type, edges[j].d) : slot_geometry{};
                if (t.lane == 0) atomicAdd(&taken[p.one_section ? p.ntypes : edges[j].type()], 1);
                if (p.kind != PART_ANGULAR) {
                    add_slots(edges[j].type(), g, 1);
                    continue;
                }
                double *D = share_of(t.number) + LINEAR_COLUMN * p.channels;
                each_angle(
                    edges, j, j + 1, g,
                    [&](int32_t, double x, double weight, const sloped *G, const slot_geometry &) {
                        for (int32_t c = t.lane; c < p.channels; c += t.size)
                            D[c] += weight * x * G[c].value;
                    });
            }
        });
    }

    /* The unused slots, and the constants. */
    __device__ void add_rest(const int32_t *taken) const {
        const bool has_slots = p.kind == PART_MATRIX || p.kind == PART_RADIAL;
        add_shares([&] {
            const slot_geometry unused =
                has_slots ? place_slot(&p, type, nullptr) : slot_geometry{};
            for (int32_t u = t.number; u <= p.ntypes && has_slots; u += t.count)
                if (p.one_section == (u == p.ntypes))
                    add_slots(u, unused,
                              (p.one_section ? p.pooled_slots[type] : p.choice.sel[u]) - taken[u]);
            if (!p.constants || t.number || p.kind == PART_ANGULAR) return;
            for (int a = 0; a < 4; ++a)
                for (int32_t c = t.lane; c < p.channels; c += t.size)
                    share_of(0)[a * p.channels + c] += factor_of(&p, &unused, a) /
                                                       (has_slots ? divisor_of(&p, 0, 0) : 1) *
                                                       p.constants[type * p.channels + c];
        });
    }

    /* Number k of D. */
    __device__ double descriptor_at(int32_t k) const {
        if (!p.axis) return A[LINEAR_COLUMN * p.channels + k];
        double sum = 0;
        for (int a = 0; a < 4; ++a)
            sum += A[a * p.channels + k / p.axis] * A[a * p.channels + k % p.axis];
        return sum;
    }

    /* Leaves the last three rows of A as a head's vectors. */
    __device__ void give_vectors(quartet *to) const {
        for (int32_t k = (int32_t)threadIdx.x; k < 4 * p.channels; k += blockDim.x)
            to[k % p.channels][k / p.channels] = k < p.channels ? 0 : A[k];
    }

    /* `by_vectors` is null unless a head has taken those. */
    __device__ void pull_descriptor(const double *by_D, const quartet *by_vectors) const {
        for (int32_t k = (int32_t)threadIdx.x; k < 4 * p.channels; k += blockDim.x) {
            const int32_t c = k % p.channels;
            const double *row = A + (k - c);
            double sum = !p.axis && k / p.channels == LINEAR_COLUMN ? by_D[c] : 0;
            for (int32_t j = 0; j < p.axis; ++j)
                sum += by_D[c * p.axis + j] * row[j];
            for (int32_t other = 0; other < p.channels && c < p.axis; ++other)
                sum += by_D[other * p.axis + c] * row[other];
            by_A[k] = by_vectors ? sum + by_vectors[c][k / p.channels] : sum;
        }
    }

    /* Row `a` of dE/dA times G, and times its slope. */
    __device__ sloped project(int a, const sloped *G) const {
        sloped sum = {};
        for (int32_t c = t.lane; c < p.channels; c += t.size) {
            sum.value += by_A[a * p.channels + c] * G[c].value;
            sum.slope += by_A[a * p.channels + c] * G[c].slope;
        }
        return {t.sum(sum.value), t.sum(sum.slope)};
    }

    __device__ void pull_edges(const edge *edges, int32_t count, double (*gradients)[3]) const {
        for (int32_t j = t.number; j < count; j += t.count) {
            if (rule_for(edges[j]) != PAIR_NORMAL) continue;
            const slot_geometry g = place_slot(&p, type, edges[j].d);
            const embedding &e = *embedding_of(&p, type, edges[j].type());
            double by_em[4] = {}, by_s = 0;
            if (p.kind == PART_ANGULAR) {
                each_angle(edges, j, count, g,
                           [&](int32_t k, double x, double weight, const sloped *G,
                               const slot_geometry &second) {
                               const sloped y = project(LINEAR_COLUMN, G);
                               for (int a = 1; a < 4; ++a)
                                   by_em[a] += (k == j ? 2 : 1) * weight * (y.value + x * y.slope) *
                                               second.em[a];
                           });
            } else if (is_present(&e)) {
                const sloped *G = embed_slot(e, g);
                for (int a = 0; a < 4; ++a) {
                    const sloped y = project(a, G);
                    if (p.kind == PART_MATRIX) by_em[a] = y.value / divisor_of(&p, 0, 0);
                    by_s += factor_of(&p, &g, a) * y.slope / divisor_of(&p, 0, 0);
                }
            }
            model_neighbor n = {{edges[j].d[0], edges[j].d[1], edges[j].d[2]}};
            pull_back(&p, type, &g, by_em, by_s, &n);
            if (t.lane < 3) gradients[j][t.lane] += n.gradient[t.lane];
        }
        __syncthreads();
    }
};

#endif
