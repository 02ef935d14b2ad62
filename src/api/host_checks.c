#include "api/host_checks.h"

#include <inttypes.h>

int evm_check_norm(const job *job, int id, envmat_error *error) {
    const view *values = &job->arrays[id];
    if (!values->data || !needs_terms(job)) return ENVMAT_OK;
    const descriptor *desc = &job->descriptor;
    bool single = values->dtype == ENVMAT_FLOAT32;
    double largest = single ? (double)FLT_MAX : DBL_MAX;
    /* At or below this, the inverse overflows. */
    double too_small = id == IN_DAVG ? -1 : single ? 0x1p-128 : 0x1p-1024;
    for (int type = 0; type < desc->ntypes; ++type)
        for (int k = 0; k < desc->nnei * desc->ncol; ++k) {
            double value = read_number(values, type, k);
            REQUIRE(fabs(value) <= largest && fabs(value) > too_small,
                    "%s[%d][%d][%d] is %g; it must be finite%s", id == IN_DAVG ? "davg" : "dstd",
                    type, k / desc->ncol, k % desc->ncol, value,
                    id == IN_DAVG ? "" : " and not zero");
        }
    return ENVMAT_OK;
}

int evm_refuse_owner(int64_t frame, int32_t ghost, envmat_error *error) {
    return FAIL(error, ENVMAT_ERROR_PARAMETER,
                "frame %" PRId64
                ": mapping gives the ghost %d an atom that is no centre of its type",
                frame, ghost);
}

int evm_check_mapping(const job *job, envmat_error *error) {
    for (int64_t f = 0; f < job->layout.nframes && has(job, IN_MAPPING); ++f) {
        const frame_span frame = frame_at(&job->layout, f);
        for (int32_t i = frame.nrows; i < frame.natoms; ++i)
            if (!has_sound_owner(job, &frame, i)) return evm_refuse_owner(f, i, error);
    }
    return ENVMAT_OK;
}

int evm_mark_listed_rows(const job *job, uint8_t *listing, envmat_error *error) {
    if (job->layout.nrows) memset(listing, ROW_OMITTED, (size_t)job->layout.nrows);
    for (int64_t k = 0; k < job->list.inum; ++k) {
        int32_t row = job->list.ilist[k];
        if (row < 0 || row >= job->layout.nrows)
            return FAIL(error, ENVMAT_ERROR_LIST,
                        "candidates.ilist[%" PRId64 "] is %d, but there are %" PRId64 " centres", k,
                        row, job->layout.nrows);
        listing[row] = ROW_LISTED;
    }
    return ENVMAT_OK;
}
