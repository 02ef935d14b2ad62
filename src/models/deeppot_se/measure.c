#include "models/deeppot_se/measure.h"
#include "models/deeppot_se/attended.h"
#include "models/deeppot_se/descriptor.h"
#include "models/run_head.h"
#include "models/run_network.h"

#include "tabulate/bspline.h"

typedef struct moment {
    bool touched;
    double sums[4];    /* of em times the B-spline */
    double by_sums[4]; /* the energy's gradient with respect to those */
} moment;

/* One part's work on a probe. */
typedef struct table_run {
    const tabulated_part *part;
    int number;
    bool single;
    probe *probe;
    const type_tables *tables;
    moment **moments; /* [section][B-spline] */
    double *A, *by_A; /* [4][channels] */
    attended_centre attended;
} table_run;

/* What one slot, or two of PART_ANGULAR, add to a section. */
typedef struct term {
    moment *moments; /* from the first B-spline that is not zero */
    spline_window splines;
    double factor[4];
} term;

static slot_geometry place_rounded(const table_run *run, const model_neighbor *neighbor) {
    double rounded[3];
    for (int k = 0; k < 3; ++k)
        rounded[k] = narrow(neighbor->d[k], run->single);
    return place_slot(run->part->trained, run->probe->type, rounded);
}

static term locate(const table_run *run, int32_t section, double s, const double factor[4]) {
    const spline *table = &run->tables->splines[section];
    term t = {.splines =
                  splines_at(table->knots, table->count, narrow(s, run->single), run->single)};
    t.moments = run->moments[section] + t.splines.first;
    for (int a = 0; a < 4; ++a)
        t.factor[a] = narrow(factor[a], run->single);
    return t;
}

static void add_term(const table_run *run, const term *t, int32_t copies) {
    for (int k = 0; k < SPLINE_ORDER; ++k) {
        t->moments[k].touched = true;
        add_scaled(t->moments[k].sums, copies * t->splines.values[k], t->factor, 4);
        narrow_all(t->moments[k].sums, 4, run->single);
    }
}

/* Returns the energy's derivative with respect to s, and sets those with respect to the factor. */
static double derive_term(const table_run *run, const term *t, double by_factor[4]) {
    double slopes[4] = {0};
    for (int k = 0; k < SPLINE_ORDER; ++k) {
        evm_add_product(by_factor, &t->splines.values[k], t->moments[k].by_sums, 1, 4, run->single);
        evm_add_product(slopes, &t->splines.slopes[k], t->moments[k].by_sums, 1, 4, run->single);
    }
    return dot_product(slopes, t->factor, 4);
}

static void visit_slots(const table_run *run, bool derive) {
    const model_part *p = run->part->trained;
    const probe *probe = run->probe;
    int32_t taken[MOST_MODEL_TYPES + 1] = {0};
    for (model_neighbor *n = probe->neighbors; n < probe->neighbors + probe->count; ++n) {
        const spline *table = &run->tables->splines[n->type];
        if (!is_chosen(n, run->number) || table->rule == PAIR_IGNORED) continue;
        ++taken[home_section(p->one_section, p->ntypes, n->type)];
        if (!table->count || table->rule != PAIR_NORMAL) continue;
        const slot_geometry g = place_rounded(run, n);
        const term t =
            locate(run, n->type, g.s.value, p->kind == PART_MATRIX ? g.em : run->tables->offset);
        if (!derive) {
            add_term(run, &t, 1);
            continue;
        }
        double by_em[4] = {0}, by_s = derive_term(run, &t, by_em);
        pull_back(p, probe->type, &g, p->kind == PART_MATRIX ? by_em : (double[4]){0}, by_s, n);
    }
    for (int32_t section = 0; section <= p->ntypes && !derive; ++section) {
        const spline *table = &run->tables->splines[section];
        if (!table->count) continue;
        const term unused = locate(run, section, 0, run->tables->offset);
        add_term(run, &unused, table->slots - taken[section]);
    }
}

static void visit_angle(const table_run *run, model_neighbor *j, model_neighbor *k, bool derive) {
    const model_part *p = run->part->trained;
    const int32_t type = run->probe->type;
    const slot_geometry first = place_rounded(run, j), second = place_rounded(run, k);
    const double x = narrow(dot_product(first.em + 1, second.em + 1, 3), run->single);
    const double rate = copysign(s_per_x(p, type), x),
                 copies = j != k && j->type == k->type ? 2 : 1;
    const int32_t section = angular_section(j->type, k->type, rate < 0);
    if (!run->tables->splines[section].count) return;
    const term t =
        locate(run, section, MIN(x * rate, LARGEST_S), (double[4]){[LINEAR_COLUMN] = copies * x});
    if (!derive) {
        add_term(run, &t, 1);
        return;
    }
    double by_factor[4] = {0}, by_first[4] = {0}, by_second[4] = {0};
    double by_x = rate * derive_term(run, &t, by_factor);
    by_x += copies * by_factor[LINEAR_COLUMN];
    add_scaled(by_first + 1, by_x, second.em + 1, 3);
    add_scaled(by_second + 1, by_x, first.em + 1, 3);
    pull_back(p, type, &first, by_first, 0, j);
    pull_back(p, type, &second, by_second, 0, k);
}

/* Adds every term to the moments or, with `derive`, to the neighbours' gradients. */
static void visit_terms(const table_run *run, bool derive) {
    const probe *probe = run->probe;
    if (run->part->trained->kind != PART_ANGULAR) {
        visit_slots(run, derive);
        return;
    }
    for (model_neighbor *j = probe->neighbors; j < probe->neighbors + probe->count; ++j)
        for (model_neighbor *k = probe->neighbors; k <= j && is_chosen(j, run->number); ++k)
            if (is_chosen(k, run->number)) visit_angle(run, j, k, derive);
}

static int run_attention(table_run *run, const deeppot_model *m, arena *scratch,
                         envmat_error *error) {
    const probe *p = run->probe;
    attended_centre *c = &run->attended;
    *c = (attended_centre){m,
                           run->number,
                           evm_host_attention(run->single),
                           run->tables,
                           p->type,
                           p->count,
                           p->neighbors,
                           NULL,
                           {0}};
    carver room = {0};
    evm_carve_attended_room(&room, m, c->kernels, p->count);
    TAKE(room.base, scratch, (int64_t)room.used);
    TAKE(c->tape, scratch,
         (int64_t)evm_attended_tape_bytes(run->part->trained, c->kernels, p->count));
    c->room = evm_carve_attended_room(&(carver){room.base, 0}, m, c->kernels, p->count);
    evm_attend(c, run->A);
    narrow_all(run->A, 4 * run->part->channels, run->single);
    run->probe->A[run->number] = run->A;
    return ENVMAT_OK;
}

/* Sets the run's A, and the probe's. */
static int run_part(table_run *run, const deeppot_model *m, arena *scratch, envmat_error *error) {
    const model_part *p = run->part->trained;
    const int32_t channels = run->part->channels;
    TAKE(run->A, scratch, 4 * channels);
    TAKE(run->by_A, scratch, 4 * channels);
    if (p->kind == PART_CONSTANT) {
        fill_constant(p, run->probe->type, run->A);
        return ENVMAT_OK;
    }
    run->tables = &run->part->types[run->probe->type];
    if (p->attention) return run_attention(run, m, scratch, error);
    TAKE(run->moments, scratch, count_sections(p));
    for (int32_t section = 0; section < count_sections(p); ++section)
        TAKE(run->moments[section], scratch, run->tables->splines[section].count);
    visit_terms(run, false);
    for (int32_t section = 0; section < count_sections(p); ++section) {
        const spline *table = &run->tables->splines[section];
        for (int32_t b = 0; b < table->count; ++b)
            for (int a = 0; run->moments[section][b].touched && a < 4; ++a)
                evm_add_product(run->A + a * channels, &run->moments[section][b].sums[a],
                                table->coefficients + b * channels, 1, channels, run->single);
    }
    TAKE(run->probe->A[run->number], scratch, 4 * p->channels);
    for (int a = 0; a < 4; ++a)
        evm_add_product(run->probe->A[run->number] + a * p->channels, run->A + a * channels,
                        run->tables->basis, channels, p->channels, false);
    return ENVMAT_OK;
}

/* Goes on from the run's by_A. */
static void derive_part(const table_run *run) {
    const model_part *p = run->part->trained;
    const int32_t channels = run->part->channels;
    if (p->kind == PART_CONSTANT) return;
    narrow_all(run->by_A, 4 * channels, run->single);
    if (!run->moments) { /* it has attention layers */
        evm_unattend(&run->attended, run->by_A);
        return;
    }
    for (int32_t section = 0; section < count_sections(p); ++section) {
        const spline *table = &run->tables->splines[section];
        for (int32_t b = 0; b < table->count; ++b) {
            moment *of = &run->moments[section][b];
            for (int a = 0; of->touched && a < 4; ++a) {
                const double *by_A = run->by_A + a * channels;
                const double *row = table->coefficients + b * channels;
                for (int32_t c = 0; c < channels; ++c)
                    of->by_sums[a] = narrow(of->by_sums[a] + by_A[c] * row[c], run->single);
            }
        }
    }
    visit_terms(run, true);
}

/* Adds to the probe's energy, and sets the gradient with respect to the inputs. */
static int run_fitting(const tabulated_fitting *fitting, const head_run *head, bool single,
                       double *input, double *by_input, probe *p, arena *scratch,
                       envmat_error *error) {
    const network *hidden = &fitting->hidden;
    layer *layers;
    TAKE(layers, scratch, hidden->nlayers + 1);
    memcpy(layers, hidden->layers, hidden->nlayers * sizeof *layers);
    layers[hidden->nlayers] = (layer){.inputs = layers[hidden->nlayers - 1].outputs,
                                      .outputs = 1,
                                      .weight = fitting->readout,
                                      .bias = &(const double){0},
                                      .timestep = &(const double){1}};
    if (head->head->width) layers[hidden->nlayers] = fitting->head;
    network whole = {hidden->nlayers + 1, layers};
    double *rows;
    TAKE(rows, scratch, evm_network_scratch(&whole));
    narrow_all(input, layers[0].inputs, single);
    p->energy += evm_fit_head(head, &whole, input, by_input, single, rows);
    return ENVMAT_OK;
}

/* As evm_direct_energy, for the type, neighbours and parameters of `p`. It sets the neighbours'
 * gradients, p->energy, and p->A in the model's own channels. */
static int run_tables(const tabulated *tables, bool single, probe *p, arena *scratch,
                      envmat_error *error) {
    const deeppot_model *m = tables->model;
    const tabulated_fitting *fitting = &tables->fittings[p->type];
    double *input, *by_input;
    TAKE(input, scratch, fitting->hidden.layers[0].inputs);
    TAKE(by_input, scratch, fitting->hidden.layers[0].inputs);
    head_run head = {&m->base.head, tables->form, p->type,    tables->nvectors,
                     NULL,          NULL,         p->weights, NULL};
    TAKE(head.vectors, scratch, head.nvectors);
    TAKE(head.by_vectors, scratch, head.nvectors);
    double(*vectors)[3] = head.vectors, (*by_vectors)[3] = head.by_vectors;
    table_run runs[MOST_PARTS];
    const table_run *end = runs + m->nparts;
    for (int k = 0; k < m->nparts; ++k) {
        const tabulated_part *part = &tables->parts[k];
        runs[k] = (table_run){.part = part, .number = k, .single = single, .probe = p};
        TRY(run_part(&runs[k], m, scratch, error));
        form_descriptor(runs[k].A, part->channels, part->trained->axis, input + part->first_input);
        if (gives_vectors(m, k)) vectors = take_vectors(runs[k].A, part->channels, vectors);
    }
    normalize_parameters(m, p->fparam, p->aparam, input + tables->ndescriptor);
    p->energy = fitting->bias;
    if (fitting->has_network)
        TRY(run_fitting(fitting, &head, single, input, by_input, p, scratch, error));

    for (int32_t k = 0; k < p->count; ++k)
        memset(p->neighbors[k].gradient, 0, sizeof p->neighbors[k].gradient);
    for (const table_run *run = runs; run < end; ++run) {
        const tabulated_part *part = run->part;
        unform_descriptor(run->A, part->channels, part->trained->axis, by_input + part->first_input,
                          run->by_A);
        if (gives_vectors(m, run->number))
            by_vectors = return_vectors(by_vectors, part->channels, run->by_A);
        derive_part(run);
    }
    for (int32_t k = 0; k < p->count; ++k)
        narrow_all(p->neighbors[k].gradient, 3, single);
    return ENVMAT_OK;
}

typedef struct difference {
    double error, size; /* the largest of each */
} difference;

static void compare(difference *so_far, const double *exact, const double *got, int32_t count) {
    for (int32_t k = 0; k < count; ++k) {
        so_far->error = worse(so_far->error, fabs(got[k] - exact[k]));
        so_far->size = MAX(so_far->size, fabs(exact[k]));
    }
}

/* `got` becomes the probe as the tables see it. */
static int rerun(const tabulated *tables, bool single, const probe *p, arena *scratch, probe *got,
                 envmat_error *error) {
    *got = *p;
    TAKE(got->neighbors, scratch, p->count);
    memcpy(got->neighbors, p->neighbors, p->count * sizeof *p->neighbors);
    return run_tables(tables, single, got, scratch, error);
}

static difference compare_forces(const probe *exact, const probe *got) {
    difference force = {0};
    double exact_centre[3] = {0}, got_centre[3] = {0};
    for (int32_t k = 0; k < got->count; ++k) {
        compare(&force, exact->neighbors[k].gradient, got->neighbors[k].gradient, 3);
        add_scaled(exact_centre, 1, exact->neighbors[k].gradient, 3);
        add_scaled(got_centre, 1, got->neighbors[k].gradient, 3);
    }
    compare(&force, exact_centre, got_centre, 3);
    return force;
}

int evm_measure_rounding(const tabulated *tables, const probe *p, arena *scratch, double *change,
                         envmat_error *error) {
    probe wide, rounded;
    TRY(rerun(tables, false, p, scratch, &wide, error));
    TRY(rerun(tables, true, p, scratch, &rounded, error));
    *change = worse(fabs(wide.energy - rounded.energy), compare_forces(&wide, &rounded).error);
    return ENVMAT_OK;
}

int evm_measure_probe(const tabulated *tables, bool single, const probe *exact, arena *scratch,
                      probe_errors *errors, envmat_error *error) {
    const deeppot_model *m = tables->model;
    probe got;
    TRY(rerun(tables, single, exact, scratch, &got, error));
    const difference force = compare_forces(exact, &got);
    difference descriptor = {0};
    for (int k = 0; k < m->nparts; ++k) {
        const model_part *p = &m->parts[k];
        double *D;
        TAKE(D, scratch, 2 * part_width(p));
        form_descriptor(exact->A[k], p->channels, p->axis, D);
        form_descriptor(got.A[k], p->channels, p->axis, D + part_width(p));
        compare(&descriptor, D, D + part_width(p), part_width(p));
    }

    errors->energy = fabs(got.energy - exact->energy);
    errors->absolute = force.error;
    errors->force = force.error / MAX(1, force.size);
    errors->cautious = worse(worse(errors->energy, force.error / MAX(1, force.size / 10)),
                             descriptor.error / MAX(1, descriptor.size));
    return ENVMAT_OK;
}
