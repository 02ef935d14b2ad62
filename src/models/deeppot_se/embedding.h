/* An embedding's G, from its network or from a compressed model's table. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_EMBEDDING_H
#define ENVMAT_MODELS_DEEPPOT_SE_EMBEDDING_H

#include "models/deeppot_se/part.h"
#include "models/dense.h"

/* `x` is the embedding's argument, and `sw` what gate_switch_at gives. Their slopes and G's are
 * with respect to one variable of the caller's choice. A network leaves its rows in `scratch`. */
void evm_evaluate_embedding(const model_part *p, const embedding *e, sloped x, sloped sw,
                            double *values, double *slopes, double *scratch);

/* The row that holds x, or the nearest. */
int32_t evm_table_row(const stored_table *table, double x);

/* The derivative of that order of a row's polynomial, `offset` past its start. */
double evm_table_derivative(const double terms[TABLE_TERMS], int order, double offset);

#endif
