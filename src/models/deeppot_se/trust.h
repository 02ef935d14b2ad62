/* How crowded a centre may be before its tables give way to the networks themselves. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_TRUST_H
#define ENVMAT_MODELS_DEEPPOT_SE_TRUST_H

#include "models/deeppot_se/measure.h"

/* What is known of the tables of one type of centre. */
typedef struct type_trial {
    const tabulated *tables;
    bool single;    /* they run in float32 */
    double promise; /* the largest error of an energy or a force */
    const probe *probes;
    const probe_errors *errors;
    int32_t nprobes;
} type_trial;

typedef struct type_trust {
    crowding_limit limits[MOST_PARTS];
    bool serves_ordinary;             /* surroundings like those of its training stay within them */
    double energy_error, force_error; /* the largest on the probes that do; or else on all */
} type_trust;

/* Adds squeezed crystals to the probes, and sets the limits short of any that goes wrong. */
int evm_gauge_trust(const type_trial *trial, type_trust *trust, envmat_error *error);

#endif
