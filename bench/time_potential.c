/* A trained model's whole step: from coordinates to energy, forces and virial. */
#include "subject.h"
#include "support/program.h"
#include "tables.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ATOMS, TIME, PER_ATOM, LOAD, CHANNELS, WORKSPACE, ALLOCATIONS, FORCE_ERROR, ENERGY_ERROR };

result_table potential_table = {
    .key = "potential",
    .title = "A trained model, from coordinates to energy, forces and virial",
    .columns = {[ATOMS] = {"atoms", "atoms", "%*.0f"},
                [TIME] = {"microseconds", "time", "%*.1f"},
                [PER_ATOM] = {"nanoseconds_per_atom", "ns/atom", "%*.1f"},
                [LOAD] = {"load_seconds", "load s", "%*.2f"},
                [CHANNELS] = {"channels", "channels", "%*.0f"},
                [WORKSPACE] = {"workspace_bytes", "workspace B", "%*.0f"},
                [ALLOCATIONS] = {"allocations", "allocs", "%*.0f"},
                [FORCE_ERROR] = {"force_error", "force error", "%*.0e"},
                [ENERGY_ERROR] = {"energy_error", "energy error", "%*.0e"}}};

/* By mode: of an atom's energy, and of a force over the larger of 1 and the frame's largest. */
static const double accuracy[] = {1e-7, 1e-4};

enum {
    CHECKED_FRAMES = 4,   /* of the system; the reference takes long over each */
    MANY_ATOMS = 5000000, /* from here on, a workload runs only by its name */
    HOST_BYTES_AN_ATOM = 400
};

/* By back end: the most atoms that are timed without --only. */
static const int64_t most_unasked[] = {[ENVMAT_BACKEND_CPU] = 20000,
                                       [ENVMAT_BACKEND_CUDA] = MANY_ATOMS,
                                       [ENVMAT_BACKEND_REFERENCE] = 500};

typedef struct recipe {
    int frames;   /* of the system, or 0 for its first one, tiled */
    double atoms; /* about so many, if tiled */
    bool listed;
} recipe;

static const recipe recipes[] = {{1, 0, false},     {0, 1500, false}, {0, 5000, false},
                                 {0, 12000, false}, {0, 1e5, false},  {0, 1e5, true},
                                 {512, 0, false},   {0, 1e6, false},  {0, 1.05e7, false}};

typedef struct sample {
    char name[128];
    int tiles; /* along an axis */
    int64_t centres;
    frames frames;
    int64_t *owners; /* with ghosts, each atom's centre */
} sample;

static sample describe_sample(const subject *s, const recipe *r) {
    long long size = s->frames.sizes[0];
    sample w = {.tiles = (int)fmax(round(cbrt(r->atoms / (double)size)), 1)};
    long long centres = size * (r->frames ? r->frames : (long long)w.tiles * w.tiles * w.tiles);
    bool many = centres >= MANY_ATOMS;
    w.centres = centres;
    if (r->frames)
        snprintf(w.name, sizeof w.name, "%s%lld x %d", s->name, size, r->frames);
    else
        snprintf(w.name, sizeof w.name, "%s%lld%s%s", s->name, centres / (many ? 1000000 : 1000),
                 many ? "m" : "k", r->listed ? "-list" : "");
    return w;
}

static void make_sample(sample *w, const subject *s, const recipe *r) {
    w->frames = r->frames ? repeat_frames(&s->frames, r->frames) : tile_frame(&s->frames, w->tiles);
    if (!r->listed) return;
    frames periodic = w->frames;
    w->frames = with_ghosts(&periodic, s->rcut + LIST_SKIN);
    w->owners = ghost_owners(&periodic, s->rcut + LIST_SKIN);
    free_frames(&periodic);
}

typedef struct step {
    trial trial;
    envmat_evaluate_args args;
} step;

/* Of NaN, so that a check cannot pass on what an earlier call left. */
static envmat_array spoiled_array(trial *t, int64_t count) {
    double *values = allocate(count, sizeof *values);
    for (int64_t k = 0; k < count; ++k)
        values[k] = NAN;
    envmat_array array = upload_reals(t, values, count);
    free(values);
    return array;
}

static void open_step(step *s, options o, const frames *f, envmat_plan *plan) {
    o.precision = ENVMAT_FLOAT64;
    open_trial_on(&s->trial, &o, f, plan);
    s->args = (envmat_evaluate_args){.struct_size = sizeof s->args};
    s->args.energy = spoiled_array(&s->trial, f->nframes);
    s->args.force = spoiled_array(&s->trial, 3 * f->natoms);
    s->args.virial = spoiled_array(&s->trial, 9 * f->nframes);
}

static void take_step(void *context) {
    step *s = context;
    envmat_error error;
    must(envmat_evaluate(s->trial.workspace, &s->trial.batch, &s->args, &error), &error);
    must(envmat_wait(s->trial.workspace, NULL, NULL, &error), &error);
}

static step_results close_step(step *s) {
    const frames *f = s->trial.frames;
    step_results r = {f->nframes, s->trial.nrows / f->nframes,
                      download(&s->trial, s->args.energy, 0, f->nframes),
                      download(&s->trial, s->args.force, 0, 3 * f->natoms),
                      download(&s->trial, s->args.virial, 0, 9 * f->nframes)};
    close_trial(&s->trial);
    return r;
}

static void free_results(const step_results *r) {
    free(r->energy);
    free(r->force);
    free(r->virial);
}

/* What the rows of the table share. Each part is made when a row first needs it. */
typedef struct bench {
    const options *options;
    subject subject;
    envmat_plan *plans[2]; /* by mode */
    double load_seconds[2];
    step_results expected; /* the reference's, for the system's first frames */
} bench;

static void expect_frames(bench *b, int64_t count) {
    if (count > b->subject.frames.nframes) count = b->subject.frames.nframes;
    if (count <= b->expected.nframes) return;
    options o = {.memory = ENVMAT_MEMORY_PAGEABLE};
    frames first = repeat_frames(&b->subject.frames, count);
    step s;
    open_step(&s, o, &first, b->subject.reference);
    take_step(&s);
    free_results(&b->expected);
    b->expected = close_step(&s);
    free_frames(&first);
}

static envmat_plan *plan_for(bench *b, int mode) {
    if (b->plans[mode]) return b->plans[mode];
    envmat_error error;
    const options *o = b->options;
    envmat_potential_params params = {.struct_size = sizeof params,
                                      .model = b->subject.model,
                                      .mode = mode,
                                      .backend = o->backend,
                                      .device = o->device,
                                      .threads = o->threads,
                                      .isa = o->isa,
                                      .types = b->subject.types,
                                      .ntypes = b->subject.frames.ntypes};
    double start = omp_get_wtime();
    must(envmat_potential_create(&params, &b->plans[mode], &error), &error);
    b->load_seconds[mode] = b->subject.read_seconds + omp_get_wtime() - start;
    return b->plans[mode];
}

static void time_sample(bench *b, const sample *w, int mode) {
    envmat_error error;
    envmat_potential_info info = {.struct_size = sizeof info};
    must(envmat_potential_get_info(plan_for(b, mode), &info, &error), &error);
    double *row = add_row(&potential_table, w->name);
    potential_table.rows[potential_table.nrows - 1].mode = mode_names[mode];
    row[ATOMS] = (double)w->centres;
    row[LOAD] = b->load_seconds[mode];
    row[CHANNELS] = info.channels;

    step s;
    open_step(&s, *b->options, &w->frames, plan_for(b, mode));
    take_step(&s);
    envmat_counters warm = counters_of(&s.trial);
    row[TIME] = 1e6 * measure(take_step, &s, b->options->seconds).seconds;
    row[PER_ATOM] = 1e3 * row[TIME] / row[ATOMS];
    row[WORKSPACE] = (double)counters_of(&s.trial).total_bytes;
    row[ALLOCATIONS] = (double)(counters_of(&s.trial).allocations - warm.allocations);

    step_results got = close_step(&s);
    for (int64_t k = 3 * w->centres; k < 3 * w->frames.natoms; ++k)
        got.force[3 * w->owners[k / 3] + k % 3] += got.force[k];
    step_errors e = compare_steps(&got, &b->expected, b->subject.frames.nframes);
    free_results(&got);
    row[FORCE_ERROR] = e.force;
    row[ENERGY_ERROR] = e.energy;
    if (fmax(fmax(e.force, e.energy), e.virial) > accuracy[mode])
        die("%s in mode %s differs from the reference by %.1e in a force, and by %.1e in energy "
            "and %.1e in virial for each atom; the limit is %.0e (a step took %.1f microseconds)",
            w->name, mode_names[mode], e.force, e.energy, e.virial, accuracy[mode], row[TIME]);
}

static void run_sample(bench *b, sample *w, const recipe *r) {
    const options *o = b->options;
    if (1e-9 * HOST_BYTES_AN_ATOM * (double)w->centres > o->host_gigabytes) {
        fprintf(stderr, "skipped the model on %s: it needs more than --host-gb\n", w->name);
        return;
    }
    if (!o->only && w->centres > most_unasked[o->backend]) {
        fprintf(stderr, "skipped the model on %s: it takes long, so ask with --only\n", w->name);
        return;
    }
    make_sample(w, &b->subject, r);
    expect_frames(b, r->frames > 1 ? CHECKED_FRAMES : 1);
    for (int mode = 0; mode_names[mode]; ++mode)
        if (o->mode == BOTH_MODES || o->mode == mode) time_sample(b, w, mode);
    free_frames(&w->frames);
    free(w->owners);
}

bool time_potentials(const options *o, bool required) {
    bench b = {.options = o, .subject = open_subject(o)};
    bool found = false;
    int64_t last_centres = 0;
    for (const recipe *r = recipes; r < recipes + sizeof recipes / sizeof *recipes; ++r) {
        sample w = describe_sample(&b.subject, r);
        /* A large system has the same tiles for several recipes. */
        bool possible =
            r->frames || (b.subject.frames.cell && (r->listed || w.centres != last_centres));
        last_centres = w.centres;
        if (!possible || !(w.centres < MANY_ATOMS ? matches : spells_out)(o->only, w.name))
            continue;
        found = true;
        run_sample(&b, &w, r);
    }
    if (!found && required)
        die("no workload fits --only and --tables; names look like '%s' and '%s'",
            describe_sample(&b.subject, &recipes[0]).name,
            describe_sample(&b.subject, &recipes[4]).name);
    free_results(&b.expected);
    envmat_plan_destroy(b.plans[0]);
    envmat_plan_destroy(b.plans[1]);
    close_subject(&b.subject);
    return found;
}
