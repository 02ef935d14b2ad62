/* The shape of a DeePMD-like code: descriptor, energy, forces, velocity Verlet. The "network" is an
 * embedded-atom energy of em's sums, for 108 atoms of unit mass. Prints the energy's drift. */
#include <envmat.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 3, NATOMS = 4 * CELLS * CELLS * CELLS, NNEI = 80, STEPS = 1000 };
#define LATTICE 3.6
#define TIME_STEP 0.02

static double coord[NATOMS][3], velocity[NATOMS][3], force[NATOMS][3];
static double em[NATOMS][NNEI][4], net_deriv[NATOMS][NNEI][4], rij[NATOMS][NNEI][3];
static int32_t atype[NATOMS], nlist[NATOMS][NNEI];
static envmat_error error;

static void must(int status) {
    if (status == ENVMAT_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

/* E = sum over atoms of 4 sum(s^2) - sqrt(sum(s)) + |sum(s d / r)|^2; fills net_deriv = dE/d em. */
static double network(void) {
    double energy = 0;
    for (int i = 0; i < NATOMS; ++i) {
        double sums[4] = {0, 0, 0, 0};
        for (int slot = 0; slot < NNEI; ++slot)
            for (int c = 0; c < 4; ++c)
                sums[c] += em[i][slot][c];
        energy += sums[1] * sums[1] + sums[2] * sums[2] + sums[3] * sums[3] - sqrt(sums[0]);
        for (int slot = 0; slot < NNEI; ++slot) {
            energy += 4 * em[i][slot][0] * em[i][slot][0];
            net_deriv[i][slot][0] = 8 * em[i][slot][0] - 0.5 / sqrt(sums[0]);
            for (int c = 1; c < 4; ++c)
                net_deriv[i][slot][c] = 2 * sums[c];
        }
    }
    return energy;
}

static double potential_and_forces(envmat_workspace *workspace) {
    const double cell[3][3] = {
        {CELLS * LATTICE, 0, 0}, {0, CELLS * LATTICE, 0}, {0, 0, CELLS * LATTICE}};
    envmat_batch batch = {sizeof batch,
                          .nframes = 1,
                          .natoms = NATOMS,
                          .coord = envmat_packed(coord, sizeof coord),
                          .atype = envmat_packed(atype, sizeof atype),
                          .cell = envmat_packed(cell, sizeof cell)};
    /* No em_deriv: envmat_forces works it out again from rij, which is faster. */
    envmat_outputs outputs = {sizeof outputs, .em = envmat_packed(em, sizeof em),
                              .rij = envmat_packed(rij, sizeof rij),
                              .nlist = envmat_packed(nlist, sizeof nlist)};
    envmat_forces_args args = {sizeof args, .net_deriv = envmat_packed(net_deriv, sizeof net_deriv),
                               .force = envmat_packed(force, sizeof force)};
    must(envmat_compute(workspace, &batch, &outputs, &error));
    double energy = network();
    must(envmat_forces(workspace, &batch, &outputs, &args, &error));
    return energy;
}

/* Half a step for the velocities; returns the kinetic energy. */
static double kick(double time) {
    double kinetic = 0;
    for (int i = 0; i < NATOMS; ++i)
        for (int c = 0; c < 3; ++c) {
            velocity[i][c] += time * force[i][c];
            kinetic += velocity[i][c] * velocity[i][c] / 2;
        }
    return kinetic;
}

int main(void) {
    for (int i = 0; i < NATOMS; ++i) {
        int corner[3] = {i / 4 % CELLS, i / 4 / CELLS % CELLS, i / 4 / CELLS / CELLS};
        for (int c = 0; c < 3; ++c) {
            coord[i][c] = LATTICE * (corner[c] + (i % 4 < 3 && i % 4 != c ? 0.5 : 0));
            velocity[i][c] = 0.3 * sin(i * i + 7.0 * c * i);
        }
    }
    int32_t sel[] = {NNEI};
    /* A neighbour lost to sel would make the energy jump, so `strict` makes that an error. */
    envmat_params params = {sizeof params, .rcut = 5,   .rcut_smth = 1,
                            .sel = sel,    .ntypes = 1, .strict = 1};
    envmat_plan *plan = NULL;
    envmat_workspace *workspace = NULL;
    must(envmat_plan_create(&params, &plan, &error));
    must(envmat_workspace_create(plan, NULL, &workspace, &error));

    double first_potential = potential_and_forces(workspace),
           first_total = first_potential + kick(0);
    double drift = 0, exchange = 0;
    for (int step = 0; step < STEPS; ++step) {
        kick(TIME_STEP / 2);
        for (int i = 0; i < NATOMS; ++i)
            for (int c = 0; c < 3; ++c)
                coord[i][c] += TIME_STEP * velocity[i][c];
        double potential = potential_and_forces(workspace);
        drift = fmax(fabs(potential + kick(TIME_STEP / 2) - first_total), drift);
        exchange = fmax(fabs(potential - first_potential), exchange);
    }
    printf("largest change of potential energy: %.6f\nof total energy: %.6f\n", exchange, drift);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    return 0;
}
