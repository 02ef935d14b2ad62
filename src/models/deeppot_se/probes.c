/* A type's probes are an atom alone, then dimers, then crowds: liquids from thin to as dense as sel
 * allows. Some crowds are surfaces, and half have one more neighbour that comes close. Each part of
 * the descriptor gets all those, made for its own cutoff and sel. */
#include "models/deeppot_se/probes.h"
#include "models/deeppot_se/descriptor.h"

#include "models/deeppot_se/direct.h"
#include "models/deeppot_se/section_curve.h"

#include <stdlib.h>

enum {
    CROWDS = 24,
    DIMERS = 24,
    SMALL_DESCRIPTOR = 256,
    DIMERS_PER_SECTION = 4,
    LARGEST_CROWD = 512
};

typedef struct builder {
    const model_part *part;
    probe *probe;
    int32_t free_slots[MOST_MODEL_TYPES], all_free;
    uint64_t random;
} builder;

static double uniform(builder *b) {
    return next_uniform(&b->random);
}

/* A dimer costs little but the fitting network, so a small model can afford more of them. */
static int32_t count_dimers(const deeppot_model *m) {
    int32_t wanted = m->base.ndescriptor > SMALL_DESCRIPTOR ? DIMERS : 4 * DIMERS;
    return MAX(wanted / m->base.ntypes, DIMERS_PER_SECTION) * m->base.ntypes;
}

static int32_t probes_per_part(const deeppot_model *m) {
    return 1 + count_dimers(m) + CROWDS;
}

int32_t evm_count_probes(const deeppot_model *m) {
    int32_t count = 0;
    for (int k = 0; k < m->nparts; ++k)
        count += m->base.choices[k] ? probes_per_part(m) : 0;
    return count;
}

static void add_neighbor(builder *b, int32_t section, double r, bool upper_half) {
    if (!b->free_slots[section]) return;
    --b->free_slots[section];
    --b->all_free;
    double z = upper_half ? uniform(b) : 2 * uniform(b) - 1;
    double angle = 6.283185307179586 * uniform(b), across = r * sqrt(1 - z * z);
    b->probe->neighbors[b->probe->count++] =
        (model_neighbor){.d = {across * cos(angle), across * sin(angle), r * z}, .type = section};
}

/* Rung 0 is the closest distance, and the others lie at random on the way to `furthest`. */
static double ladder(builder *b, int32_t rung, int32_t rungs, double furthest) {
    double closest = closest_distance(b->part);
    return rung ? closest * pow(furthest / closest, (rung - uniform(b)) / (rungs - 1)) : closest;
}

static int32_t draw_section(builder *b) {
    int32_t slot = (int32_t)(uniform(b) * b->all_free), section = 0;
    while (slot >= b->free_slots[section])
        slot -= b->free_slots[section++];
    return section;
}

double evm_usual_squares(const model_part *p, int32_t type) {
    const double *davg = p->davg[type], *dstd = p->dstd[type];
    double mean_square = p->kind == PART_RADIAL ? davg[0] * davg[0] + dstd[0] * dstd[0]
                                                : dot_product(dstd + 1, dstd + 1, 3);
    return p->choice.nnei * mean_square;
}

/* A crowd grows inward from rcut until it has about the usual sum of s^2, so it has a hole around
 * the centre as real matter does. */
static void add_crowd(builder *b, int32_t index) {
    const model_part *p = b->part;
    const double rcut = p->choice.rcut;

    if (index % 2)
        add_neighbor(b, index / 2 % p->ntypes, ladder(b, index / 4, CROWDS / 4, rcut / 2), true);
    bool surface = index % 3 == 2;
    int32_t room = MIN(MIN(b->all_free, p->choice.nnei - b->probe->count), LARGEST_CROWD);
    int32_t count = index ? (int32_t)ceil(room * (0.1 + 0.7 * uniform(b))) : room;
    double allowance = evm_usual_squares(p, b->probe->type) * (0.5 + 2 * uniform(b));
    if (surface) {
        count = (count + 1) / 2;
        allowance /= 2;
    }
    for (int32_t k = 0; k < count && allowance > 0; ++k) {
        double r = rcut * cbrt(1 - (k + uniform(b)) / count);
        r = MAX(r, closest_distance(p));
        add_neighbor(b, draw_section(b), r, surface);
        allowance -= pow(switched_inverse(p, r).value, 2);
    }
}

/* Within a standard deviation of the mean. */
static int draw_parameters(builder *b, const parameter_set *set, arena *memory, double **values,
                           envmat_error *error) {
    TRY(evm_arena_copy(memory, set->mean, set->count, values, error));
    for (int32_t k = 0; k < set->count; ++k)
        if (isnormal(set->scale[k])) (*values)[k] += (2 * uniform(b) - 1) / set->scale[k];
    return ENVMAT_OK;
}

static int draw_inputs(builder *b, const envmat_model *m, arena *memory, envmat_error *error) {
    probe *p = b->probe;
    TRY(draw_parameters(b, &m->fparam, memory, &p->fparam, error));
    TRY(draw_parameters(b, &m->aparam, memory, &p->aparam, error));
    TAKE(p->weights, memory, m->head.width);
    for (int32_t k = 0; k < m->head.width; ++k)
        p->weights[k] = (uniform(b) < 0.5 ? -1 : 1) / (p->unit * sqrt(m->head.width));
    return ENVMAT_OK;
}

static int compare_distances(const void *first, const void *second) {
    double a = length_of(((const model_neighbor *)first)->d, 3);
    double b = length_of(((const model_neighbor *)second)->d, 3);
    return (a > b) - (a < b);
}

static void choose_neighbors(const deeppot_model *m, int number, probe *p) {
    const neighbor_choice *choice = &m->parts[number].choice;
    int32_t seen = 0, taken = 0, of_type[MOST_MODEL_TYPES] = {0};
    for (model_neighbor *n = p->neighbors; n < p->neighbors + p->count; ++n) {
        if (dot_product(n->d, n->d, 3) > choice->reach * choice->reach) continue;
        const bool kept = ++seen <= choice->pool &&
                          rule_of(&m->parts[number], p->type, n->type) != PAIR_DROPPED &&
                          ++taken <= choice->most && ++of_type[n->type] <= choice->sel[n->type];
        n->chosen |= (uint32_t)kept << number;
    }
}

static int evaluate(const deeppot_model *m, probe *p, arena *memory, arena *scratch,
                    envmat_error *error) {
    qsort(p->neighbors, (size_t)p->count, sizeof *p->neighbors, compare_distances);
    for (int k = 0; k < m->nparts; ++k)
        if (m->base.choices[k]) choose_neighbors(m, k, p);
    char *block;
    TAKE(block, scratch, (int64_t)evm_lay_out_direct(m, p->count, NULL).bytes);
    p->energy =
        evm_direct_energy(m, p->type, p->neighbors, p->count,
                          (centre_arrays){p->fparam, p->aparam, p->weights, NULL, NULL}, block);
    const direct_scratch left = evm_lay_out_direct(m, p->count, block);
    for (int k = 0; k < m->nparts; ++k) {
        const int32_t size = 4 * m->parts[k].channels;
        p->sensitivity[k] = length_of(left.parts[k].by_A, size);
        if (!isfinite(p->energy + p->sensitivity[k] + length_of(left.parts[k].A, size)))
            return FAIL(error, ENVMAT_ERROR_MODEL,
                        "the model overflows for an atom of type %d with %d neighbours", p->type,
                        p->count);
        TRY(evm_arena_copy(memory, left.parts[k].A, size, &p->A[k], error));
    }
    return ENVMAT_OK;
}

int evm_make_probe(const deeppot_model *m, int32_t type, double unit, int32_t index, double swell,
                   arena *memory, arena *scratch, probe *made, envmat_error *error) {
    *made = (probe){.type = type, .unit = unit};
    builder b = {.part = m->parts, .probe = made, .random = (uint64_t)type << 32 | (uint64_t)index};
    for (; index >= probes_per_part(m) || b.part->kind == PART_CONSTANT; ++b.part)
        if (b.part->kind != PART_CONSTANT) index -= probes_per_part(m);
    const neighbor_choice *choice = &b.part->choice;
    for (int32_t u = 0; u < m->base.ntypes; ++u)
        b.all_free += b.free_slots[u] = usual_slots(choice, u);
    int32_t dimers = count_dimers(m), dimer = index - 1;
    TAKE(made->neighbors, memory, 1 + (dimer < dimers ? 0 : MIN(choice->nnei, LARGEST_CROWD)));
    if (dimer >= dimers)
        add_crowd(&b, dimer - dimers);
    else if (dimer >= 0)
        add_neighbor(
            &b, dimer % m->base.ntypes,
            ladder(&b, dimer / m->base.ntypes, dimers / m->base.ntypes, 0.8 * choice->rcut), false);
    for (int32_t k = 0; k < made->count; ++k)
        for (int a = 0; a < 3; ++a)
            made->neighbors[k].d[a] *= swell;
    TRY(draw_inputs(&b, &m->base, memory, error));
    return evaluate(m, made, memory, scratch, error);
}

static int compare_numbers(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Made-up crowds give wilder values than real matter, so a type's is a low one of them. */
int evm_gauge_unit(const deeppot_model *m, double *unit, envmat_error *error) {
    enum { SAMPLES = CROWDS / 2 }; /* those without a close neighbour */
    *unit = 0;
    for (int32_t t = 0; t < m->base.ntypes && m->base.head.width; ++t) {
        double sizes[SAMPLES] = {0};
        for (int32_t k = 0; k < SAMPLES && m->fitting[t]; ++k) {
            arena scratch = NULL;
            probe p;
            const int status = evm_make_probe(m, t, 1, 1 + count_dimers(m) + 2 * k, 1, &scratch,
                                              &scratch, &p, error);
            evm_arena_free(scratch);
            TRY(status);
            sizes[k] = fabs(p.energy);
        }
        qsort(sizes, SAMPLES, sizeof *sizes, compare_numbers);
        *unit = MAX(sizes[SAMPLES / 3], *unit);
    }
    if (!isnormal(*unit)) *unit = 1;
    return ENVMAT_OK;
}

/* The sites within `reach` steps of the origin, of a lattice whose points are whole numbers: simple
 * cubic, fcc or bcc. A step is `step` long. */
static void add_sites(builder *b, int lattice, double step, double reach) {
    const int most = (int)reach;
    const double shake = 0.02 * step;
    for (int n = 0, side = 2 * most + 1; n < side * side * side; ++n) {
        const int x[3] = {n / side / side - most, n / side % side - most, n % side - most};
        const int square = x[0] * x[0] + x[1] * x[1] + x[2] * x[2];
        const bool present[] = {true, square % 2 == 0, square % 4 == 0 || square % 4 == 3};
        if (!square || square > reach * reach || !present[lattice]) continue;
        model_neighbor *site = &b->probe->neighbors[b->probe->count++];
        site->type = draw_section(b);
        for (int a = 0; a < 3; ++a)
            site->d[a] = step * x[a] + shake * (uniform(b) - 0.5);
    }
}

int evm_make_crystal_probe(const deeppot_model *m, int32_t type, double unit, int32_t index,
                           double spacing, arena *memory, arena *scratch, probe *made,
                           envmat_error *error) {
    /* For each lattice: the square of the nearest distance, and the radius of about 900 sites. */
    static const double nearest[] = {1, 2, 3}, widest[] = {6, 7.5, 9.5};
    enum { MOST_SITES = 1024 };
    *made = (probe){.type = type, .unit = unit};
    builder b = {.probe = made, .random = ~((uint64_t)type << 32 | (uint64_t)index)};
    for (int32_t u = 0; u < m->base.ntypes; ++u)
        b.all_free += b.free_slots[u] = MAX(usual_slots(m->base.choices[0], u), 1);
    const int lattice = index % 3;
    const double step = spacing / sqrt(nearest[lattice]);
    TAKE(made->neighbors, memory, MOST_SITES);
    add_sites(&b, lattice, step, MIN(largest_rcut(&m->base) / step, widest[lattice]));
    TRY(draw_inputs(&b, &m->base, memory, error));
    return evaluate(m, made, memory, scratch, error);
}

/* Surroundings that the network was not trained on can saturate it, and would then make it seem
 * insensitive. So this gives dE/dD with every neuron of the first layer where it is steep. */
static int wake_network(const deeppot_model *m, const probe *crowd, const direct_scratch *s,
                        arena *scratch, envmat_error *error) {
    const network *net = m->fitting[crowd->type];
    double(*vectors)[3] = s->vectors;
    for (int k = 0; k < m->nparts; ++k)
        if (gives_vectors(m, k)) vectors = take_vectors(crowd->A[k], m->parts[k].channels, vectors);
    layer *layers;
    double *bias;
    TAKE(layers, scratch, net->nlayers);
    TAKE(bias, scratch, net->layers[0].outputs);
    memcpy(layers, net->layers, net->nlayers * sizeof *layers);
    for (int32_t k = 0; k < layers[0].outputs; ++k)
        bias[k] = k % 2 ? 0.25 : -0.25;
    layers[0].bias = bias;
    evm_direct_fit(m, &(network){net->nlayers, layers}, crowd->type,
                   (centre_arrays){.weights = crowd->weights}, s);
    return ENVMAT_OK;
}

int evm_gauge_sensitivity(const deeppot_model *m, const probe *probes, arena *scratch,
                          double sensitivity[MOST_PARTS], envmat_error *error) {
    char *block;
    TAKE(block, scratch, (int64_t)evm_lay_out_direct(m, 0, NULL).bytes);
    direct_scratch s = evm_lay_out_direct(m, 0, block);
    if (m->fitting[probes->type])
        TRY(wake_network(m, probes + 1 + count_dimers(m), &s, scratch, error));
    for (int k = 0; k < m->nparts; ++k) {
        const model_part *part = &m->parts[k];
        double seen = 0, awake = 0, *by_A = s.parts[k].by_A;
        for (const probe *p = probes; p < probes + evm_count_probes(m); ++p) {
            unform_descriptor(p->A[k], part->channels, part->axis, s.by_input + part->first_input,
                              by_A);
            seen = MAX(seen, p->sensitivity[k]);
            awake = MAX(awake, length_of(by_A, 4 * part->channels));
        }
        /* Not all neurons are ever steep at once. And the descriptor is a result too, whatever the
         * energy makes of it. */
        sensitivity[k] = MAX(MAX(seen, awake / 8), 1);
    }
    return ENVMAT_OK;
}
