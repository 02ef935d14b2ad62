/* What a model makes of its fitting network's outputs, if those are no energy. */
#ifndef ENVMAT_MODELS_HEAD_H
#define ENVMAT_MODELS_HEAD_H

#include "base/portable.h"

/* How a centre's raw values follow from the outputs f, and from its vectors v[k]. */
typedef enum head_form {
    HEAD_PLAIN,    /* f itself */
    HEAD_VECTOR,   /* the sum of f[k] v[k] */
    HEAD_DIAGONAL, /* the sum of f[k] v[k] v[k]^T */
    HEAD_TRIANGLE  /* the sum of f[triangle(k) + l] (v[k] v[l]^T + v[l] v[k]^T) / 2, for l <= k */
} head_form;

typedef struct head {
    int32_t quantity; /* an envmat_quantity; for an energy, all the rest is zero */
    int32_t width;    /* a centre's values */
    head_form form;
    bool intensive;
    const double *scale, *shift; /* [ntypes][width]: a value is scale raw + shift */
    const int32_t *selected;     /* [ntypes]: the others have zeros */
} head;

INLINE int32_t triangle(int32_t side) {
    return side * (side + 1) / 2;
}

INLINE int32_t count_head_outputs(head_form form, int32_t width, int32_t nvectors) {
    return form == HEAD_PLAIN ? width : form == HEAD_TRIANGLE ? triangle(nvectors) : nvectors;
}

#endif
