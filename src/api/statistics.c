/* From summed moments to davg and dstd. */
#include "api/arrays.h"

#define SMALLEST_DEVIATION 0.01
#define DEVIATION_WITHOUT_DATA 0.1

static double deviation(double sum, double sum_of_squares, double count) {
    if (!(count > 0)) return DEVIATION_WITHOUT_DATA;
    double mean = sum / count;
    return fmax(sqrt(fmax(sum_of_squares / count - mean * mean, 0)), SMALLEST_DEVIATION);
}

static void fill_type(const view *rows, const descriptor *desc, int type, double radial,
                      double angular) {
    for (int k = 0; rows->data && k < desc->nnei * desc->ncol; ++k) {
        double value = k % desc->ncol ? angular : radial;
        if (rows->dtype == ENVMAT_FLOAT64)
            ((double *)row_at(rows, type))[k] = value;
        else
            ((float *)row_at(rows, type))[k] = (float)value;
    }
}

int envmat_finish_statistics(const envmat_plan *plan, envmat_array statistics, envmat_array davg,
                             envmat_array dstd, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    const descriptor *desc = &plan->descriptor;
    int64_t items = (int64_t)desc->nnei * desc->ncol;
    const envmat_array *given[] = {&statistics, &davg, &dstd};
    const array_rule rules[] = {
        {"statistics", desc->ntypes, ENVMAT_STATISTICS_WIDTH, ENVMAT_FLOAT64, false, true},
        {"davg", desc->ntypes, items, plan->precision, false, true},
        {"dstd", desc->ntypes, items, plan->precision, false, true}};
    view views[3];
    shape shapes[3];
    for (int k = 0; k < 3; ++k) {
        TRY(evm_check_array(plan, given[k], rules[k], &views[k], &shapes[k], error));
        if (plan->backend->locate && views[k].data)
            TRY(plan->backend->locate(plan, &views[k], rules[k].name, error));
        if (views[k].memory == ENVMAT_MEMORY_DEVICE)
            return FAIL(error, ENVMAT_ERROR_BUFFER,
                        "%s is in device memory; fetch it with envmat_array_copy", rules[k].name);
        for (int other = 0; other < k; ++other)
            if (evm_overlap(&views[k], &shapes[k], &views[other], &shapes[other]))
                return FAIL(error, ENVMAT_ERROR_BUFFER, "%s overlaps %s", rules[k].name,
                            rules[other].name);
    }
    for (int type = 0; type < desc->ntypes; ++type) {
        const double *sums = (const double *)row_at(&views[0], type);
        double slots = sums[SUM_ROWS] * desc->nnei;
        fill_type(&views[1], desc, type, slots > 0 ? sums[SUM_RADIAL] / slots : 0, 0);
        fill_type(&views[2], desc, type,
                  deviation(sums[SUM_RADIAL], sums[SUM_RADIAL_SQUARED], slots),
                  deviation(sums[SUM_ANGULAR], sums[SUM_ANGULAR_SQUARED], 3 * slots));
    }
    return ENVMAT_OK;
}
