/* Forces and gradients: a warp takes a row. */
#ifndef ENVMAT_CUDA_DERIVE_CUH
#define ENVMAT_CUDA_DERIVE_CUH

#include "cuda/kernels/group.cuh"

constexpr int DERIVE_WARPS = 4, DELIVERY_THREADS = 1024, DELIVERY_ATOMS_PER_PART = 256;

static __global__ void prepare_derivatives(const __grid_constant__ job job,
                                           const __grid_constant__ scratch s) {
    follow_previous_kernel();
    int64_t first = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int64_t step = (int64_t)gridDim.x * blockDim.x;
    share_out_norm(job, s, first, step);
    for (int64_t k = first; k < job.layout.nframes * s.parts; k += step)
        s.faults[k] = 0;
    int64_t chunks = s.sums ? job.layout.natoms * (int64_t)(sizeof(accumulator) / sizeof(int4)) : 0;
    for (int64_t k = first; k < chunks; k += step)
        ((int4 *)s.sums)[k] = make_int4(0, 0, 0, 0);
}

struct alignas(16) warp_stage {
    double values[WARP * (SHARE_WIDTH + 1)];
    accumulator *targets[WARP];
};

struct derive_args {
    struct cutoff cut;
    enum summation summation;
    uint32_t first, end;
};

/* A row of a call for derivatives. */
struct derive_row : row_place {
    const struct job &job;
    const derive_args &args;
    warp_stage &stage;
    int lane;
    const real *norm;
    accumulator *sums; /* of the frame */

    __device__ int64_t given_index(int slot) const {
        return slot < job.model.nnei ? read_integer(&job.arrays[IN_NLIST], row, slot) : -1;
    }
    __device__ slot_group group(int first, bool used) const {
        return {row,    lane, first, min(job.model.nnei - first, WARP), used, (real *)stage.values,
                nullptr};
    }
};

/* Adds each lane's share to atom `j`, unless that is negative. The shares are first transposed, so
 * that neighbouring lanes add to one atom and their atomics travel together. */
template <int WIDTH>
KERNEL_INLINE void scatter(const derive_row &r, int32_t j, const real *share) {
    constexpr int STRIDE = WIDTH | 1;
    double values[WIDTH];
    for (int k = 0; k < WIDTH; ++k)
        values[k] = share[k];
    if (r.args.summation == SUM_MEASURE) {
        if (j < 0) return;
        atomicAdd(&r.sums[j].terms, 1);
        raise_to(&r.sums[j].exponent[0], largest_exponent(values, FORCE_WIDTH));
        if (WIDTH > FORCE_WIDTH)
            raise_to(&r.sums[j].exponent[1],
                     largest_exponent(values + FORCE_WIDTH, WIDTH - FORCE_WIDTH));
        return;
    }
    bool fixed = r.args.summation == SUM_FIXED;
    unsigned lanes = __ballot_sync(ALL_LANES, j >= 0);
    if (j >= 0) {
        if (fixed) {
            double scales[2] = {fixed_scale(&r.sums[j], 0), fixed_scale(&r.sums[j], FORCE_WIDTH)};
            for (int k = 0; k < WIDTH; ++k)
                values[k] =
                    __longlong_as_double((long long)to_fixed(values[k], scales[k >= FORCE_WIDTH]));
        }
        int place = count_below(lanes, r.lane);
        r.stage.targets[place] = &r.sums[j];
        for (int k = 0; k < WIDTH; ++k)
            r.stage.values[place * STRIDE + k] = values[k];
    }
    __syncwarp();
    constexpr int AT_ONCE = WARP / WIDTH;
    const int component = r.lane % WIDTH, end = r.lane < AT_ONCE * WIDTH ? __popc(lanes) : 0;
    auto each_share = [&](auto add) {
#pragma unroll 4
        for (int place = r.lane / WIDTH; place < end; place += AT_ONCE) {
            accumulator *target = r.stage.targets[place];
            __builtin_assume(__isGlobal(target));
            add(target, r.stage.values[place * STRIDE + component]);
        }
    };
    if (fixed)
        each_share([=](accumulator *a, double bits) {
            atomicAdd(&a->sum.fixed[component], (unsigned long long)__double_as_longlong(bits));
        });
    else
        each_share(
            [=](accumulator *a, double value) { atomicAdd(&a->sum.floating[component], value); });
    __syncwarp();
}

template <int NCOL>
KERNEL_INLINE void add_forces(const derive_row &r) {
    const job *job = &r.job;
    real own[SHARE_WIDTH] = {};
    ROLLED
    for (int first = 0; first < job->model.nnei; first += WARP) {
        int32_t j = (int32_t)r.given_index(first + r.lane);
        if (!__any_sync(ALL_LANES, j >= 0)) continue;
        slot_group group = r.group(first, j >= 0);
        real d[3], share[SHARE_WIDTH];
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        slot_force(job, &r.args.cut, &group, r.norm, d, NCOL, share);
        split_share(job, d, share, own);
        if (has(job, OUT_ATOM_VIRIAL))
            scatter<SHARE_WIDTH>(r, j, share);
        else
            scatter<FORCE_WIDTH>(r, j, share);
    }
    bool takes_virial = has(job, OUT_VIRIAL) && !has(job, OUT_ATOM_VIRIAL);
    for (int k = 0; k < SHARE_WIDTH; ++k)
        if (k < FORCE_WIDTH || takes_virial) own[k] = warp_sum(own[k]);
    if (takes_virial)
        scatter<SHARE_WIDTH>(r, r.lane ? -1 : r.index, own);
    else
        scatter<FORCE_WIDTH>(r, r.lane ? -1 : r.index, own);
}

template <int NCOL>
KERNEL_INLINE void write_gradients(const derive_row &r) {
    const job *job = &r.job;
    ROLLED
    for (int first = 0; first < job->model.nnei; first += WARP) {
        int32_t j = (int32_t)r.given_index(first + r.lane);
        slot_group group = r.group(first, j >= 0);
        real d[3], pull[3] = {};
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        if (job->op != OP_FORCES_GRAD) {
            slot_backward(job, &r.args.cut, &group, r.norm, d, NCOL);
            continue;
        }
        const table *grad = &job->arrays[IN_GRAD_FORCE];
        for (int k = 0; k < 3 && j >= 0 && grad->data; ++k)
            pull[k] = ((const real *)row_at(grad, r.first_atom + j))[k] -
                      ((const real *)row_at(grad, r.first_atom + r.index))[k];
        slot_force_grad(job, &r.args.cut, &group, r.norm, r.frame, d, pull, NCOL);
    }
}

KERNEL_INLINE bool leaves_frame(const derive_row &r) {
    bool outside = false;
#pragma unroll 4
    for (int slot = r.lane; slot < r.job.model.nnei; slot += WARP)
        outside |= (uint64_t)r.given_index(slot) + 1 > (uint64_t)r.natoms;
    return __any_sync(ALL_LANES, outside);
}

template <bool FORCES>
static __global__ void __launch_bounds__(DERIVE_WARPS *WARP, FORCES ? 5 : 4)
    derive_rows(const __grid_constant__ job job, const __grid_constant__ scratch s,
                const __grid_constant__ derive_args args) {
    __shared__ warp_stage stages[DERIVE_WARPS];
    follow_previous_kernel();
    const uint32_t warp = uniform((int32_t)threadIdx.x / WARP), step = gridDim.x * DERIVE_WARPS;
    for (uint32_t row = args.first + blockIdx.x * DERIVE_WARPS + warp; row < args.end;
         row += step) {
        const int lane = fresh_lane_index();
        if (row + step < args.end) prefetch_nlist(job, row + step, lane);
        derive_row r = {place_of(job.layout, row, lane), job, args, stages[warp], lane};
        frame_span frame = {r.frame, r.first_atom};
        if (FORCES) r.sums = s.sums + r.first_atom;
        int32_t type = uniform(scale_type(&job, &frame, r.index));
        fault_cause fault = row_fault(&job, type, leaves_frame(r));
        if (fault && r.lane == 0) report_row_fault(s, r.frame, r.index, fault);
        if (fault || type < 0) {
            real share[SHARE_WIDTH];
            for (real &value : share)
                value = fault ? (real)NAN : 0;
            if (FORCES)
                scatter<SHARE_WIDTH>(r, r.lane ? -1 : r.index, share);
            else
                blank_row(&job, row, share[0], r.lane, WARP);
            continue;
        }
        r.norm = norm_of_type(&job, s.norm, type);
        if (FORCES)
            job.model.ncol == 4 ? add_forces<4>(r) : add_forces<1>(r);
        else
            job.model.ncol == 4 ? write_gradients<4>(r) : write_gradients<1>(r);
    }
}

/* A block takes a part of a frame, and half a warp takes an atom. */
static __global__ void __launch_bounds__(DELIVERY_THREADS)
    deliver_forces(const __grid_constant__ job job, const __grid_constant__ scratch s) {
    constexpr int HALF = WARP / 2;
    __shared__ double partial[DELIVERY_THREADS];
    follow_previous_kernel();
    frame_span frame = frame_at(&job.layout, blockIdx.x / s.parts);
    int part = (int)blockIdx.x % s.parts, component = (int)threadIdx.x % HALF;
    uint32_t end = component < SHARE_WIDTH ? part_start(frame.natoms, part + 1, s.parts) : 0;
    double sum = 0;
    for (uint32_t i = part_start(frame.natoms, part, s.parts) + threadIdx.x / HALF; i < end;
         i += blockDim.x / HALF)
        sum += deliver_share(&job, s.sums, frame.first_atom + i, component);
    partial[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= VIRIAL_WIDTH) return;
    sum = 0;
    for (unsigned k = FORCE_WIDTH + threadIdx.x; k < blockDim.x; k += HALF)
        sum += partial[k];
    if (s.parts == 1)
        deliver(&job, OUT_VIRIAL, frame.index, (int)threadIdx.x, sum);
    else
        s.part_virials[blockIdx.x * VIRIAL_WIDTH + threadIdx.x] = sum;
}

/* A block takes a frame of several parts, and a warp takes a component. */
static __global__ void deliver_virials(const __grid_constant__ job job,
                                       const __grid_constant__ scratch s) {
    follow_previous_kernel();
    int component = (int)threadIdx.x / WARP;
    double sum = 0;
    for (int part = lane_index(); part < s.parts; part += WARP)
        sum += s.part_virials[(blockIdx.x * s.parts + part) * VIRIAL_WIDTH + component];
    sum = warp_sum(sum);
    if (lane_index() == 0) deliver(&job, OUT_VIRIAL, blockIdx.x, component, sum);
}

#endif
