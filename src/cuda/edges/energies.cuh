/* From an engine's energy of a centre to the force sink, or to a fault. */
#ifndef ENVMAT_CUDA_EDGES_ENERGIES_CUH
#define ENVMAT_CUDA_EDGES_ENERGIES_CUH

#include "common/potential/inputs.h"
#include "common/search/lattice.h"
#include "cuda/edges/list.cuh"
#include "cuda/forces/sink.cuh"

/* Where a member's results go. */
struct settle_args {
    report_scratch report;
    force_sums sums;
    enum summation summation;
    int32_t nfparam, naparam, ndescriptor;
};

/* Stores the centre's energy, or its fault. Returns whether it is sound. Half a warp calls this,
 * and only one that `reports` writes anything. */
KERNEL_INLINE bool settle_energy(const job &job, const settle_args &args, const chunk_centre &c,
                                 double energy, bool reports) {
    const int lane = lane_index() % HALF_WARP;
    bool finite =
        has_finite_parameters(&job, args.nfparam, args.naparam, c.frame, c.row, lane, HALF_WARP);
    fault_cause fault = count_in_half(__ballot_sync(ALL_LANES, !finite)) ? CAUSE_PARAMETER
                        : isfinite(energy)                               ? CAUSE_NONE
                                                                         : CAUSE_ENERGY;
    if (!reports) return !fault;
    if (fault) blank_descriptor(&job, c.row, args.ndescriptor, NAN, lane, HALF_WARP);
    if (lane == 0 && fault) {
        report_row_fault(args.report, c.frame, index_in_frame(job, c), fault);
        spoil_atom(&args.sums.atoms[c.atom], args.summation);
    } else if (lane == 0) {
        args.sums.atoms[c.atom].energy = energy;
    }
    return !fault;
}

/* Every thread of the grid calls this, for the centres that the search found at fault. */
KERNEL_INLINE void spoil_faulty(const edge_chunk &chunk, const settle_args &args) {
    const int64_t own = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (own < chunk.nrows && chunk.centres[own].count == FAULTY_ATOM)
        spoil_atom(&args.sums.atoms[chunk.centres[own].atom], args.summation);
}

#endif
