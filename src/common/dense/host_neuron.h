/* The arithmetic that activation.h needs, on one float64. */
#ifndef ENVMAT_COMMON_DENSE_HOST_NEURON_H
#define ENVMAT_COMMON_DENSE_HOST_NEURON_H

#include "base/vectors.h"

typedef double neuron, neuron_scalar;
typedef sloped activated;

#define neuron_min MIN
#define neuron_max MAX
#define neuron_log1p log1p

INLINE neuron neuron_of(neuron_scalar x) {
    return x;
}
INLINE neuron neuron_fma(neuron a, neuron b, neuron c) {
    return a * b + c;
}
INLINE neuron neuron_inverse(neuron x) {
    return 1 / x;
}
INLINE neuron if_less(neuron a, neuron b, neuron yes, neuron no) {
    return a < b ? yes : no;
}
INLINE neuron decay(neuron x) {
    return exp(-fabs(x));
}

/* Through exp, which takes a third of tanh's time. The error is below 1e-15. */
INLINE activated tanh_of(neuron x) {
    const double small = decay(2 * x), large = 1 / (1 + small);
    return (activated){2 * (x < 0 ? small * large : large) - 1, 4 * (small * large * large)};
}

#endif
