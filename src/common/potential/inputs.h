/* What a call of envmat_evaluate asks for, and what it gives a centre's network. */
#ifndef ENVMAT_COMMON_POTENTIAL_INPUTS_H
#define ENVMAT_COMMON_POTENTIAL_INPUTS_H

#include "common/record.h"
#include "models/model.h"

INLINE bool wants_forces(const job *job) {
    return has(job, OUT_FORCE) || has(job, OUT_VIRIAL) || has(job, OUT_ATOM_VIRIAL);
}

/* Whether the caller's fparam of the frame and aparam of the row are finite. The caller is number
 * `lane` of `stride` workers, each of which looks at its share. */
INLINE bool has_finite_parameters(const job *job, int nfparam, int naparam, int64_t frame,
                                  int64_t row, int lane, int stride) {
    bool finite = true;
    for (int k = lane; k < nfparam && has(job, IN_FPARAM); k += stride)
        finite &= isfinite(read_number(&job->arrays[IN_FPARAM], frame, k)) != 0;
    for (int k = lane; k < naparam && has(job, IN_APARAM); k += stride)
        finite &= isfinite(read_number(&job->arrays[IN_APARAM], row, k)) != 0;
    return finite;
}

/* Number k of the network's inputs that follow the descriptor. */
INLINE double normalized_parameter(const job *job, const parameter_set *fparam,
                                   const parameter_set *aparam, int64_t frame, int64_t row, int k) {
    bool of_frame = k < fparam->count;
    const parameter_set *set = of_frame ? fparam : aparam;
    const view *given = &job->arrays[of_frame ? IN_FPARAM : IN_APARAM];
    if (!of_frame) k -= fparam->count;
    double value = given->data ? read_number(given, of_frame ? frame : row, k) : set->fallback[k];
    return (value - set->mean[k]) * set->scale[k];
}

/* The descriptor of a centre that is virtual (`value` 0) or at fault (NaN). */
INLINE void blank_descriptor(const job *job, int64_t row, int width, double value, int lane,
                             int stride) {
    for (int k = lane; k < width && has(job, OUT_DESCRIPTOR); k += stride)
        ((double *)row_at(&job->arrays[OUT_DESCRIPTOR], row))[k] = value;
}

#endif
