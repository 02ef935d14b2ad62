/* What the library asks of a family of models on the host. Each back end has an engine for it too.
 */
#ifndef ENVMAT_MODELS_FAMILY_H
#define ENVMAT_MODELS_FAMILY_H

#include "models/model.h"

/* A model in the form from which the fast back ends pack it. A family's own struct starts with
 * this. */
typedef struct prepared_model {
    bool mixed;       /* it computes in float32 */
    int32_t channels; /* these three as in envmat_potential_info */
    double energy_error, force_error;
    struct arena_block *blocks; /* the memory of all of it */
} prepared_model;

struct catalog;
struct type_picker;

typedef struct family {
    const char *architecture;
    size_t model_bytes;
    /* Reads the family's arrays into a model that has its fparam, aparam, precision and quantity.
     */
    int (*read)(struct catalog *c, envmat_model *m, envmat_error *error);
    /* Makes `m`, a copy of the whole model but for its number of types, serve the picked types. */
    int (*narrow)(struct type_picker *picker, envmat_model *m, envmat_error *error);
    /* `mode` is an envmat_mode. What float32 cannot hold stays in float64. */
    int (*prepare)(const envmat_model *m, int mode, int threads, prepared_model **made,
                   envmat_error *error);
} family;

C_LINKAGE const family *evm_family_of(const envmat_model *model);

/* A program has no tables, and runs as it is. */
typedef struct prepared_program {
    prepared_model base;
    const struct program *program;
} prepared_program;

C_LINKAGE int evm_prepare_program(const envmat_model *m, int mode, int threads,
                                  prepared_model **made, envmat_error *error);

C_LINKAGE void evm_free_prepared(prepared_model *prepared);

#endif
