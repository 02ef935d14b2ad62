/* Lays models/polynomials.h out for polynomials.cuh. */
#ifndef ENVMAT_CUDA_DENSE_PACK_POLYNOMIALS_H
#define ENVMAT_CUDA_DENSE_PACK_POLYNOMIALS_H

#include "cuda/packer.h"
#include "models/polynomials.h"

typedef struct packed_polynomials {
    polynomials shape; /* with its starts on the device, and no terms */
    /* Each is a number, and then the two slots in 16 bits each; padded to two numbers. */
    const void *terms;
} packed_polynomials;

static inline packed_polynomials pack_polynomials(packer *p, const polynomials *from) {
    const int32_t nslots = count_slots(from), nterms = from->starts[nslots];
    const size_t size = p->mixed ? sizeof(float) : sizeof(double);
    packed_polynomials made = {*from, take_numbers(p, 2 * nterms)};
    made.shape.starts = (const int32_t *)COPY(p, from->starts, nslots + 1);
    made.shape.terms = NULL;
    for (int64_t k = 0; k < nterms && p->image; ++k) {
        const uint32_t slots = (uint32_t)from->terms[k].left << 16 | (uint32_t)from->terms[k].right;
        put_numbers(p, made.terms, 2 * k, &from->terms[k].factor, 1);
        memcpy((char *)in_image(p, made.terms) + (2 * k + 1) * size, &slots, sizeof slots);
    }
    return made;
}

#endif
