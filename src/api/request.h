/* From the caller's structs to a checked request. */
#ifndef ENVMAT_API_REQUEST_H
#define ENVMAT_API_REQUEST_H

#include "api/arrays.h"
#include "api/workspace.h"

typedef struct builder {
    envmat_workspace *workspace;
    envmat_error *error;
    envmat_batch batch;
    envmat_outputs outputs;
    request request;
} builder;

/* Reads both structs and lays out the frames. envmat_evaluate has no `outputs`. */
int evm_begin_request(builder *b, envmat_workspace *workspace, operation op,
                      const envmat_batch *batch, const envmat_outputs *outputs,
                      envmat_error *error);

typedef struct binding {
    array_id id; /* which also fixes the shape and type */
    const char *name;
    const envmat_array *array;
    bool required;
} binding;

int evm_bind(builder *b, const binding *bindings, size_t count);

/* Binds atype, and for a search coord and cell too, from the batch or from its frames. */
int evm_bind_frames(builder *b);

/* Binds the candidates or slots, if the batch has any. */
int evm_bind_neighbors(builder *b);

int evm_check_overlaps(const builder *b);

#endif
