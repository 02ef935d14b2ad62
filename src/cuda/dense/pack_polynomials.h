/* Lays models/polynomials.h out for polynomials.cuh. */
#ifndef ENVMAT_CUDA_DENSE_PACK_POLYNOMIALS_H
#define ENVMAT_CUDA_DENSE_PACK_POLYNOMIALS_H

#include "cuda/packer.h"
#include "models/polynomials.h"

/* Each sum is padded to pairs of terms. */
typedef struct packed_polynomials {
    polynomials shape; /* its starts count pairs and are on the device, and it has no terms */
    /* A term is a number, and then the two slots in 16 bits each; padded to two numbers. */
    const void *pairs;
} packed_polynomials;

static inline packed_polynomials pack_polynomials(packer *p, const polynomials *from) {
    const int32_t nslots = count_slots(from);
    const size_t size = p->mixed ? sizeof(float) : sizeof(double);
    packed_polynomials made = {*from, take_numbers(p, 2 * (from->starts[nslots] + nslots))};
    made.shape.starts = CARVE(&p->device, int32_t, nslots + 1);
    made.shape.terms = NULL;
    for (int32_t slot = 0, next = 0; slot < nslots && p->image; ++slot) {
        for (int32_t k = from->starts[slot]; k < from->starts[slot + 1]; ++k, ++next) {
            const uint32_t slots =
                (uint32_t)from->terms[k].left << 16 | (uint32_t)from->terms[k].right;
            put_numbers(p, made.pairs, 2 * next, &from->terms[k].factor, 1);
            memcpy((char *)in_image(p, made.pairs) + (2 * next + 1) * size, &slots, sizeof slots);
        }
        next += next % 2;
        ((int32_t *)in_image(p, made.shape.starts))[slot + 1] = next / 2;
    }
    return made;
}

#endif
