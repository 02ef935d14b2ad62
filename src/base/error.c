#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void evm_clear_error(envmat_error *error) {
    if (!error) return;
    error->frame = error->atom = error->other_atom = -1;
    error->status = ENVMAT_OK;
    error->message[0] = '\0';
}

void evm_set_error(envmat_error *error, int status, const char *format, ...) {
    if (!error) return;
    evm_clear_error(error);
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}
