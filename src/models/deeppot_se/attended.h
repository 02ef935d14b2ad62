/* A centre's A in a part that has attention layers, and the way back, on the host. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_ATTENDED_H
#define ENVMAT_MODELS_DEEPPOT_SE_ATTENDED_H

#include "models/attention_kernels.h"
#include "models/deeppot_se/attended_slot.h"
#include "models/deeppot_se/tabulated.h"

/* Memory that serves one call at a time. */
typedef struct attended_room {
    attended_slot *slots;
    double (*by)[GRADIENT_TERMS];
    double *embeddings; /* [slot][G, dG/ds][channels], and then a network's scratch */
    char *for_kernels;
} attended_room;

typedef struct attended_centre {
    const deeppot_model *model;
    int number; /* of the part */
    const attention_kernels *kernels;
    const type_tables *tables; /* of the centre's type; or null, for the networks themselves */
    int32_t type, count;
    model_neighbor *neighbors;
    char *tape;
    attended_room room;
} attended_centre;

/* Both are for centres with up to `most` neighbours. The room serves all parts. */
size_t evm_attended_tape_bytes(const model_part *p, const attention_kernels *kernels, int32_t most);
attended_room evm_carve_attended_room(carver *from, const deeppot_model *m,
                                      const attention_kernels *kernels, int32_t most);

/* Sets A[4][channels]. It is NaN if there are more than MOST_ATTENDED neighbours. */
void evm_attend(const attended_centre *c, double *A);

/* Adds to the neighbours' gradients. */
void evm_unattend(const attended_centre *c, const double *by_A);

#endif
