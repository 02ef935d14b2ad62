/* Packing runs twice: to measure a member's block, and then to fill its image in host memory. */
#ifndef ENVMAT_CUDA_PACKER_H
#define ENVMAT_CUDA_PACKER_H

#include "base/portable.h"

typedef struct packer {
    bool mixed;
    bool for_warpgroups; /* the GPU has wgmma */
    bool general_only;   /* the plan asks to leave out special kernels */
    carver device;
    bool failed; /* for lack of host memory */
    char *image; /* zeros at first; null while measuring */
} packer;

static inline void *in_image(const packer *p, const void *on_device) {
    return p->image + ((uintptr_t)on_device - (uintptr_t)p->device.base);
}

static inline void *take_numbers(packer *p, int64_t count) {
    return carve(&p->device, count, p->mixed ? sizeof(float) : sizeof(double));
}

static inline void put_numbers(const packer *p, const void *array, int64_t first,
                               const double *values, int64_t count) {
    for (int64_t k = 0; k < count && p->mixed; ++k)
        ((float *)in_image(p, array))[first + k] = (float)values[k];
    if (!p->mixed) memcpy((double *)in_image(p, array) + first, values, count * sizeof *values);
}

/* Null `items` give zeros. */
static inline const void *copy_items(packer *p, const void *items, int64_t count, size_t size) {
    void *copy = carve(&p->device, count, size);
    if (p->image && items) memcpy(in_image(p, copy), items, count * size);
    return copy;
}

#define COPY(p, items, count) copy_items(p, items, count, sizeof *(items))

/* Unlike COPY, this leaves a null pointer null. */
#define COPY_OPTIONAL(p, items, count) ((items) ? COPY(p, items, count) : NULL)

static inline double largest_of(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t k = 0; k < count; ++k)
        largest = MAX(fabs(values[k]), largest);
    return largest;
}

#endif
