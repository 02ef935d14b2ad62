/* A block takes a centre that was set aside. */
#include "cuda/deeppot_se/direct.cuh"
#include "cuda/deeppot_se/direct_attention.cuh"
#include "cuda/deeppot_se/packed.h"
#include "cuda/deeppot_se/table_row.cuh"
#include "cuda/edges/aside.cuh"

struct direct_scratch {
    double *moments; /* [part][A, dE/dA][4][most_channels] */
    int32_t *taken;  /* [part][ntypes + 1] */
    double *inputs, *for_fitting, *for_teams;
    double (*gradients)[3];
    quartet *vectors; /* the head's, and then their gradients */
    edge *gathered;
    attended_scratch attended[MOST_PARTS];
};

struct direct_args : aside_args {
    const deeppot_model *model;
    const neighbor_choice *selectors;
    int32_t nselectors, selector_of[MOST_CHOICES], most_channels, widest;
    direct_scratch first; /* the first block's */
};

static void lay_out(const member *own, const edge_chunk &chunk, char *base, direct_args &args) {
    const packed_member *m = (const packed_member *)own->packed;
    const deeppot_model *model = as_deeppot(own->model);
    int64_t for_teams = 0;
    bool open = takes_all(&model->pair_table.choice);
    for (int k = 0; k < m->nparts; ++k) {
        const int32_t channels = m->parts[k].model_channels;
        args.most_channels = MAX(channels, args.most_channels);
        for_teams =
            MAX(DIRECT_THREADS / team_size(channels) * team_doubles(m->widest_embedding, channels),
                for_teams);
        open |= takes_all(&model->parts[k].choice);
    }
    carver from = {base, 0};
    direct_scratch &s = args.first;
    s.moments = CARVE(&from, double, m->nparts * 8 * args.most_channels);
    s.taken = CARVE(&from, int32_t, m->nparts * (model->base.ntypes + 1));
    s.inputs = CARVE(&from, double,
                     model->base.ndescriptor + model->base.fparam.count + model->base.aparam.count);
    s.for_fitting = CARVE(&from, double, model->network_scratch);
    s.for_teams = CARVE(&from, double, for_teams);
    s.gradients =
        (double(*)[3])CARVE(&from, double, 3 * MAX(chunk.most_edges, open ? GATHERED_EDGES : 0));
    s.vectors = CARVE(&from, quartet, 2 * model->nvectors);
    s.gathered = open ? CARVE(&from, edge, 2 * GATHERED_EDGES) : nullptr;
    for (int k = 0; k < m->nparts; ++k)
        s.attended[k] = carve_attended_scratch(&from, &model->parts[k], chunk.most_edges);
    args.block_bytes = from.used;
}

size_t evm_cuda_least_direct_bytes(const member *m, const edge_chunk &chunk) {
    direct_args args = {};
    lay_out(m, chunk, nullptr, args);
    constexpr size_t ENOUGH = (size_t)128 << 20; /* which only attention's blocks reach */
    const int32_t enough = (int32_t)divide_up(ENOUGH, (int64_t)args.block_bytes);
    return args.block_bytes * MIN(MIN(chunk.nrows, LEAST_DIRECT_BLOCKS), enough);
}

/* The whole block makes each call. */
struct direct_centre {
    const struct job &job;
    const direct_args &args;
    const deeppot_model &m;
    const crowded_centre own;
    const chunk_centre c;
    bool repeats;

    __device__ int32_t *taken(int k) const {
        return args.in_block(args.first.taken) + k * (m.base.ntypes + 1);
    }

    __device__ direct_part part(int k) const {
        double *A = args.in_block(args.first.moments) + k * 8 * args.most_channels;
        return {m.parts[k],
                own.type,
                args.selector_of[k],
                args.widest,
                A,
                A + 4 * args.most_channels,
                args.in_block(args.first.for_teams),
                team(team_size(m.parts[k].channels))};
    }

    __device__ direct_attention attended(int k) const {
        const attended_scratch &s = args.first.attended[k];
        return {part(k),
                {s.most, args.in_block(s.counts), args.in_block(s.edges), args.in_block(s.memory)}};
    }

    __device__ head_vectors vectors() const {
        quartet *at = args.in_block(args.first.vectors);
        return {m.nvectors, at, at + m.nvectors};
    }

    __device__ int32_t first_vector(int k) const {
        int32_t first = 0;
        for (int before = 0; before < k; ++before)
            first += gives_vectors(&m, before) ? m.parts[before].channels : 0;
        return first;
    }

    __device__ table_row table_over(const edge *edges, int32_t count) const {
        return {m.pair_table, edges, count, args.selector_of[PAIR_TABLE_CHOICE],
                own.type * m.base.ntypes};
    }

    /* Calls `visit` with each batch of edges, and a test of whether a choice is to read it. If the
     * row overflows, the choices that take all neighbours read it as it is gathered anew. */
    template <typename Visitor>
    __device__ void each_batch(Visitor visit) {
        edge_batches batches = {args.in_block(args.first.gathered)};
        const bool streams = own.overflows && args.first.gathered;
        for (bool stored = true; stored || (streams && !batches.done()); stored = false) {
            const int32_t count = stored ? own.count : batches.next(job, args.source, c);
            for (int32_t n = (int32_t)threadIdx.x; n < count && !stored; n += DIRECT_THREADS)
                for (int bit = 0; bit < args.nselectors; ++bit)
                    if (batches.room[n].r2() <= squared_cutoff(args.selectors[bit].reach))
                        batches.room[n].labels |= 1U << (edge::TYPE_BITS + bit);
            __syncthreads();
            visit(stored ? own.edges : batches.room, count, [&](const neighbor_choice &choice) {
                return stored != (streams && takes_all(&choice));
            });
            __syncthreads();
        }
        repeats |= batches.repeats;
    }

    /* Leaves the fitting network's inputs, and returns the pair table's sums. */
    __device__ table_sums describe() {
        for (int k = (int)threadIdx.x; k < m.nparts * 8 * args.most_channels; k += DIRECT_THREADS)
            args.in_block(args.first.moments)[k] = 0;
        for (int k = (int)threadIdx.x; k < m.nparts * (m.base.ntypes + 1); k += DIRECT_THREADS)
            taken(0)[k] = 0;
        for (int k = 0; k < m.nparts; ++k)
            if (m.parts[k].attention) attended(k).clear();
        table_sums sums = {};
        each_batch([&](const edge *edges, int32_t count, auto reads) {
            for (int k = 0; k < m.nparts; ++k)
                if (m.parts[k].kind != PART_CONSTANT && reads(m.parts[k].choice))
                    m.parts[k].attention ? attended(k).add_edges(edges, count)
                                         : part(k).add_edges(edges, count, taken(k));
            if (m.pair_table.rows && reads(m.pair_table.choice))
                sum_row(table_over(edges, count), sums);
        });
        double *inputs = args.in_block(args.first.inputs);
        for (int k = 0; k < m.nparts; ++k) {
            const direct_part p = part(k);
            p.p.attention ? attended(k).add_rest() : p.add_rest(taken(k));
            if (gives_vectors(&m, k)) p.give_vectors(vectors().at + first_vector(k));
            for (int32_t n = (int32_t)threadIdx.x, at; n < part_width(&p.p); n += DIRECT_THREADS) {
                inputs[at = p.p.first_input + n] = p.descriptor_at(n);
                if (has(&job, OUT_DESCRIPTOR))
                    ((double *)row_at(&job.arrays[OUT_DESCRIPTOR], c.row))[at] = inputs[at];
            }
        }
        for (int k = (int)threadIdx.x; k < m.base.fparam.count + m.base.aparam.count;
             k += DIRECT_THREADS)
            inputs[m.base.ndescriptor + k] =
                normalized_parameter(&job, &m.base.fparam, &m.base.aparam, c.frame, c.row, k);
        __syncthreads();
        return sums;
    }

    /* By a warp. */
    __device__ void add_forces(const force_sink &sink, const edge *edges, int32_t count,
                               const double (*gradients)[3], double factor) const {
        double on_centre[SHARE_WIDTH] = {};
        for (int32_t first = 0; first < count; first += WARP) {
            const int32_t n = first + sink.lane;
            double share[SHARE_WIDTH] = {};
            for (int a = 0; a < 3 && n < count; ++a) {
                on_centre[a] -= share[a] = -factor * gradients[n][a];
                for (int b = 0; b < 3; ++b)
                    share[FORCE_WIDTH + 3 * a + b] = share[a] * edges[n].d[b];
            }
            scatter<SHARE_WIDTH>(sink, n < count ? edges[n].atom : -1, share);
        }
        add_to_centre(sink, c.atom, on_centre);
    }

    __device__ void pull(const force_sink &sink, const table_blend &blend) {
        const bool fitted = m.fitting[own.type];
        for (int k = 0; k < m.nparts && fitted; ++k) {
            part(k).pull_descriptor(args.in_block(args.first.inputs) + m.parts[k].first_input,
                                    gives_vectors(&m, k) ? vectors().gradients + first_vector(k)
                                                         : nullptr);
            if (m.parts[k].attention) attended(k).pull_layers();
        }
        double(*gradients)[3] = args.in_block(args.first.gradients);
        each_batch([&](const edge *edges, int32_t count, auto reads) {
            for (int32_t k = (int32_t)threadIdx.x; k < 3 * count; k += DIRECT_THREADS)
                gradients[k / 3][k % 3] = 0;
            __syncthreads();
            for (int k = 0; k < m.nparts && fitted; ++k)
                if (m.parts[k].kind != PART_CONSTANT && reads(m.parts[k].choice))
                    m.parts[k].attention ? attended(k).pull_edges(edges, count, gradients)
                                         : part(k).pull_edges(edges, count, gradients);
            if (threadIdx.x >= WARP) return;
            add_forces(sink, edges, count, gradients, 1 - blend.share);
            if (blend.share > 0 && reads(m.pair_table.choice))
                add_table_forces(sink, table_over(edges, count), blend, c.atom);
        });
    }

    __device__ void run(sink_buffer &buffer) {
        const settle_args &results = args.results;
        const table_sums sums = describe();
        const network *net = m.fitting[own.type];
        double energy = m.energy_bias[own.type];
        if (net)
            energy += fit_directly(job, args, c, own.type, net, args.in_block(args.first.inputs),
                                   args.in_block(args.first.for_fitting), vectors());
        const table_blend blend = blend_table(&m.pair_table, own.type, sums, energy);
        if (settle_directly(job, args, c, blend.energy, repeats) && wants_forces(&job))
            pull({job, results.sums.atoms, results.summation, buffer, lane_index()}, blend);
    }
};

static __global__ void __launch_bounds__(DIRECT_THREADS, 2)
    evaluate_directly(const __grid_constant__ job job, const __grid_constant__ direct_args args) {
    __shared__ sink_buffer buffer;
    each_set_aside(args, [&](const crowded_centre &own, const chunk_centre &c) {
        direct_centre{job, args, *args.model, own, c, false}.run(buffer);
    });
}

cudaError_t evm_cuda_start_direct(const member_turn &turn, const crowded_centre *list,
                                  size_t lasting) {
    const packed_member *m = (const packed_member *)turn.member->packed;
    direct_args args = {{list, !turn.chunk.edges},
                        m->trained,
                        m->header.selectors,
                        turn.launcher->job->potential->nselectors};
    memcpy(args.selector_of, turn.member->selector_of, sizeof args.selector_of);
    args.widest = m->widest_embedding;
    lay_out(turn.member, turn.chunk, turn.scratch + lasting, args);
    const launch_shape shape = brief_blocks(turn, m->header.device.processors, lasting, args);
    return start(turn.launcher, evaluate_directly, shape, *turn.launcher->job, args);
}
