/* The engine of every family that has a program. That runs before the chunks, which only collect
 * what it has left in the graph. */
#include "cuda/potential/engine.cuh"
#include "cuda/program/incoming.cuh"
#include "cuda/program/launch.cuh"

constexpr int LARGEST_CREW = 8; /* blocks */

/* Few spans get more warps each. Many centres get fewer, which then wait less for each other. */
static launch_shape shape_for(const launcher *l, const packed_program *p, const part_room *room,
                              launch_rows rows, int64_t spans) {
    const int64_t resident = (int64_t)p->header.device.processors * resident_of(rows);
    launch_shape shape = {MIN(resident, spans), PROGRAM_THREADS, FOLLOWING};
    if (rows == OF_CENTRES && spans > resident && room->blocks > resident)
        return {room->blocks, PROGRAM_THREADS / 2, FOLLOWING};
    if (spans * widening_of(rows) <= resident) shape.threads *= widening_of(rows);
    if (rows == OF_CENTRES) shape.blocks = MIN(room->blocks, shape.blocks);
    for (unsigned size = 2; size <= LARGEST_CREW && size * spans <= resident; size *= 2)
        if (rows == OF_NODES && p->has_clusters && l->overlap) {
            shape.blocks = size * spans;
            shape.cluster = size;
        }
    return shape;
}

static cudaError_t start_launch(const launcher *l, const packed_program *p, const part_room *room,
                                int32_t number) {
    const program_launch &own = room->listing->launches[number];
    if (own.rows == OF_A_PASS) return evm_cuda_start_pass(l, p, room, number);
    const launch_rows rows = own.rows == OF_TILES ? OF_NODES : own.rows;
    const bool of_atoms = own.rows == OF_ATOMS || own.rows == OF_TILES;
    const int64_t spans =
        divide_up(of_atoms ? room->part.atoms : room->part.rows, rows_in_span(rows));
    if (!spans) return cudaSuccess;
    launch_shape shape = shape_for(l, p, room, rows, spans);
    const program_args args = {p->constants,
                               *room,
                               room->listing->instructions + own.first,
                               own.end - own.first,
                               MAX((int32_t)shape.cluster, 1),
                               own.rows == OF_TILES,
                               (uint32_t)spans,
                               room->claimed + number};
    shape.shared_bytes = MIN(args.count, BATCH) * sizeof(instruction);
    return start(l,
                 rows == OF_NODES     ? run_launch<OF_NODES>
                 : rows == OF_CENTRES ? run_launch<OF_CENTRES>
                                      : run_launch<OF_ATOMS>,
                 shape, *l->job, args);
}

const program_kernels VARIANT(evm_cuda_runner) = {list_rows, start_launch};

/* A warp takes a centre. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    collect_results(const __grid_constant__ job job, const __grid_constant__ edge_chunk chunk,
                    const __grid_constant__ settle_args results,
                    const __grid_constant__ value_sink values, const graph all) {
    __shared__ sink_buffer buffers[CENTRE_WARPS];
    follow_previous_kernel();
    spoil_faulty(chunk, results);
    const int32_t number = warp_in_grid(), lane = lane_index();
    if (number >= chunk.nrows || chunk.centres[number].count < 0) return;
    const chunk_centre c = chunk.centres[number];
    const graph_node &node = all.nodes[c.row];
    const int32_t width = values.head.width;
    const bool sound = settle_energy(job, results, c, node.energy, lane < HALF_WARP);
    for (int32_t k = lane; k < width; k += WARP)
        values.put(job, c.row, k, sound ? all.values[(int64_t)c.row * width + k] : (double)NAN);
    if (!sound) return;
    for (int k = lane; k < results.ndescriptor && has(&job, OUT_DESCRIPTOR); k += WARP)
        ((double *)row_at(&job.arrays[OUT_DESCRIPTOR], c.row))[k] =
            all.descriptor[(int64_t)c.row * results.ndescriptor + k];
    if (!wants_forces(&job)) return;
    const force_sink sink = {job, results.sums.atoms, results.summation,
                             buffers[threadIdx.x / WARP], lane};
    real own[SHARE_WIDTH] = {};
    for (int32_t first = 0; first < node.edges; first += WARP) {
        const bool inside = first + lane < node.edges;
        const graph_edge e = inside ? all.edges[node.first_edge + first + lane] : graph_edge{};
        real share[SHARE_WIDTH] = {-e.gradient[0], -e.gradient[1], -e.gradient[2]};
        split_share(&job, e.d, share, own);
        add_neighbor_shares(sink, inside ? (int32_t)node.first_atom + e.index : -1, share);
    }
    add_own_share(sink, c.atom, own);
}

static cudaError_t fit(const descriptor *, int device, occupancy *) {
    return MIXED ? evm_cuda_fit_passes(device) : cudaSuccess;
}

static size_t scratch_bytes(const member *, const edge_chunk &) {
    return 0;
}

static cudaError_t start_turn(const member_turn &turn) {
    const launcher *l = turn.launcher;
    return start(l, collect_results, warp_for_each(turn.chunk.nrows), *l->job, turn.chunk,
                 turn.results, turn.values, l->graphs[turn.member - l->job->potential->members]);
}

const cuda_engine VARIANT(evm_cuda_program) = {fit, scratch_bytes, start_turn};
