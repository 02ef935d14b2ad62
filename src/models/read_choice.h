/* A choice of neighbours, from a model's named arrays. */
#ifndef ENVMAT_MODELS_READ_CHOICE_H
#define ENVMAT_MODELS_READ_CHOICE_H

#include "file/catalog.h"
#include "models/choice.h"

/* As for any plan. */
#define SMALLEST_RCUT 1e-15
#define LARGEST_LENGTH 1e15

int evm_read_length(catalog *c, const char *name, double least, double *value, envmat_error *error);

int evm_read_choice(catalog *c, name_maker *names, int32_t ntypes, neighbor_choice *choice,
                    envmat_error *error);

/* For a model that has no sel. The choice still needs its rules. */
int evm_choose_all(catalog *c, int32_t ntypes, double rcut, neighbor_choice *choice,
                   envmat_error *error);

/* Without that array, all pairs are normal. */
int evm_read_rules(catalog *c, const char *name, int32_t ntypes, pair_rule last,
                   neighbor_choice *choice, envmat_error *error);

#endif
