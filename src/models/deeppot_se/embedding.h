/* An embedding's G, from its network or from a compressed model's table. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_EMBEDDING_H
#define ENVMAT_MODELS_DEEPPOT_SE_EMBEDDING_H

#include "models/deeppot_se/model.h"
#include "models/run_network.h"

/* `x` is the embedding's argument, and `sw` what gate_switch_at gives. Their slopes and G's are
 * with respect to one variable of the caller's choice. A network leaves its rows in `scratch`. */
void evm_evaluate_embedding(const model_part *p, const embedding *e, sloped x, sloped sw,
                            double *values, double *slopes, double *scratch);

/* As in envmat_potential_info. */
double evm_table_distance(const deeppot_model *model);

#endif
