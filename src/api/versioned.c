#include "api/versioned.h"

#include "base/error.h"

enum { LARGEST_CREDIBLE_SIZE = 4096 };

int evm_check_struct(const void *theirs, size_t first_size, const char *name, envmat_error *error) {
    if (!theirs) return FAIL(error, ENVMAT_ERROR_PARAMETER, "the %s is NULL", name);
    size_t size = *(const size_t *)theirs;
    if (size < first_size || size > LARGEST_CREDIBLE_SIZE)
        return FAIL(error, ENVMAT_ERROR_PARAMETER, "struct_size is %zu; set it to sizeof(%s)", size,
                    name);
    return ENVMAT_OK;
}

int evm_read_struct(void *ours, size_t size, const void *theirs, size_t first_size,
                    const char *name, envmat_error *error) {
    memset(ours, 0, size);
    TRY(evm_check_struct(theirs, first_size, name, error));
    size_t their_size = *(const size_t *)theirs;
    for (size_t k = size; k < their_size; ++k)
        if (((const char *)theirs)[k])
            return FAIL(error, ENVMAT_ERROR_UNSUPPORTED,
                        "the %s sets a member that envmat " ENVMAT_VERSION " does not have", name);
    memcpy(ours, theirs, MIN(size, their_size));
    return ENVMAT_OK;
}

void evm_write_struct(void *theirs, const void *ours, size_t size) {
    size_t their_size = *(size_t *)theirs;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, MIN(size, their_size));
    *(size_t *)theirs = their_size;
}
