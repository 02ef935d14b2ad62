/* A model's named arrays: copied, looked up by name, and read as what they should be. */
#ifndef ENVMAT_FILE_CATALOG_H
#define ENVMAT_FILE_CATALOG_H

#include "base/arena.h"
#include "models/bounds.h"

/* Refuses a model, in a function that has an `error`. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition)) return FAIL(error, ENVMAT_ERROR_MODEL, __VA_ARGS__);                     \
    } while (0)

typedef struct catalog_entry {
    const envmat_model_array *array;
    bool known; /* its name has been asked for */
} catalog_entry;

typedef struct catalog {
    arena *memory;              /* holds the copies, and whatever is read from them */
    envmat_model_array *arrays; /* in the order given */
    catalog_entry *by_name;
    int64_t count;
} catalog;

/* The shape that an array must have. Rank 0 is a scalar. */
typedef struct extents {
    int32_t rank;
    int64_t shape[4];
} extents;

/* Checks an array's name, type and shape, but not its data, and gives its size. */
int evm_measure_array(const envmat_model_array *array, int64_t index, int64_t *bytes,
                      envmat_error *error);

int evm_open_catalog(catalog *c, arena *memory, const envmat_model_array *arrays, int64_t count,
                     envmat_error *error);

/* Returns null if there is no such array. */
const envmat_model_array *evm_find_array(catalog *c, const char *name);

/* These fail if the array is missing. Reals are finite, and integers from `least` to `most`. */
int evm_need_array(catalog *c, const char *name, const envmat_model_array **array,
                   envmat_error *error);
int evm_read_reals(catalog *c, const char *name, extents shape, const double **values,
                   envmat_error *error);
int evm_read_real(catalog *c, const char *name, double *value, envmat_error *error);
int evm_read_integers(catalog *c, const char *name, extents shape, int32_t least, int32_t most,
                      const int32_t **values, envmat_error *error);
int evm_read_text(catalog *c, const char *name, const char **text, envmat_error *error);
/* Gives the index of the array's text in `words`, which ends with a null. */
int evm_read_word(catalog *c, const char *name, const char *const *words, int32_t *index,
                  envmat_error *error);

/* Reads `count` reals, which are all `fallback` if the array is missing. */
int evm_read_optional_reals(catalog *c, const char *name, int32_t count, double fallback,
                            const double **values, envmat_error *error);

/* Reads one integer, which is `fallback` if the array is missing. */
int evm_read_optional_integer(catalog *c, const char *name, int32_t least, int32_t most,
                              int32_t fallback, int32_t *value, envmat_error *error);

/* Gives the extent of an array along one of its `rank` axes, which must be from 1 to `most`. */
int evm_read_extent(catalog *c, const char *name, int32_t rank, int32_t axis, int32_t most,
                    int32_t *extent, envmat_error *error);

/* Makes the names of arrays that start alike. Each lasts until the next. */
typedef struct name_maker {
    char prefix[MOST_NAME_BYTES + 1], name[2 * MOST_NAME_BYTES];
} name_maker;

__attribute__((format(printf, 1, 2))) name_maker evm_names_from(const char *format, ...);
const char *evm_name(name_maker *names, const char *word);

/* Refuses the first array that nobody has asked for. */
int evm_refuse_unknown(const catalog *c, envmat_error *error);

#endif
