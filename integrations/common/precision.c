#include "host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool host_default_mode(int32_t *mode, host_message *problem) {
    const char *word = getenv("ENVMAT_PRECISION");
    if (!word || !*word) {
        *mode = ENVMAT_MODE_AS_TRAINED;
    } else if (strcmp(word, "float64") == 0) {
        *mode = ENVMAT_MODE_FLOAT64;
    } else if (strcmp(word, "mixed") == 0) {
        *mode = ENVMAT_MODE_MIXED;
    } else {
        snprintf(problem->text, sizeof problem->text,
                 "ENVMAT_PRECISION must be one of float64, mixed, not %s", word);
        return false;
    }
    return true;
}
