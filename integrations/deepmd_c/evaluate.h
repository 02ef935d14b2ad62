/* The one call behind every Compute function of potentials, ensembles and tensors. */
#ifndef ENVMAT_DEEPMD_C_EVALUATE_H
#define ENVMAT_DEEPMD_C_EVALUATE_H

#include "handle.h"

/* Each result is optional. They have a block for each frame, or in an ensemble for each member. */
typedef struct request {
    size_t real_bytes;   /* of the numbers behind the untyped pointers */
    int nframes, natoms; /* the second counts ghosts too */
    const void *coord, *cell, *fparam, *aparam, *charge_spin;
    const int *atype;
    bool types_by_frame, of_ensemble, listed;
    /* These three count if `listed`, and the cell then does not. */
    int nghost, ago;
    const neighbor_list *list;
    double *energy;
    void *force, *virial, *atom_energy, *atom_virial;
    /* For one frame of a tensor. Forces and virials are those of the weights times the values. */
    double *value, *atom_value;
    const double *weights;
} request;

/* Of the request's type, unless `values` is null. */
void fill_reals(const request *r, void *values, size_t first, size_t end, double value);

/* If it fails, the handle has the error, and the results but the values are NaN. */
bool evaluate(handle *h, const request *r);

#endif
