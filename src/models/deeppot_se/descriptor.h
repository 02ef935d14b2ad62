/* On the host, from a centre's A to the fitting network's inputs, and back. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_DESCRIPTOR_H
#define ENVMAT_MODELS_DEEPPOT_SE_DESCRIPTOR_H

#include "base/vectors.h"
#include "models/deeppot_se/slot.h"

/* D from A[4][channels]. An `axis` of 0 stands for the kinds whose D is a row of A. */
INLINE void form_descriptor(const double *A, int32_t channels, int32_t axis, double *D) {
    memset(D, 0, sizeof *D * width_for(channels, axis));
    if (!axis) add_scaled(D, 1, A + LINEAR_COLUMN * channels, channels);
    for (int a = 0; axis && a < 4; ++a, A += channels)
        for (int32_t c = 0; c < channels; ++c)
            add_scaled(D + c * axis, A[c], A, axis);
}

/* The gradient with respect to A, from that with respect to D. */
INLINE void unform_descriptor(const double *A, int32_t channels, int32_t axis, const double *by_D,
                              double *by_A) {
    memset(by_A, 0, sizeof *by_A * 4 * channels);
    if (!axis) add_scaled(by_A + LINEAR_COLUMN * channels, 1, by_D, channels);
    for (int a = 0; axis && a < 4; ++a, A += channels, by_A += channels) {
        for (int32_t c = 0; c < channels; ++c)
            by_A[c] = dot_product(by_D + c * axis, A, axis);
        evm_add_product(by_A, A, by_D, channels, axis, false);
    }
}

/* Appends a part's vectors, and returns their end. */
INLINE double (*take_vectors(const double *A, int32_t channels, double (*vectors)[3]))[3] {
    for (int32_t k = 0; k < 3 * channels; ++k)
        vectors[k % channels][k / channels] = A[channels + k];
    return vectors + channels;
}

/* Adds the gradient with respect to those, and returns its end. */
INLINE double (*return_vectors(double (*by_vectors)[3], int32_t channels, double *by_A))[3] {
    for (int32_t k = 0; k < 3 * channels; ++k)
        by_A[channels + k] += by_vectors[k % channels][k / channels];
    return by_vectors + channels;
}

/* A constant part has an A too, so that all parts can be treated alike. */
INLINE void fill_constant(const model_part *p, int32_t type, double *A) {
    add_scaled(A + LINEAR_COLUMN * p->channels, 1, p->constants + type * p->channels, p->channels);
}

INLINE bool is_chosen(const model_neighbor *neighbor, int number) {
    return neighbor->chosen >> number & 1;
}

/* Writes fparam and aparam as the fitting network takes them. Null stands for the default. */
INLINE void normalize_parameters(const deeppot_model *m, const double *fparam, const double *aparam,
                                 double *to) {
    const parameter_set *sets[] = {&m->base.fparam, &m->base.aparam};
    const double *given[] = {fparam ? fparam : m->base.fparam.fallback,
                             aparam ? aparam : m->base.aparam.fallback};
    for (int p = 0; p < 2; ++p)
        for (int32_t k = 0; k < sets[p]->count; ++k)
            *to++ = (given[p][k] - sets[p]->mean[k]) * sets[p]->scale[k];
}

#endif
