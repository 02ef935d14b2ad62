/* A function's value and derivative at one point. */
#ifndef ENVMAT_BASE_SLOPED_H
#define ENVMAT_BASE_SLOPED_H

typedef struct sloped {
    double value, slope;
} sloped;

#endif
