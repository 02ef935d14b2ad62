#include "file/catalog.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHAPE_TEXT = 96, WORD_TEXT = 40 };

static bool is_visible(char c) {
    return c > ' ' && c <= '~';
}

static int64_t item_bytes(int32_t dtype) {
    if (dtype == ENVMAT_TEXT) return 1;
    return dtype == ENVMAT_FLOAT32 || dtype == ENVMAT_INT32 ? 4 : 8;
}

static int64_t item_count(const envmat_model_array *array) {
    int64_t count = 1;
    for (int k = 0; k < array->rank; ++k)
        count *= array->shape[k];
    return count;
}

int evm_measure_array(const envmat_model_array *array, int64_t index, int64_t *bytes,
                      envmat_error *error) {
    const char *name = array->name;
    size_t length = 0;
    while (name && length < MOST_NAME_BYTES && is_visible(name[length]))
        ++length;
    EXPECT(length && !name[length],
           "array %" PRId64 " needs a name of 1 to %d ASCII characters, without spaces", index,
           MOST_NAME_BYTES);
    EXPECT(array->dtype >= ENVMAT_FLOAT64 && array->dtype <= ENVMAT_TEXT,
           "%s has dtype %d, which is no envmat_dtype", name, array->dtype);
    EXPECT(array->rank >= 0 && array->rank <= 4, "%s has rank %d; it must be 0 to 4", name,
           array->rank);
    int64_t span = item_bytes(array->dtype); /* as if empty axes had one item */
    for (int k = 0; k < array->rank; ++k) {
        EXPECT(array->shape[k] >= 0, "%s has a negative extent", name);
        EXPECT(array->shape[k] <= MOST_DATA_BYTES / span, "%s is larger than the limit of %d MiB",
               name, MOST_DATA_BYTES >> 20);
        span *= MAX(array->shape[k], 1);
    }
    *bytes = item_count(array) * item_bytes(array->dtype);
    return ENVMAT_OK;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const catalog_entry *)a)->array->name, ((const catalog_entry *)b)->array->name);
}

static int copy_array(arena *memory, const envmat_model_array *from, envmat_model_array *to,
                      envmat_error *error) {
    size_t bytes = item_count(from) * item_bytes(from->dtype), name_bytes = strlen(from->name) + 1;
    REQUIRE(from->data || !bytes, "the data of %s is NULL", from->name);
    char *data; /* a zero follows it, which ends a text; then comes the name */
    TAKE(data, memory, (int64_t)(bytes + 1 + name_bytes));
    if (bytes) memcpy(data, from->data, bytes);
    memcpy(data + bytes + 1, from->name, name_bytes);
    *to = (envmat_model_array){data + bytes + 1, data, from->dtype, from->rank, {0}};
    memcpy(to->shape, from->shape, from->rank * sizeof *to->shape);
    return ENVMAT_OK;
}

int evm_open_catalog(catalog *c, arena *memory, const envmat_model_array *arrays, int64_t count,
                     envmat_error *error) {
    EXPECT(count <= MOST_ARRAYS, "there are %" PRId64 " arrays; the limit is %d", count,
           MOST_ARRAYS);
    int64_t total = 0;
    for (int64_t k = 0; k < count; ++k) {
        int64_t bytes;
        TRY(evm_measure_array(&arrays[k], k, &bytes, error));
        total += bytes;
        EXPECT(total <= MOST_DATA_BYTES, "with %s, the arrays are larger than the limit of %d MiB",
               arrays[k].name, MOST_DATA_BYTES >> 20);
    }
    *c = (catalog){.memory = memory, .count = count};
    TAKE(c->arrays, memory, count);
    TAKE(c->by_name, memory, count);
    for (int64_t k = 0; k < count; ++k) {
        TRY(copy_array(memory, &arrays[k], &c->arrays[k], error));
        c->by_name[k].array = &c->arrays[k];
    }
    qsort(c->by_name, count, sizeof *c->by_name, compare_entries);
    for (int64_t k = 1; k < count; ++k)
        EXPECT(compare_entries(&c->by_name[k - 1], &c->by_name[k]), "%s is there twice",
               c->by_name[k].array->name);
    return ENVMAT_OK;
}

const envmat_model_array *evm_find_array(catalog *c, const char *name) {
    catalog_entry key = {.array = &(envmat_model_array){.name = name}};
    catalog_entry *entry = bsearch(&key, c->by_name, c->count, sizeof key, compare_entries);
    if (!entry) return NULL;
    entry->known = true;
    return entry->array;
}

int evm_need_array(catalog *c, const char *name, const envmat_model_array **array,
                   envmat_error *error) {
    *array = evm_find_array(c, name);
    EXPECT(*array, "%s is missing", name);
    return ENVMAT_OK;
}

static const char *shape_text(int32_t rank, const int64_t *shape, char text[SHAPE_TEXT]) {
    for (int k = 0, used = 0; k < rank; ++k)
        used += snprintf(text + used, SHAPE_TEXT - used, "[%" PRId64 "]", shape[k]);
    return rank ? text : "a scalar";
}

static int check_shape(const envmat_model_array *array, extents wanted, envmat_error *error) {
    char has[SHAPE_TEXT], needs[SHAPE_TEXT];
    EXPECT(array->rank == wanted.rank &&
               !memcmp(array->shape, wanted.shape, wanted.rank * sizeof *wanted.shape),
           "%s is %s; it must be %s", array->name, shape_text(array->rank, array->shape, has),
           shape_text(wanted.rank, wanted.shape, needs));
    return ENVMAT_OK;
}

int evm_read_reals(catalog *c, const char *name, extents shape, const double **values,
                   envmat_error *error) {
    const envmat_model_array *array;
    TRY(evm_need_array(c, name, &array, error));
    EXPECT(array->dtype == ENVMAT_FLOAT64 || array->dtype == ENVMAT_FLOAT32,
           "%s must be float64 or float32", name);
    TRY(check_shape(array, shape, error));
    int64_t count = item_count(array);
    *values = array->data;
    if (array->dtype == ENVMAT_FLOAT32) {
        double *wide;
        TAKE(wide, c->memory, count);
        for (int64_t k = 0; k < count; ++k)
            wide[k] = ((const float *)array->data)[k];
        *values = wide;
    }
    for (int64_t k = 0; k < count; ++k)
        EXPECT(isfinite((*values)[k]), "%s holds a value that is not finite, at index %" PRId64,
               name, k);
    return ENVMAT_OK;
}

int evm_read_real(catalog *c, const char *name, double *value, envmat_error *error) {
    const double *values;
    TRY(evm_read_reals(c, name, (extents){0}, &values, error));
    *value = *values;
    return ENVMAT_OK;
}

int evm_read_optional_reals(catalog *c, const char *name, int32_t count, double fallback,
                            const double **values, envmat_error *error) {
    if (evm_find_array(c, name))
        return evm_read_reals(c, name, (extents){1, {count}}, values, error);
    double *filled;
    TAKE(filled, c->memory, count);
    for (int32_t k = 0; k < count; ++k)
        filled[k] = fallback;
    *values = filled;
    return ENVMAT_OK;
}

int evm_read_integers(catalog *c, const char *name, extents shape, int32_t least, int32_t most,
                      const int32_t **values, envmat_error *error) {
    const envmat_model_array *array;
    TRY(evm_need_array(c, name, &array, error));
    EXPECT(array->dtype == ENVMAT_INT32 || array->dtype == ENVMAT_INT64,
           "%s must be int32 or int64", name);
    TRY(check_shape(array, shape, error));
    int64_t count = item_count(array);
    int32_t *narrow;
    TAKE(narrow, c->memory, count);
    for (int64_t k = 0; k < count; ++k) {
        int64_t value = array->dtype == ENVMAT_INT32 ? ((const int32_t *)array->data)[k]
                                                     : ((const int64_t *)array->data)[k];
        EXPECT(value >= least && value <= most, "%s holds %" PRId64 "; it must be from %d to %d",
               name, value, least, most);
        narrow[k] = (int32_t)value;
    }
    *values = narrow;
    return ENVMAT_OK;
}

int evm_read_optional_integer(catalog *c, const char *name, int32_t least, int32_t most,
                              int32_t fallback, int32_t *value, envmat_error *error) {
    const int32_t *given = &fallback;
    if (evm_find_array(c, name))
        TRY(evm_read_integers(c, name, (extents){0}, least, most, &given, error));
    *value = *given;
    return ENVMAT_OK;
}

int evm_read_extent(catalog *c, const char *name, int32_t rank, int32_t axis, int32_t most,
                    int32_t *extent, envmat_error *error) {
    const envmat_model_array *array;
    TRY(evm_need_array(c, name, &array, error));
    EXPECT(array->rank == rank, "%s has rank %d; it must be %d", name, array->rank, rank);
    EXPECT(array->shape[axis] >= 1 && array->shape[axis] <= most,
           "%s has %" PRId64 " along axis %d; the limits are 1 and %d", name, array->shape[axis],
           axis, most);
    *extent = (int32_t)array->shape[axis];
    return ENVMAT_OK;
}

name_maker evm_names_from(const char *format, ...) {
    name_maker names = {{0}, {0}};
    va_list values;
    va_start(values, format);
    vsnprintf(names.prefix, sizeof names.prefix, format, values);
    va_end(values);
    return names;
}

const char *evm_name(name_maker *names, const char *word) {
    snprintf(names->name, sizeof names->name, "%s.%s", names->prefix, word);
    return names->name;
}

int evm_read_text(catalog *c, const char *name, const char **text, envmat_error *error) {
    const envmat_model_array *array;
    TRY(evm_need_array(c, name, &array, error));
    EXPECT(array->dtype == ENVMAT_TEXT && array->rank == 1, "%s must be text, of rank 1", name);
    EXPECT(array->shape[0] <= MOST_TEXT_BYTES, "%s is longer than the limit of %d bytes", name,
           MOST_TEXT_BYTES);
    *text = array->data;
    for (int64_t k = 0; k < array->shape[0]; ++k)
        EXPECT((unsigned char)(*text)[k] >= ' ', "%s holds a control character or a terminator",
               name);
    return ENVMAT_OK;
}

int evm_read_word(catalog *c, const char *name, const char *const *words, int32_t *index,
                  envmat_error *error) {
    const char *text;
    TRY(evm_read_text(c, name, &text, error));
    for (*index = 0; words[*index]; ++*index)
        if (!strcmp(text, words[*index])) return ENVMAT_OK;

    char shown[WORD_TEXT] = "", known[sizeof error->message] = "";
    for (int k = 0; text[k] && k < WORD_TEXT - 1; ++k)
        shown[k] = (char)(is_visible(text[k]) || text[k] == ' ' ? text[k] : '?');
    for (int k = 0, used = 0; words[k]; ++k)
        used += snprintf(known + used, sizeof known - used, "%s%s", k ? ", " : "", words[k]);
    return FAIL(error, ENVMAT_ERROR_UNSUPPORTED, "%s is \"%s\"; this version of envmat knows %s",
                name, shown, known);
}

int evm_refuse_unknown(const catalog *c, envmat_error *error) {
    for (int64_t k = 0; k < c->count; ++k)
        if (!c->by_name[k].known)
            return FAIL(error, ENVMAT_ERROR_UNSUPPORTED,
                        "%s is not an array that this version of envmat knows",
                        c->by_name[k].array->name);
    return ENVMAT_OK;
}
