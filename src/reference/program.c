#include "reference/program.h"

#include "base/arena.h"
#include "reference/network.h"
#include "reference/program_geometry.h"

typedef struct plain_node {
    const plain_centre *centre;
    plain_neighbor **edges;
    int64_t first[DOMAIN_COUNT], count[DOMAIN_COUNT]; /* its rows */
} plain_node;

typedef struct plain_run {
    const envmat_model *model;
    const program *program;
    const job *job;
    int32_t ncentres, natoms;
    plain_node *nodes;
    double **values, **gradients, **slopes; /* of each tensor */
} plain_run;

static bool is_kept_whole(const tensor *t) {
    return t->domain < DOMAIN_EDGES || t->carried;
}

/* Null for zeros. `of` is the values, the gradients or the slopes. */
static double *row_of(const plain_run *run, double **of, const plain_node *n, term t, int64_t row) {
    const tensor *read = &run->program->tensors[t.tensor];
    const int64_t arms = n->count[DOMAIN_ARMS];
    if (t.reading == (row < arms ? READ_OFF_ARMS : READ_ON_ARMS)) return NULL;
    if (t.reading == READ_CENTRE) row = 0;
    if (t.reading == READ_NEIGHBOR) row = n->edges[row]->source;
    if (t.reading == READ_FIRST_ARM && arms) row /= arms;
    if (t.reading == READ_SECOND_ARM && arms) row %= arms;
    return of[t.tensor] + (row + (is_kept_whole(read) ? n->first[read->domain] : 0)) * read->width +
           t.column;
}

/* One row of one step. */
typedef struct row_step {
    const plain_run *run;
    const plain_node *node;
    const step *s;
    int64_t row;
    int32_t width;
    double *y, *by_y, *slope;
    bool back;
} row_step;

/* y[k] gets factor times x[i] of a term, or on the way back that gets factor times by_y[k]. */
static void connect(const row_step *r, int32_t k, double factor, term t, int64_t row, int32_t i) {
    double *x = row_of(r->run, r->back ? r->run->gradients : r->run->values, r->node, t, row);
    if (x && r->back) x[i] += factor * r->by_y[k];
    if (x && !r->back) r->y[k] += factor * x[i];
}

static void run_dense(const row_step *r) {
    const step *s = r->s;
    for (int32_t k = 0; k < r->width; ++k) {
        if (r->back) r->by_y[k] *= r->slope[k];
        for (int32_t n = s->weight != NULL; n < s->nterms; ++n)
            connect(r, k, 1, s->terms[n], r->row, k);
    }
    double *x =
        row_of(r->run, r->back ? r->run->gradients : r->run->values, r->node, s->terms[0], r->row);
    for (int64_t i = 0; x && s->weight && i < s->count; ++i)
        for (int32_t k = 0; k < r->width; ++k)
            if (r->back)
                x[i] += s->weight[i * r->width + k] * r->by_y[k];
            else
                r->y[k] += s->weight[i * r->width + k] * x[i];
    for (int32_t k = 0; k < r->width && !r->back; ++k)
        r->y[k] =
            evm_plain_activate(s->activation, s->threshold, r->y[k] + s->bias[k], &r->slope[k]);
}

/* y[k] gets factor times the product of two numbers, each given by a term, a row and a column. */
static void connect_product(const row_step *r, int32_t k, double factor, int64_t row, term a,
                            int32_t i, term b, int32_t j) {
    const double *x = row_of(r->run, r->run->values, r->node, a, row),
                 *z = row_of(r->run, r->run->values, r->node, b, row);
    if (!x || !z) return;
    connect(r, k, factor * z[j], a, row, i);
    if (r->back) connect(r, k, factor * x[i], b, row, j);
}

static void run_sum(const row_step *r) {
    const step *s = r->s;
    const bool of_edges = r->run->program->tensors[s->terms[1].tensor].domain == DOMAIN_EDGES;
    const int64_t count = r->node->count[of_edges ? DOMAIN_EDGES : DOMAIN_ARMS];
    const int32_t width = r->width / s->count;
    for (int64_t row = r->row * count; row < (r->row + 1) * count; ++row)
        for (int32_t k = 0; k < r->width; ++k)
            connect_product(r, k, s->scale, row, s->terms[0], k % width, s->terms[1], k / width);
}

static void run_geometry(const row_step *r) {
    const edge_geometry_rules *g = &r->run->program->geometry;
    const bool of_edges = r->s->kind == STEP_EDGES;
    const int64_t arms = MAX(r->node->count[DOMAIN_ARMS], 1);
    plain_neighbor *ends[2] = {r->node->edges[of_edges ? r->row : r->row / arms],
                               r->node->edges[r->row % arms]};
    for (int axis = 0; axis < (!r->back ? 1 : of_edges ? 3 : 6); ++axis) {
        double complex out[EDGE_COLUMNS] = {0};
        if (of_edges)
            plain_edge(g, r->node->centre->type, ends[0], axis, out);
        else
            plain_angle(g, ends[0], ends[1], axis, out);
        for (int k = 0; k < EDGE_COLUMNS; ++k)
            if (r->back)
                ends[axis / 3]->gradient[axis % 3] += r->by_y[k] * cimag(out[k]) / TINY_STEP;
            else
                r->y[k] = creal(out[k]);
    }
}

static void run_row(const row_step *r) {
    const step *s = r->s;
    const plain_centre *c = r->node->centre;
    if (s->kind == STEP_DENSE) run_dense(r);
    if (s->kind == STEP_SUM) run_sum(r);
    if (s->kind == STEP_EDGES || s->kind == STEP_ANGLES) run_geometry(r);
    if (s->kind == STEP_PARAMETERS) evm_plain_parameters(r->run->model, c, r->y);
    for (int32_t k = 0; k < r->width; ++k) {
        if (s->kind == STEP_TYPE) r->y[k] = s->weight[c->type * r->width + k];
        if (s->kind == STEP_STATE)
            r->y[k] = s->weight[(c->state.charge - LEAST_CHARGE) * r->width + k] +
                      s->bias[c->state.multiplicity * r->width + k];
        for (int32_t n = 0; s->kind == STEP_MIX && n < s->nterms; ++n)
            connect(r, k, s->terms[n].factors[k], s->terms[n], r->row, k);
        for (int a = 0; s->kind == STEP_GRAM && a < 3; ++a) {
            const int32_t n = r->width / s->count;
            connect_product(r, k, 1.0 / 3, r->row, s->terms[0], a * n + k / n, s->terms[0],
                            a * n + k % n);
        }
    }
}

static void run_step(const plain_run *run, const plain_node *n, int32_t number, bool back) {
    const tensor *made = &run->program->tensors[number];
    const term own = {.tensor = number};
    for (int64_t row = 0; row < n->count[made->domain]; ++row) {
        const row_step r = {run,
                            n,
                            &run->program->steps[number],
                            row,
                            made->width,
                            row_of(run, run->values, n, own, row),
                            row_of(run, run->gradients, n, own, row),
                            row_of(run, run->slopes, n, own, row),
                            back};
        if (!r.y || !r.by_y) continue;
        if (!back) memset(r.y, 0, r.width * sizeof *r.y);
        if (!back && !is_kept_whole(made)) memset(r.by_y, 0, r.width * sizeof *r.y);
        run_row(&r);
    }
}

static void exchange(const plain_run *run, int32_t number, bool back) {
    const tensor *made = &run->program->tensors[number];
    if (back && !made->varies) return;
    double **of = back ? run->gradients : run->values, *atoms = of[number],
           *nodes = of[run->program->steps[number].terms[0].tensor];
    const int64_t count = (int64_t)run->ncentres * made->width;
    const envmat_exchange what = {sizeof what,
                                  {atoms, sizeof(double) * run->natoms * made->width, 0,
                                   ENVMAT_FLOAT64, ENVMAT_MEMORY_PAGEABLE},
                                  made->width,
                                  back};
    if (!back) memcpy(atoms, nodes, count * sizeof *atoms);
    if (run->job->exchange) run->job->exchange(run->job->exchange_context, &what);
    for (int64_t k = 0; k < count && back; ++k)
        nodes[k] += atoms[k];
}

/* On the way back, a centre first goes through the stage again. */
static void run_stage(const plain_run *run, program_stage stage, bool back) {
    for (int32_t k = stage.first; k < stage.end && stage.kind == STAGE_OF_EXCHANGE; ++k)
        exchange(run, k, back);
    for (const plain_node *n = run->nodes;
         n < run->nodes + run->ncentres && stage.kind != STAGE_OF_EXCHANGE; ++n) {
        for (int32_t k = stage.first; k < stage.end; ++k)
            run_step(run, n, k, false);
        for (int32_t k = stage.end - 1; k >= stage.first && back; --k)
            run_step(run, n, k, true);
    }
}

static bool is_taken(const envmat_model *m, const plain_centre *c, const plain_neighbor *n,
                     int choice) {
    return n->chosen >> choice & 1 &&
           m->choices[choice]->rules[c->type * m->ntypes + n->type] == PAIR_NORMAL;
}

static int list_edges(const envmat_model *m, plain_node *node, arena *memory, envmat_error *error) {
    const plain_centre *c = node->centre;
    if (c->type < 0) return ENVMAT_OK;
    TAKE(node->edges, memory, c->count);
    for (int arm = 1; arm >= 0; --arm) {
        for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n)
            if (is_taken(m, c, n, EDGE_CHOICE) && is_taken(m, c, n, ARM_CHOICE) == arm)
                node->edges[node->count[DOMAIN_EDGES]++] = n;
        if (arm) node->count[DOMAIN_ARMS] = node->count[DOMAIN_EDGES];
    }
    node->count[DOMAIN_NODES] = 1;
    node->count[DOMAIN_ANGLES] = node->count[DOMAIN_ARMS] * node->count[DOMAIN_ARMS];
    return ENVMAT_OK;
}

static int lay_out(plain_run *run, const plain_centre *centres, arena *memory,
                   envmat_error *error) {
    const program *p = run->program;
    int64_t total[DOMAIN_COUNT] = {run->ncentres, run->natoms}, most[DOMAIN_COUNT] = {0};
    TAKE(run->nodes, memory, run->ncentres);
    for (int32_t i = 0; i < run->ncentres; ++i) {
        plain_node *n = &run->nodes[i];
        *n = (plain_node){.centre = &centres[i], .first = {i}};
        TRY(list_edges(run->model, n, memory, error));
        for (int over = DOMAIN_EDGES; over < DOMAIN_COUNT; ++over) {
            n->first[over] = total[over];
            total[over] += n->count[over];
            most[over] = MAX(n->count[over], most[over]);
        }
    }
    TAKE(run->values, memory, 3 * p->nsteps);
    run->gradients = run->values + p->nsteps;
    run->slopes = run->gradients + p->nsteps;
    for (int32_t k = 0; k < 3 * p->nsteps; ++k) {
        const tensor *t = &p->tensors[k % p->nsteps];
        TAKE(run->values[k], memory, (is_kept_whole(t) ? total : most)[t->domain] * t->width);
    }
    return ENVMAT_OK;
}

static void read_out(const plain_run *run, int32_t i, double *energy) {
    const program *p = run->program;
    const plain_centre *c = run->nodes[i].centre;
    if (c->type < 0) return;
    const int64_t at = (int64_t)i * p->tensors[p->energy].width;
    const bool fitted = p->fitting_of[c->type] >= 0;
    *energy = p->energy_bias[c->type] + (fitted ? run->values[p->energy][at] : 0);
    run->gradients[p->energy][at] = fitted;
    for (int k = 0; k < 2 && c->descriptor; ++k) {
        const int32_t number = p->described[k].tensor;
        memcpy(c->descriptor + k * p->described[0].count,
               run->values[number] + (int64_t)i * p->tensors[number].width,
               p->described[k].count * sizeof(double));
    }
}

int evm_plain_program(const envmat_model *model, const job *job, const frame_span *frame,
                      const plain_centre *centres, double *energies, envmat_error *error) {
    const program *p = model->program;
    plain_run run = {.model = model,
                     .program = p,
                     .job = job,
                     .ncentres = frame->nrows,
                     .natoms = frame->natoms};
    arena memory = NULL;
    const int status = lay_out(&run, centres, &memory, error);
    for (int32_t k = 0; k < p->nstages && !status; ++k)
        run_stage(&run, p->stages[k], false);
    for (int32_t i = 0; i < run.ncentres && !status; ++i)
        read_out(&run, i, &energies[i]);
    for (int32_t k = p->nstages - 1; k >= 0 && !status; --k)
        run_stage(&run, p->stages[k], true);
    evm_arena_free(memory);
    return status;
}
