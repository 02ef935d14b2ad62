/* A pass is a layer on all edges or angles, with the steps that read it:
 *
 *     y = silut(x matrix + its group's term + its member's term)
 *
 * The first columns of y go into each group's weighted sum, and the others into a mix with x and,
 * on edges, perhaps a third. Either part may be missing. y never reaches memory: the way back makes
 * it again. A block holds the matrix in shared memory. Mixed mode only. */
#include "cuda/launch.cuh"
#include "cuda/program/angle_passes.cuh"
#include "cuda/program/edge_passes.cuh"

struct pass_kernel {
    action doing;
    domain over;
    bool (*suits)(const instruction &own);
    void (*kernel)(pass_args args);
    int warps;
    size_t warp_bytes; /* of shared memory */
};

template <int DEPTH, int SUMS, int MIXES, typename Shape = pass_shape<DEPTH, SUMS, MIXES>>
constexpr pass_kernel angles_up() {
    return {DO_PASS, DOMAIN_ANGLES, Shape::suits, pass_angles_up<Shape>, ANGLE_WARPS_UP<Shape>, 0};
}

template <int DEPTH, int SUMS, int MIXES, typename Shape = pass_shape<DEPTH, SUMS, MIXES>>
constexpr pass_kernel angles_back() {
    return {DO_PASS_BACK,
            DOMAIN_ANGLES,
            Shape::suits,
            pass_angles_back<Shape>,
            ANGLE_WARPS_BACK<Shape>,
            sizeof(angle_terms<Shape>)};
}

template <int DEPTH, bool BACK, typename Shape = pass_shape<DEPTH, ANY, ANY>>
constexpr pass_kernel edges() {
    return {BACK ? DO_PASS_BACK : DO_PASS, DOMAIN_EDGES,     Shape::suits,
            pass_edges<Shape, BACK>,       EDGE_WARPS<BACK>, 0};
}

/* The first that suits a pass runs it. */
static const pass_kernel kernels[] = {angles_up<2, 4, 2>(),
                                      angles_up<2, 4, 0>(),
                                      angles_up<2, 0, 2>(),
                                      angles_up<ANY, ANY, ANY>(),
                                      angles_back<2, 4, 2>(),
                                      angles_back<2, 4, 0>(),
                                      angles_back<ANY, ANY, ANY>(),
                                      edges<4, false>(),
                                      edges<ANY, false>(),
                                      edges<4, true>(),
                                      edges<ANY, true>()};

/* As in common/dense/activation.h. */
static silut_form form_of(const instruction &own) {
    if (own.activation != ACTIVATION_SILUT) return {INFINITY};
    const double t = own.threshold, gate = 1 / (1 + exp(-t)), slope = gate * (1 + t * (1 - gate));
    return {(float)t, (float)(-2 * slope / log(2.0)), (float)(t * gate - 1), (float)(4 * slope)};
}

cudaError_t evm_cuda_fit_passes(int device) {
    int limit = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    for (const pass_kernel &each : kernels)
        TRY_CUDA(allow_shared_memory(each.kernel, limit));
    return cudaSuccess;
}

/* The size of team with which the last tile is done soonest. */
static int choose_team(int warps, int64_t centres, int64_t tiles, int32_t processors) {
    int best = 1;
    const auto turns = [&](int size) {
        return divide_up(centres, (int64_t)processors * (warps / size)) * divide_up(tiles, size);
    };
    for (int size = 2; size <= warps; ++size)
        if (8 * turns(size) < 7 * turns(best)) best = size; /* teams wait for their members */
    return best;
}

/* Few tasks get small blocks, which leave room for the next kernel to begin. */
static launch_shape shape_for(const pass_kernel &chosen, pass_args &args, device_limits device,
                              const graph_part &part) {
    const instruction &own = args.own;
    const auto count_words = own.action == DO_PASS ? pass_constants<false>::count_words
                                                   : pass_constants<true>::count_words;
    const size_t bytes = count_words(own.depth, own.width / PATCH) * sizeof(word),
                 each = own.over == DOMAIN_EDGES ? own.width * sizeof(number) : chosen.warp_bytes;
    const int most = MIN(chosen.warps, (int)((device.shared_limit - bytes) / MAX(each, 1)));
    const int64_t tiles = divide_up(part.edges, part.rows * PATCH);
    args.team =
        own.over == DOMAIN_EDGES ? choose_team(most, part.rows, tiles, device.processors) : 1;
    const int64_t wanted = MAX(divide_up(args.tasks, device.processors), divide_up(4, args.team));
    const int warps = (int)MIN(wanted, most / args.team) * args.team;
    return {MIN(device.processors, args.tasks), warps * WARP, FOLLOWING, bytes + warps * each};
}

cudaError_t evm_cuda_start_pass(const launcher *l, const packed_program *p, const part_room *room,
                                int32_t launch) {
    const instruction &own = room->listing->listed[room->listing->launches[launch].first];
    const graph_part &part = room->part;
    const device_limits &device = p->header.device;
    const int64_t tasks = own.over == DOMAIN_EDGES     ? part.rows
                          : own.action == DO_PASS_BACK ? ANGLE_TASKS * part.rows
                                                       : divide_up(part.arms, FIRST_ARMS);
    if (!tasks) return cudaSuccess;
    pass_args args = {own,
                      form_of(own),
                      room->graph.nodes + part.first_row,
                      room->graph.edges,
                      room->centres,
                      part.first_atom,
                      (int32_t)part.arms,
                      (uint32_t)tasks,
                      room->claimed + launch};
    for (slot &s : args.own.slots)
        s.rows.at = start_of(room, &s, sizeof(number));
    const pass_kernel *chosen = kernels;
    while (chosen->doing != own.action || chosen->over != own.over || !chosen->suits(own))
        ++chosen;
    const launch_shape shape = shape_for(*chosen, args, device, part);
    return start(l, chosen->kernel, shape, args);
}
