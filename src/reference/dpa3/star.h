/* A centre with its edges, and all that the model takes from their vectors. */
#ifndef ENVMAT_REFERENCE_DPA3_STAR_H
#define ENVMAT_REFERENCE_DPA3_STAR_H

#include "models/dpa3/model.h"
#include "reference/dpa3/tape.h"
#include "reference/engine.h"

/* The rows of the geometry. In the formulas: em[0] or r, s, s em[1:], t and u. */
enum { ROW_INPUT, ROW_S, ROW_EM, ROW_T = ROW_EM + 3, ROW_U, GEOMETRY_ROWS = ROW_U + 3 };

/* The arms are the first edges. The angle between the arms j and k is number j arms + k. */
typedef struct star {
    const plain_centre *centre;
    int64_t edges, arms;
    plain_neighbor **ends; /* of each edge */
    matrix geometry;       /* a column for each edge */
} star;

/* Its memory is that of `kept`. */
int evm_make_star(const dpa3_model *m, const plain_centre *c, tape *kept, star *s,
                  envmat_error *error);

/* From the geometry's gradients to the neighbours'. */
void evm_star_go_back(const dpa3_model *m, const star *s);

#endif
