/* The polynomials that take a centre's moments to its descriptor. */
#include "common/dpa4c/edge.h"
#include "models/dpa4c/steps.h"

enum { MOST_ORDERS = 2 * MOST_DEGREE + 1, MOST_RANK = 8, MOST_TRIPLES = 9 };
enum { ROOM_FOR_SLOTS = 2048, ROOM_FOR_TERMS = 8192 };

/* Fejer's rule times equal steps around the axis: exact for a product of three harmonics. */
enum { HEIGHTS = 14, TURNS = 14, POINTS = HEIGHTS * TURNS };

typedef struct sphere {
    double weights[POINTS];
    double Y[POINTS][MOST_HARMONICS]; /* with their norms: those of a degree are a unit vector */
    double norms[MOST_HARMONICS];
} sphere;

static void sample_sphere(sphere *s) {
    const double pi = acos(-1);
    double squares[MOST_HARMONICS] = {0};
    for (int k = 0; k < POINTS; ++k) {
        const int height = k / TURNS;
        const double theta = pi * (height + 0.5) / HEIGHTS, phi = 2 * pi * (k % TURNS) / TURNS;
        double weight = 1;
        for (int j = 1; j <= HEIGHTS / 2; ++j)
            weight -= 2 * cos(2 * j * theta) / (4 * j * j - 1);
        s->weights[k] = weight / POINTS;
        const direction d =
            direction_of((double[]){sin(theta) * cos(phi), sin(theta) * sin(phi), cos(theta)});
        harmonics_up_to(&d, MOST_DEGREE, 1, s->Y[k]);
        for (int h = 0; h < MOST_HARMONICS; ++h)
            squares[h] += s->weights[k] * s->Y[k][h] * s->Y[k][h];
    }
    for (int l = 1, h = 0; l <= MOST_DEGREE; ++l)
        for (; h < count_harmonics(l); ++h) {
            s->norms[h] = 1 / sqrt((2 * l + 1) * squares[h]);
            for (int k = 0; k < POINTS; ++k)
                s->Y[k][h] *= s->norms[h];
        }
}

typedef double coupling[MOST_ORDERS][MOST_ORDERS][MOST_ORDERS];

/* The integrals of three harmonics, as a unit vector whose first number that is not zero is
 * positive. */
static void couple(const sphere *s, const int l[3], coupling G) {
    const int first[3] = {count_harmonics(l[0] - 1), count_harmonics(l[1] - 1),
                          count_harmonics(l[2] - 1)};
    double *all = &G[0][0][0], sign = 0;
    memset(G, 0, sizeof(coupling));
    for (int a = 0; a <= 2 * l[0]; ++a)
        for (int b = 0; b <= 2 * l[1]; ++b)
            for (int c = 0; c <= 2 * l[2]; ++c) {
                double sum = 0;
                for (int k = 0; k < POINTS; ++k)
                    sum += s->weights[k] * s->Y[k][first[0] + a] * s->Y[k][first[1] + b] *
                           s->Y[k][first[2] + c];
                if (fabs(sum) < 1e-12) continue;
                if (sign == 0) sign = copysign(1, sum);
                G[a][b][c] = sum;
            }
    const int count = sizeof(coupling) / sizeof(double);
    const double factor = sign / length_of(all, count);
    for (int k = 0; k < count; ++k)
        all[k] *= factor;
}

/* A slot times a number. */
typedef struct scaled {
    int32_t slot;
    double scale;
} scaled;

/* Three degrees, and the coupling of the last two, for each order of the first. */
typedef struct triple {
    int l[3];
    int32_t partial[MOST_RANK][2][MOST_ORDERS]; /* [second probe][third probe] */
} triple;

typedef struct lister {
    const dpa4c_model *model;
    const moment_layout *layout;
    polynomial_builder b;
    sphere sphere;
    scaled aligned[MOST_HARMONICS][WIDEST_VECTORS], probed[MOST_HARMONICS][MOST_RANK];
    triple triples[MOST_TRIPLES];
    int ntriples;
    int32_t output;
} lister;

/* A combination of one harmonic's moments, with weights that lie `pitch` apart. */
static scaled combine(lister *s, int h, const double *weights, int pitch) {
    for (int32_t c = 0; c < width_of(s->layout, h); ++c)
        add_term(&s->b, s->sphere.norms[h] * weights[c * pitch],
                 FIRST_INPUT_SLOT + first_moment(s->layout, h) + c, SLOT_OF_ONE);
    return (scaled){end_sum(&s->b), 1};
}

static void list_projections(lister *s) {
    const dpa4c_model *m = s->model;
    for (int l = 1, h = 0; l <= 2; ++l) {
        const int32_t width = m->widths[l], rank = m->ranks[l];
        double both[WIDEST_VECTORS * MOST_RANK];
        evm_multiply(both, m->alignment[l], m->probes[l], width, width, rank);
        const bool alike =
            rank == width && !memcmp(both, m->alignment[l], sizeof *both * width * rank);
        for (; h < count_harmonics(l); ++h) {
            for (int32_t c = 0; c < width; ++c)
                s->aligned[h][c] = combine(s, h, m->alignment[l] + c, width);
            for (int32_t k = 0; k < rank; ++k)
                s->probed[h][k] = alike ? s->aligned[h][k] : combine(s, h, both + k, rank);
        }
    }
    for (int h = LOW_HARMONICS; h < count_harmonics(m->lmax); ++h)
        s->aligned[h][0] = s->probed[h][0] =
            (scaled){FIRST_INPUT_SLOT + first_moment(s->layout, h), s->sphere.norms[h]};
    end_stage(&s->b);
}

static void add_product(lister *s, double factor, scaled left, scaled right) {
    add_term(&s->b, factor * left.scale * right.scale, left.slot, right.slot);
}

static scaled probe(const lister *s, int l, int order, int32_t k) {
    return s->probed[count_harmonics(l - 1) + order][k];
}

/* Probes of equal degrees ascend. This is the first that may follow probe k of degree l[n - 1]. */
static int32_t first_after(const triple *t, int n, int32_t k) {
    return t->l[n] == t->l[n - 1] ? k : 0;
}

static void list_partials(lister *s, triple *t) {
    const int32_t *ranks = s->model->ranks;
    coupling G;
    couple(&s->sphere, t->l, G);
    for (int32_t j = 0; j < ranks[t->l[1]]; ++j)
        for (int32_t k = first_after(t, 2, j); k < ranks[t->l[2]]; ++k)
            for (int a = 0; a <= 2 * t->l[0]; ++a) {
                for (int b = 0; b <= 2 * t->l[1]; ++b)
                    for (int c = 0; c <= 2 * t->l[2]; ++c)
                        add_product(s, G[a][b][c], probe(s, t->l[1], b, j),
                                    probe(s, t->l[2], c, k));
                t->partial[j][k][a] = end_sum(&s->b);
            }
}

static void list_triples(lister *s) {
    const int lmax = s->model->lmax;
    for (int a = 1; a <= lmax; ++a)
        for (int b = a; b <= lmax; ++b)
            for (int c = b; c <= lmax; ++c) {
                if (!are_coupled(a, b, c)) continue;
                s->triples[s->ntriples] = (triple){.l = {a, b, c}};
                list_partials(s, &s->triples[s->ntriples++]);
            }
    end_stage(&s->b);
}

/* Calibrates the open sum, and ends it. */
static void end_output(lister *s) {
    add_term(&s->b, -s->model->mean[s->output], SLOT_OF_ONE, SLOT_OF_ONE);
    for (int32_t k = s->b.starts[s->b.nslots]; k < s->b.nterms; ++k)
        s->b.terms[k].factor /= s->model->stddev[s->output];
    end_sum(&s->b);
    ++s->output;
}

static void list_moments(lister *s, int32_t first, int32_t count) {
    for (int32_t k = first; k < first + count; ++k) {
        add_term(&s->b, 1, FIRST_INPUT_SLOT + k, SLOT_OF_ONE);
        end_output(s);
    }
}

static void list_gram(lister *s, int l) {
    for (int32_t i = 0; i < s->model->widths[l]; ++i)
        for (int32_t j = i; j < s->model->widths[l]; ++j) {
            for (int h = count_harmonics(l - 1); h < count_harmonics(l); ++h)
                add_product(s, i == j ? 1 : sqrt(2), s->aligned[h][i], s->aligned[h][j]);
            end_output(s);
        }
}

/* Each has the root of the number of orders in which its probes could stand. */
static void list_bispectrum(lister *s, const triple *t) {
    const int32_t *ranks = s->model->ranks;
    const int like_degrees = (t->l[0] == t->l[1]) + (t->l[1] == t->l[2]);
    static const double arrangements[] = {1, 2, 6};
    for (int32_t i = 0; i < ranks[t->l[0]]; ++i)
        for (int32_t j = first_after(t, 1, i); j < ranks[t->l[1]]; ++j)
            for (int32_t k = first_after(t, 2, j); k < ranks[t->l[2]]; ++k) {
                const int like = (t->l[0] == t->l[1] && i == j) + (t->l[1] == t->l[2] && j == k);
                for (int a = 0; a <= 2 * t->l[0]; ++a)
                    add_product(s, sqrt(arrangements[like_degrees] / arrangements[like]),
                                probe(s, t->l[0], a, i), (scaled){t->partial[j][k][a], 1});
                end_output(s);
            }
}

/* The first triple's partial sums are a tensor times a vector, over the root of 5. */
static void list_quartics(lister *s) {
    for (int32_t k = 0; k < s->model->ranks[2]; ++k)
        for (int32_t j = 0; j < s->model->ranks[1]; ++j) {
            for (int a = 0; a < 3; ++a)
                add_term(&s->b, 5, s->triples[0].partial[j][k][a], s->triples[0].partial[j][k][a]);
            end_output(s);
        }
}

int evm_list_invariants(prepared_dpa4c *p, arena *memory, envmat_error *error) {
    lister *s;
    TAKE(s, memory, 1);
    s->model = p->model;
    s->layout = &p->layout;
    TRY(evm_begin_polynomials(&s->b, count_moments(&p->layout), ROOM_FOR_SLOTS, ROOM_FOR_TERMS,
                              memory, error));
    sample_sphere(&s->sphere);
    list_projections(s);
    list_triples(s);
    list_moments(s, 0, p->layout.channels);
    for (int l = 1; l <= p->layout.lmax; ++l)
        list_gram(s, l);
    for (int k = 0; k < s->ntriples; ++k)
        list_bispectrum(s, &s->triples[k]);
    list_quartics(s);
    list_moments(s, first_divisor(&p->layout), 2);
    end_stage(&s->b);
    p->invariants = evm_end_polynomials(&s->b);
    return ENVMAT_OK;
}
