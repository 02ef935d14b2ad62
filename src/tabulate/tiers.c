#include "tabulate/tiers.h"

/* Makes the leading block of the vectors that are always used upper triangular, with zeros below.
 */
static void triangulate(const tiered_basis *basis) {
    for (int32_t j = 0; j < basis->axis; ++j) {
        double *pivot = basis->vectors + j * basis->whole;
        for (int32_t k = j + 1; k < basis->always; ++k) {
            double *row = basis->vectors + k * basis->whole;
            rotate(rotation_for(pivot[j], row[j]), pivot, row, basis->whole);
            row[j] = 0;
        }
    }
}

/* Gathers the later vectors' lifts of column j in the first of them, which is then always used.
 * Going backward in pairs makes each tier only one wider. */
static void promote(tiered_basis *basis, int32_t j) {
    const int32_t own = basis->whole, axis = basis->axis;
    for (int32_t k = basis->channels - 1; k > basis->always; --k) {
        double *lift = basis->lifts + k * axis + j, *vector = basis->vectors + k * own;
        const rotation turn = rotation_for(lift[-axis], *lift);
        rotate(turn, lift - axis, lift, 1);
        rotate(turn, vector - own, vector, own);
    }
    ++basis->always;
}

/* Returns the first column that would need too large a lift, or else the axis. */
static int32_t find_lifts(const tiered_basis *basis) {
    const int32_t own = basis->whole, axis = basis->axis;
    memset(basis->lifts, 0, sizeof *basis->lifts * basis->channels * axis);
    for (int32_t k = basis->always; k < basis->channels; ++k)
        add_scaled(basis->lifts + k * axis, 1, basis->vectors + k * own, axis);
    for (int32_t j = 0; j < axis; ++j) {
        const double *pivot = basis->vectors + j * own + j;
        double length = 0;
        for (int32_t k = basis->always; k < basis->channels; ++k)
            length = hypot(length, basis->lifts[k * axis + j]);
        if (length > basis->ranked->largest_lift * fabs(*pivot)) return j;
        for (int32_t k = basis->always; k < basis->channels && length > 0; ++k) {
            double *lift = basis->lifts + k * axis + j;
            *lift /= *pivot;
            add_scaled(lift + 1, -*lift, pivot + 1, axis - j - 1);
        }
    }
    return axis;
}

int evm_tier_basis(tiered_basis *made, arena *scratch, envmat_error *error) {
    made->always = MAX(made->ranked->always, MAX(made->axis, 1));
    TRY(evm_arena_copy(scratch, made->ranked->vectors, made->channels * made->whole, &made->vectors,
                       error));
    TAKE(made->lifts, scratch, made->channels * made->axis);
    for (;;) {
        triangulate(made);
        const int32_t column = find_lifts(made);
        if (column == made->axis) return ENVMAT_OK;
        promote(made, column);
    }
}

void evm_write_basis(const tiered_basis *basis, double *to) {
    memcpy(to, basis->vectors, sizeof *to * basis->channels * basis->whole);
    for (int32_t k = basis->always; k < basis->channels; ++k) {
        double *row = to + k * basis->whole;
        for (int32_t j = 0; j < basis->axis; ++j)
            add_scaled(row, -basis->lifts[k * basis->axis + j], to + j * basis->whole,
                       basis->whole);
        memset(row, 0, basis->axis * sizeof *row);
    }
}

/* The fewest channels, from `least` on, that leave little enough of a row of the profile. */
static int32_t width_for_row(const tiered_basis *basis, const double *row, int32_t least) {
    int32_t width = basis->channels;
    for (double left = 0; width > least; --width)
        if ((left = hypot(left, row[width - 1])) > basis->ranked->for_tiers) break;
    return width;
}

/* What is dropped of the profile is the whole error, since solving for the coefficients lets the
 * later B-splines make up for the rest. */
int evm_reduce_spline(const tiered_basis *basis, const fitted_spline *fit, arena *scratch,
                      double *to, envmat_error *error) {
    const int32_t own = basis->whole, axis = basis->axis, channels = basis->channels;
    double *profile;
    TAKE(profile, scratch, fit->count * channels);
    for (int32_t b = 0, width = basis->always; b < fit->count; ++b) {
        double *row = profile + b * channels;
        for (int32_t c = 0; c < channels; ++c)
            row[c] = dot_product(fit->profile + b * own, basis->vectors + c * own, own);
        width = width_for_row(basis, row, width);
        memset(row + width, 0, (channels - width) * sizeof *row);
    }
    evm_solve_profile(fit, profile, channels, to);
    for (double *row = to; row < to + fit->count * channels; row += channels)
        for (int32_t c = basis->always; c < channels; ++c)
            add_scaled(row, row[c], basis->lifts + c * axis, axis);
    return ENVMAT_OK;
}
