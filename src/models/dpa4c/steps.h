/* The steps of preparing a model. */
#ifndef ENVMAT_MODELS_DPA4C_STEPS_H
#define ENVMAT_MODELS_DPA4C_STEPS_H

#include "models/dpa4c/prepared.h"

/* The networks behind the radial table, with room to run them. */
typedef struct radial_networks {
    const prepared_dpa4c *prepared;
    double *second; /* [hidden][channels + modes] */
    double *basis, *arguments, *hidden;
} radial_networks;

int evm_open_radial(const prepared_dpa4c *p, arena *scratch, radial_networks *made,
                    envmat_error *error);

/* The two sources of a table: radial_networks, and another table. */
void evm_sample_radial(const void *networks, const double *r, int32_t count, double *values);
void evm_sample_table(const void *table, const double *r, int32_t count, double *values);

/* The networks' values and slopes at one distance. */
void evm_radial_slopes(const radial_networks *n, double r, double *values, double *slopes);

/* Sets `pairs` and `centre_inputs`. */
int evm_condition_pairs(prepared_dpa4c *p, int threads, arena *memory, arena *scratch,
                        envmat_error *error);

int evm_list_invariants(prepared_dpa4c *p, arena *memory, envmat_error *error);

/* As in envmat_potential_info. */
typedef struct probe_errors {
    double energy, force;
} probe_errors;

/* Holds the fine table against the networks or, without `exact`, the coarse one against the fine.
 */
int evm_probe_table(const prepared_dpa4c *p, const radial_networks *exact, arena *scratch,
                    probe_errors *errors, envmat_error *error);

/* Sets crowding_limit, and `mixed` if that leaves usual surroundings to float32. */
int evm_probe_float32(prepared_dpa4c *p, arena *scratch, probe_errors *errors, envmat_error *error);

#endif
