#include "tabulate/reduce.h"

/* Tiers are stricter than the whole, since their errors are in every frame. */
#define TIER_SHARE 0.5 /* of the whole's error, for all tiers; each may take half of that */

enum { POWER_STEPS = 3 };

typedef struct remainders {
    int32_t count, channels;
    double *rows;   /* what the vectors so far leave of the profiles */
    double *shares; /* [count] */
} remainders;

/* Returns the length of the longest row, which it copies. */
static double longest_row(const remainders *left, double *copy) {
    double longest = 0;
    for (int32_t k = 0; k < left->count; ++k) {
        const double *row = left->rows + (int64_t)k * left->channels;
        double length = length_of(row, left->channels);
        if (length <= longest) continue;
        longest = length;
        memcpy(copy, row, left->channels * sizeof *row);
    }
    return longest;
}

static void normalize(double *vector, int32_t channels) {
    double length = length_of(vector, channels);
    for (int32_t k = 0; length > 0 && k < channels; ++k)
        vector[k] /= length;
}

/* Turns `vector` toward the first singular vector of the rows. */
static void improve(const remainders *left, double *vector) {
    for (int step = 0; step < POWER_STEPS; ++step) {
        normalize(vector, left->channels);
        for (int32_t k = 0; k < left->count; ++k)
            left->shares[k] =
                dot_product(left->rows + (int64_t)k * left->channels, vector, left->channels);
        memset(vector, 0, left->channels * sizeof *vector);
        evm_add_product(vector, left->shares, left->rows, left->count, left->channels, false);
    }
}

static void remove_part(double *from, const double *unit, int32_t channels) {
    add_scaled(from, -dot_product(from, unit, channels), unit, channels);
}

static int take_rows(int32_t count, int32_t channels, arena *scratch, remainders *left,
                     envmat_error *error) {
    *left = (remainders){count, channels, NULL, NULL};
    TAKE(left->rows, scratch, (int64_t)count * channels);
    TAKE(left->shares, scratch, count);
    return ENVMAT_OK;
}

static void remove_vector(const remainders *left, const double *vector) {
    for (int32_t k = 0; k < left->count; ++k)
        remove_part(left->rows + (int64_t)k * left->channels, vector, left->channels);
}

/* Adds to the first `rank` vectors until no row is left longer than `allowed`. Returns how many
 * there are then. */
static int32_t extend_basis(const remainders *left, double allowed, double *vectors, int32_t rank) {
    const int32_t channels = left->channels;
    for (; rank < channels; ++rank) {
        double *vector = vectors + rank * channels;
        if (longest_row(left, vector) <= allowed) {
            memset(vector, 0, channels * sizeof *vector);
            break;
        }
        improve(left, vector);
        /* Rounding has left traces of the earlier vectors. A second pass removes the first's. */
        for (int pass = 0; pass < 2; ++pass) {
            for (int32_t k = 0; k < rank; ++k)
                remove_part(vector, vectors + k * channels, channels);
            normalize(vector, channels);
        }
        remove_vector(left, vector);
    }
    return rank;
}

/* How many of a spline's B-splines a neighbour can touch whose s is at most this. */
static int32_t count_touched(const fitted_spline *fit, double s) {
    int32_t count = 0;
    while (count < fit->count && fit->knots[count] <= s)
        ++count;
    return count;
}

/* Rotates the vectors that are `always` used, until fewer of them do for neighbours up to `s`. */
static int split_tier(const basis_demand *d, double s, arena *scratch, ranked_basis *basis,
                      envmat_error *error) {
    const int32_t own = d->channels, width = basis->always;
    int32_t count = 0;
    for (int32_t u = 0; u < d->nfits; ++u)
        count += count_touched(&d->fits[u], s);
    remainders left, rest;
    double *turn, *before;
    TRY(take_rows(count, width, scratch, &left, error));
    TRY(take_rows(width, width, scratch, &rest, error));
    TAKE(turn, scratch, width * width);
    TRY(evm_arena_copy(scratch, basis->vectors, width * own, &before, error));
    double *next = left.rows;
    for (const fitted_spline *fit = d->fits; fit < d->fits + d->nfits; ++fit)
        for (int32_t k = 0, end = count_touched(fit, s) * width; k < end; ++k)
            *next++ = dot_product(fit->profile + k / width * own, before + k % width * own, own);
    basis->always = extend_basis(&left, basis->for_tiers / 2, turn, 0);

    for (int32_t k = 0; k < width; ++k)
        rest.rows[k * width + k] = 1;
    for (int32_t k = 0; k < basis->always; ++k)
        remove_vector(&rest, turn + k * width);
    extend_basis(&rest, 0, turn, basis->always);
    memset(basis->vectors, 0, sizeof *basis->vectors * width * own);
    for (int32_t k = 0; k < width; ++k)
        evm_add_product(basis->vectors + k * own, turn + k * width, before, width, own, false);
    return ENVMAT_OK;
}

int evm_rank_basis(const basis_demand *d, arena *scratch, ranked_basis *basis,
                   envmat_error *error) {
    const int32_t channels = d->channels;
    int32_t count = 0;
    for (int32_t u = 0; u < d->nfits; ++u)
        count += d->fits[u].count;
    remainders left;
    TRY(take_rows(count, channels, scratch, &left, error));
    double *next = left.rows;
    for (int32_t u = 0; u < d->nfits; next += d->fits[u++].count * channels)
        add_scaled(next, 1, d->fits[u].profile, d->fits[u].count * channels);

    memset(basis->vectors, 0, sizeof *basis->vectors * channels * channels);
    basis->always = basis->needed = extend_basis(&left, d->slack, basis->vectors, 0);
    basis->for_tiers = TIER_SHARE * d->slack;
    basis->largest_lift = d->largest_lift;
    for (int tier = 0; tier < d->ntiers; ++tier)
        TRY(split_tier(d, d->tier_s[tier], scratch, basis, error));
    return ENVMAT_OK;
}
