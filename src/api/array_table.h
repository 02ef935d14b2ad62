/* The shape and role of every array that a call can have. */
#ifndef ENVMAT_API_ARRAY_TABLE_H
#define ENVMAT_API_ARRAY_TABLE_H

#include "common/job.h"

typedef enum array_role {
    ROLE_INPUT,       /* any row may read all of it */
    ROLE_ROW_INPUT,   /* a row for each centre, which only that centre reads */
    ROLE_LIST_INPUT,  /* a candidate list, which a workspace may keep between calls */
    ROLE_ROW_OUTPUT,  /* a row for each centre, written once */
    ROLE_SUM,         /* known only when every row is done; added to if the call accumulates */
    ROLE_RUNNING_SUM, /* the same, but always added to */
    ROLE_FINAL        /* the same, but never added to */
} array_role;

typedef struct array_form {
    int64_t rows, columns;
    int dtype;      /* what the caller's dtype 0 means */
    bool any_width; /* both floating types are allowed, or both integer ones */
} array_form;

array_role evm_array_role(int id);
array_form evm_array_form(const job *job, int precision, int id);

INLINE bool is_total(int id) {
    array_role role = evm_array_role(id);
    return role == ROLE_SUM || role == ROLE_RUNNING_SUM || role == ROLE_FINAL;
}

INLINE bool is_output(int id) {
    return evm_array_role(id) == ROLE_ROW_OUTPUT || is_total(id);
}

/* Whether the call reads what the array holds. */
INLINE bool is_read(const job *job, int id) {
    array_role role = evm_array_role(id);
    return !is_output(id) || role == ROLE_RUNNING_SUM || (role == ROLE_SUM && job->accumulate);
}

#endif
