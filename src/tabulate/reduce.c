#include "tabulate/reduce.h"

/* A tier serves neighbours from some distance on. Those distances are multiples of the closest, and
 * have equal ratios. Tiers are stricter than the whole, since their errors are in every frame. */
#define NEAREST_TIER 1.4
#define TIER_RATIO 1.1
#define TIER_SHARE 0.5 /* of the whole's error, for all tiers; each may take half of that */
enum { TIERS = 14 };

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
static int split_tier(const model_part *p, const fitted_spline *fits, double s, arena *scratch,
                      ranked_basis *basis, envmat_error *error) {
    const int32_t own = p->channels, width = basis->always;
    int32_t count = 0;
    for (int32_t u = 0; u < count_sections(p); ++u)
        count += count_touched(&fits[u], s);
    remainders left, rest;
    double *turn, *before;
    TRY(take_rows(count, width, scratch, &left, error));
    TRY(take_rows(width, width, scratch, &rest, error));
    TAKE(turn, scratch, width * width);
    TRY(evm_arena_copy(scratch, basis->vectors, width * own, &before, error));
    double *next = left.rows;
    for (const fitted_spline *fit = fits; fit < fits + count_sections(p); ++fit)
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

int evm_rank_basis(const model_part *p, const fitted_spline *fits, const mode_limits *limits,
                   arena *scratch, ranked_basis *basis, envmat_error *error) {
    const int32_t channels = p->channels;
    int32_t count = 0;
    for (int32_t u = 0; u < count_sections(p); ++u)
        count += fits[u].count;
    remainders left;
    TRY(take_rows(count, channels, scratch, &left, error));
    double *next = left.rows;
    for (int32_t u = 0; u < count_sections(p); next += fits[u++].count * channels)
        add_scaled(next, 1, fits[u].profile, fits[u].count * channels);

    memset(basis->vectors, 0, sizeof *basis->vectors * channels * channels);
    basis->always = basis->needed = extend_basis(&left, limits->basis_slack, basis->vectors, 0);
    basis->for_tiers = TIER_SHARE * limits->basis_slack;
    basis->largest_lift = limits->largest_lift;
    for (int tier = 0; p->kind == PART_MATRIX && tier < TIERS; ++tier) {
        const double r = NEAREST_TIER * pow(TIER_RATIO, tier) * closest_distance(p);
        const double s = switched_inverse(p, r).value;
        TRY(split_tier(p, fits, s, scratch, basis, error));
    }
    return ENVMAT_OK;
}

/* D[c][j] is the sum of basis[k][c] reduced[k][l] basis[l][j] over k, and over l below axis. */
int evm_fold_basis(const model_part *p, const double *basis, int32_t channels, const layer *first,
                   double *folded, arena *scratch, envmat_error *error) {
    int64_t width = first->outputs, block = MAX(p->axis, 1) * width;
    const double *weight = first->weight + p->first_input * width;
    double *mixed; /* [j][output], for one k */
    TAKE(mixed, scratch, block);
    for (int32_t k = 0; k < channels; ++k) {
        memset(mixed, 0, block * sizeof *mixed);
        evm_add_product(p->axis ? mixed : folded + k * block, basis + k * p->channels, weight,
                        p->channels, block, false);
        for (int32_t l = 0; l < p->axis; ++l)
            evm_add_product(folded + k * block + l * width, basis + l * p->channels, mixed, p->axis,
                            width, false);
    }
    return ENVMAT_OK;
}
