/* Packing runs twice: to measure a member's block, and then to fill its image in host memory. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_PACKER_H
#define ENVMAT_CUDA_DEEPPOT_SE_PACKER_H

#include "cuda/dense/pack_patches.h"

typedef struct packer {
    const tabulated *from;
    packed_member *to;
    bool mixed;
    carver device;
    char *image; /* zeros at first; null while measuring */
} packer;

INLINE void *in_image(const packer *p, const void *on_device) {
    return p->image + ((uintptr_t)on_device - (uintptr_t)p->device.base);
}

INLINE void *take_numbers(packer *p, int64_t count) {
    return carve(&p->device, count, p->mixed ? sizeof(float) : sizeof(double));
}

INLINE void put_numbers(const packer *p, const void *array, int64_t first, const double *values,
                        int64_t count) {
    for (int64_t k = 0; k < count && p->mixed; ++k)
        ((float *)in_image(p, array))[first + k] = (float)values[k];
    if (!p->mixed) memcpy((double *)in_image(p, array) + first, values, count * sizeof *values);
}

/* Null `items` give zeros. */
INLINE const void *copy_items(packer *p, const void *items, int64_t count, size_t size) {
    void *copy = carve(&p->device, count, size);
    if (p->image && items) memcpy(in_image(p, copy), items, count * size);
    return copy;
}

#define COPY(p, items, count) copy_items(p, items, count, sizeof *(items))

INLINE double largest_of(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t k = 0; k < count; ++k)
        largest = MAX(fabs(values[k]), largest);
    return largest;
}

/* pack_tables.c. The part's sizes are set already. Returns the bytes of its splines. */
size_t evm_pack_tables(packer *p, int number);

/* pack_fitting.c. It also sets each part's first_stored. */
void evm_pack_fitting(packer *p);

#endif
