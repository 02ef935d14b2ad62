/* Statuses and their messages. */
#ifndef ENVMAT_BASE_ERROR_H
#define ENVMAT_BASE_ERROR_H

#include "base/portable.h"
#include "envmat.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried_status = (call);                                                                 \
        if (tried_status != ENVMAT_OK) return tried_status;                                        \
    } while (0)

void evm_clear_error(envmat_error *error);

__attribute__((format(printf, 3, 4))) void evm_set_error(envmat_error *error, int status,
                                                         const char *format, ...);

/* Fills `error` and evaluates to `status`. */
#define FAIL(error, status, ...) (evm_set_error(error, status, __VA_ARGS__), status)

/* Refuses a bad parameter, in a function that has an `error`. */
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) return FAIL(error, ENVMAT_ERROR_PARAMETER, __VA_ARGS__);                 \
    } while (0)

#endif
