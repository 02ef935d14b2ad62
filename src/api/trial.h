/* Whether float32 can hold a model that has a program. */
#ifndef ENVMAT_API_TRIAL_H
#define ENVMAT_API_TRIAL_H

#include "models/model.h"

/* As envmat_potential_create, but with no trial. */
typedef int (*plan_maker)(const envmat_potential_params *params, envmat_plan **plan,
                          envmat_error *error);

typedef struct trial_result {
    double energy_error, force_error;
    bool passed;
} trial_result;

/* Runs `params->model` in both modes, on the back end that those name. */
int evm_try_float32(const envmat_potential_params *params, plan_maker make, trial_result *result,
                    envmat_error *error);

#endif
