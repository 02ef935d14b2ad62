/* Forces and gradients: a warp takes a row. */
#ifndef ENVMAT_CUDA_ENV_MAT_DERIVE_CUH
#define ENVMAT_CUDA_ENV_MAT_DERIVE_CUH

#include "common/env_mat/rows.h"
#include "common/env_mat/slot_ops.h"
#include "cuda/env_mat/norm.cuh"
#include "cuda/forces/sink.cuh"

constexpr int DERIVE_WARPS = 4;

struct derive_scratch : report_scratch {
    real *norm;
    force_sums sums;
};

static __global__ void prepare_derivatives(const __grid_constant__ job job,
                                           const __grid_constant__ derive_scratch s) {
    follow_previous_kernel();
    int64_t first = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int64_t step = (int64_t)gridDim.x * blockDim.x;
    share_out_norm(job, s, s.norm, first, step);
    for (int64_t k = first; k < job.layout.nframes; k += step)
        s.faults[k] = 0;
    if (job.traits.sums_forces) clear_sums(job, s.sums, first, step);
}

struct derive_args {
    struct cutoff cut;
    enum summation summation;
    uint32_t first, end;
};

/* A row of a call for derivatives. */
struct derive_row : row_place {
    const struct job &job;
    const derive_args &args;
    sink_buffer &buffer; /* which serves gradients as their tray */
    int lane;
    const real *norm;
    accumulator *sums; /* of the frame */

    __device__ force_sink sink() const { return {job, sums, args.summation, buffer, lane}; }

    __device__ int64_t given_index(int slot) const {
        return slot < job.descriptor.nnei ? read_integer(&job.arrays[IN_NLIST], row, slot) : -1;
    }
    __device__ slot_group group(int first, bool used) const {
        return {row,    lane,
                first,  min(job.descriptor.nnei - first, WARP),
                used,   (real *)buffer.values,
                nullptr};
    }
};

template <int NCOL>
KERNEL_INLINE void add_forces(const derive_row &r) {
    const job *job = &r.job;
    real own[SHARE_WIDTH] = {};
    ROLLED
    for (int first = 0; first < job->descriptor.nnei; first += WARP) {
        int32_t j = (int32_t)r.given_index(first + r.lane);
        if (!__any_sync(ALL_LANES, j >= 0)) continue;
        slot_group group = r.group(first, j >= 0);
        real d[3], share[SHARE_WIDTH];
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        slot_force(job, &r.args.cut, &group, r.norm, d, NCOL, share);
        split_share(job, d, share, own);
        add_neighbor_shares(r.sink(), j, share);
    }
    add_own_share(r.sink(), r.index, own);
}

template <int NCOL>
KERNEL_INLINE void write_gradients(const derive_row &r) {
    const job *job = &r.job;
    ROLLED
    for (int first = 0; first < job->descriptor.nnei; first += WARP) {
        int32_t j = (int32_t)r.given_index(first + r.lane);
        slot_group group = r.group(first, j >= 0);
        real d[3], pull[3] = {};
        read_optional(&group, &job->arrays[IN_RIJ], 3, d);
        if (job->op != OP_FORCES_GRAD) {
            slot_backward(job, &r.args.cut, &group, r.norm, d, NCOL);
            continue;
        }
        const view *grad = &job->arrays[IN_GRAD_FORCE];
        for (int k = 0; k < 3 && j >= 0 && grad->data; ++k)
            pull[k] = ((const real *)row_at(grad, r.first_atom + j))[k] -
                      ((const real *)row_at(grad, r.first_atom + r.index))[k];
        slot_force_grad(job, &r.args.cut, &group, r.norm, r.frame, d, pull, NCOL);
    }
}

KERNEL_INLINE bool leaves_frame(const derive_row &r) {
    bool outside = false;
#pragma unroll 4
    for (int slot = r.lane; slot < r.job.descriptor.nnei; slot += WARP)
        outside |= (uint64_t)r.given_index(slot) + 1 > (uint64_t)r.natoms;
    return __any_sync(ALL_LANES, outside);
}

template <bool FORCES>
static __global__ void __launch_bounds__(DERIVE_WARPS *WARP, FORCES ? 5 : 4)
    derive_rows(const __grid_constant__ job job, const __grid_constant__ derive_scratch s,
                const __grid_constant__ derive_args args) {
    __shared__ sink_buffer buffers[DERIVE_WARPS];
    follow_previous_kernel();
    const uint32_t warp = uniform((int32_t)threadIdx.x / WARP), step = gridDim.x * DERIVE_WARPS;
    for (uint32_t row = args.first + blockIdx.x * DERIVE_WARPS + warp; row < args.end;
         row += step) {
        const int lane = fresh_lane_index();
        if (row + step < args.end) prefetch_nlist(job, row + step, lane);
        derive_row r = {place_of(job.layout, row, lane), job, args, buffers[warp], lane};
        frame_span frame = {r.frame, r.first_atom};
        if (FORCES) r.sums = s.sums.atoms + r.first_atom;
        int32_t type = uniform(scale_type(&job, &frame, r.index));
        fault_cause fault = row_fault(&job, type, leaves_frame(r));
        if (fault && r.lane == 0) report_row_fault(s, r.frame, r.index, fault);
        if (fault || type < 0) {
            real value = fault ? (real)NAN : 0;
            if (FORCES)
                add_blank_share(r.sink(), r.index, value);
            else
                blank_gradients(&job, row, value, r.lane, WARP);
            continue;
        }
        r.norm = norm_of_type(&job, s.norm, type);
        if (FORCES)
            job.descriptor.ncol == 4 ? add_forces<4>(r) : add_forces<1>(r);
        else
            job.descriptor.ncol == 4 ? write_gradients<4>(r) : write_gradients<1>(r);
    }
}

#endif
