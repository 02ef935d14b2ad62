#include "reference/dpa3/tape.h"

#include "reference/network.h"

typedef struct tape_entry {
    void (*go_back)(const struct tape_entry *e);
    matrix y, a, b;
    double scale;
    const double *factors; /* of a sum's columns, or an activation's slopes */
    const struct tape_entry *before;
} tape_entry;

static void *take(tape *t, int64_t count, size_t size) {
    void *items = t->failed ? NULL : evm_arena_take(&t->memory, count, size);
    t->failed = !items;
    return items;
}

/* Returns whether the operation can run. */
static bool note(tape *t, tape_entry e) {
    tape_entry *kept = take(t, 1, sizeof e);
    if (!kept) return false;
    *kept = e;
    kept->before = t->last;
    t->last = kept;
    return true;
}

int evm_tape_check(const tape *t, envmat_error *error) {
    if (!t->failed) return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model's features");
}

static int64_t place_of(matrix x, int64_t row, int64_t column) {
    return x.first + row * x.down + column * x.across;
}

matrix evm_tape_zeros(tape *t, int64_t rows, int64_t columns) {
    matrix x = constant(take(t, rows * columns, sizeof(double)), rows, columns);
    x.gradients = take(t, rows * columns, sizeof(double));
    return x;
}

static void multiply_back(const tape_entry *e) {
    const matrix a = e->a, b = e->b;
    for (int64_t i = 0; i < a.rows; ++i)
        for (int64_t j = 0; j < a.columns; ++j) {
            const double *by_y = gradients_in(e->y, i), *row = b.values + place_of(b, j, 0);
            const int64_t at = place_of(a, i, j);
            if (a.gradients) a.gradients[at] += e->scale * evm_plain_dot(by_y, row, b.columns);
            if (b.gradients)
                evm_plain_add(gradients_in(b, j), e->scale * a.values[at], by_y, b.columns);
        }
}

void evm_tape_multiply(tape *t, matrix y, double scale, matrix a, matrix b) {
    if (!note(t, (tape_entry){multiply_back, y, a, b, .scale = scale})) return;
    for (int64_t i = 0; i < a.rows; ++i)
        for (int64_t j = 0; j < a.columns; ++j)
            evm_plain_add(values_in(y, i), scale * a.values[place_of(a, i, j)],
                          b.values + place_of(b, j, 0), b.columns);
}

static void add_back(const tape_entry *e) {
    for (int64_t i = 0; i < e->y.rows && e->a.gradients; ++i) {
        const double *by_y = gradients_in(e->y, i), *factors = e->factors;
        double *by_x = gradients_in(e->a, i);
        for (int64_t k = 0, count = e->y.columns; k < count; ++k)
            by_x[k] += factors ? factors[k] * by_y[k] : by_y[k];
    }
}

void evm_tape_add(tape *t, matrix y, matrix x, const double *factors) {
    if (x.rows == 1) x.down = 0;
    if (!note(t, (tape_entry){add_back, y, x, .factors = factors})) return;
    for (int64_t i = 0; i < y.rows; ++i) {
        const double *from = x.values + place_of(x, i, 0);
        double *to = values_in(y, i);
        for (int64_t k = 0; k < y.columns; ++k)
            to[k] += factors ? factors[k] * from[k] : from[k];
    }
}

static void activate_back(const tape_entry *e) {
    double *by_y = gradients_in(e->y, 0);
    for (int64_t k = 0; k < e->y.rows * e->y.columns; ++k)
        by_y[k] *= e->factors[k];
}

void evm_tape_activate(tape *t, matrix y, activation kind, double threshold) {
    double *slopes = take(t, y.rows * y.columns, sizeof *slopes);
    if (!note(t, (tape_entry){activate_back, y, .factors = slopes})) return;
    double *values = values_in(y, 0);
    for (int64_t k = 0; k < y.rows * y.columns; ++k)
        values[k] = evm_plain_activate(kind, threshold, values[k], &slopes[k]);
}

void evm_tape_go_back(const tape *t) {
    for (const tape_entry *e = t->last; e; e = e->before)
        e->go_back(e);
}
