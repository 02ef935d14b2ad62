#include "tabulate/pieces.h"

#include "base/vectors.h"

enum {
    MOST_CELL_PIECES = 128,
    CHECKS = 2,
    PIECES_AT_ONCE = MOST_SAMPLES / (MOST_PIECE_TERMS + CHECKS)
};

typedef struct fitter {
    const sampled_curve *curve;
    int32_t terms;
    /* The Chebyshev points that include both ends, and then points between them for checks. */
    double nodes[MOST_PIECE_TERMS + CHECKS];
    double from_values[MOST_PIECE_TERMS][MOST_PIECE_TERMS]; /* [node][power] */
    double *values;
} fitter;

static void place_nodes(fitter *f) {
    const double step = acos(-1) / (f->terms - 1);
    for (int k = 0; k < f->terms; ++k)
        f->nodes[k] = -cos(k * step);
    f->nodes[f->terms] = -cos(1.5 * step);
    f->nodes[f->terms + 1] =
        -cos((f->terms / 2 + 0.5) * step); /* NOLINT(bugprone-integer-division) */
    for (int k = 0; k < f->terms; ++k) {
        double *lagrange = f->from_values[k];
        lagrange[0] = 1;
        for (int other = 0; other < f->terms; ++other)
            for (int p = f->terms - 1; p >= 0 && other != k; --p)
                lagrange[p] = ((p ? lagrange[p - 1] : 0) - f->nodes[other] * lagrange[p]) /
                              (f->nodes[k] - f->nodes[other]);
    }
}

/* Root mean squares over the functions, for the worst piece. */
typedef struct cell_fit {
    double size, error;
} cell_fit;

static void fit_piece(const fitter *f, const double *values, double length, double *to,
                      cell_fit *worst) {
    const int64_t width = f->curve->width;
    double size = 0, errors[CHECKS] = {0};
    for (int64_t c = 0; c < width; ++c) {
        const double base = values[c];
        for (int p = 0; p < f->terms; ++p) {
            double sum = 0;
            for (int k = 1; k < f->terms; ++k)
                sum += f->from_values[k][p] * (values[k * width + c] - base);
            to[p * width + c] = p ? sum : sum + base;
        }
        for (int k = 0; k < CHECKS; ++k) {
            double y = 0;
            for (int p = f->terms - 1; p >= 0; --p)
                y = y * f->nodes[f->terms + k] + to[p * width + c];
            y -= values[(f->terms + k) * width + c];
            errors[k] += y * y;
        }
        const double slope = to[width + c] * 2 / length;
        size += to[c] * to[c] + slope * slope;
    }
    /* The error swings between the nodes, and is steepest at the ends. */
    const double steepness = 4 * (f->terms - 1) / length;
    worst->size = worse(sqrt(size / (double)width), worst->size);
    worst->error =
        worse(steepness * sqrt(worse(errors[0], errors[1]) / (double)width), worst->error);
}

static cell_fit fit_cell(const fitter *f, int32_t cell, int32_t count, double *to) {
    const int64_t points = f->terms + CHECKS, width = f->curve->width;
    const double length = f->curve->length / TABLE_CELLS / count;
    cell_fit worst = {0};
    for (int32_t first = 0; first < count; first += PIECES_AT_ONCE) {
        const int32_t pieces = MIN(count - first, PIECES_AT_ONCE);
        double x[MOST_SAMPLES];
        for (int32_t k = 0; k < pieces; ++k)
            for (int n = 0; n < points; ++n)
                x[k * points + n] = (cell * count + first + k + (1 + f->nodes[n]) / 2) * length;
        f->curve->sample(f->curve->context, x, (int32_t)(pieces * points), f->values);
        for (int32_t k = 0; k < pieces; ++k)
            fit_piece(f, f->values + k * points * width, length,
                      to + (first + k) * f->terms * width, &worst);
    }
    return worst;
}

int evm_fit_pieces(const sampled_curve *curve, int32_t terms, double tolerance, arena *memory,
                   arena *scratch, piece_table *table, envmat_error *error) {
    const int64_t piece_size = (int64_t)terms * curve->width;
    fitter f = {.curve = curve, .terms = terms};
    place_nodes(&f);
    double *cells[TABLE_CELLS], *all, floor = 0;
    int32_t *first;
    cell_fit fits[TABLE_CELLS];
    TAKE(f.values, scratch, MOST_SAMPLES * curve->width);
    TAKE(first, memory, TABLE_CELLS + 1);
    for (int32_t cell = 0; cell < TABLE_CELLS; ++cell) {
        TAKE(cells[cell], scratch, piece_size);
        fits[cell] = fit_cell(&f, cell, 1, cells[cell]);
        if (2 * cell >= TABLE_CELLS) floor += 2 * fits[cell].size / TABLE_CELLS;
    }
    for (int32_t cell = 0; cell < TABLE_CELLS; ++cell) {
        int32_t count = 1;
        for (cell_fit *fit = &fits[cell]; count < MOST_CELL_PIECES;) {
            const double excess = fit->error / (tolerance * sqrt(MAX(fit->size, floor) * floor));
            if (!(excess > 1)) break;
            const double wanted = ceil(count * pow(excess, 1.0 / (terms - 1)));
            count = (int32_t)MIN(MAX(wanted, count + 1), MOST_CELL_PIECES);
            TAKE(cells[cell], scratch, count * piece_size);
            *fit = fit_cell(&f, cell, count, cells[cell]);
        }
        first[cell + 1] = first[cell] + count;
    }
    TAKE(all, memory, first[TABLE_CELLS] * piece_size);
    for (int32_t cell = 0; cell < TABLE_CELLS; ++cell)
        memcpy(all + first[cell] * piece_size, cells[cell],
               (first[cell + 1] - first[cell]) * piece_size * sizeof *all);
    *table = (piece_table){
        {TABLE_CELLS / curve->length, first}, first[TABLE_CELLS], terms, curve->width, all};
    return ENVMAT_OK;
}

void evm_read_pieces(const piece_table *table, double x, double *values, double *slopes) {
    const piece_place at = piece_at(&table->index, x);
    const double *own = table->coefficients + (int64_t)at.piece * table->terms * table->width;
    for (int32_t c = 0; c < table->width; ++c) {
        double value = 0, slope = 0;
        for (int32_t p = table->terms - 1; p >= 0; --p) {
            slope = slope * at.t + value;
            value = value * at.t + own[p * table->width + c];
        }
        values[c] = value;
        if (slopes) slopes[c] = slope * at.rate;
    }
}
