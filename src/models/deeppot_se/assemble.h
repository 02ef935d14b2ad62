/* Putting a `tabulated` together from fitted splines, bases and the fitting networks. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_ASSEMBLE_H
#define ENVMAT_MODELS_DEEPPOT_SE_ASSEMBLE_H

#include "models/deeppot_se/section_curve.h"
#include "tabulate/reduce.h"

/* Any of the model's fitting networks, which have one shape; null if no type has one. */
const network *evm_fitting_shape(const deeppot_model *m);

/* `fits` are those of the type's sections. With all the part's channels, `basis` is not used. */
int evm_assemble_tables(const tabulated_part *part, int32_t type, const fitted_spline *fits,
                        const section_terms *terms, const ranked_basis *basis, arena *memory,
                        arena *scratch, type_tables *made, envmat_error *error);

/* Writes the part's onsets, from the coefficients of all its types. */
void evm_find_onsets(const tabulated_part *part, double *onsets);

/* Needs the type's tables of every part. */
int evm_assemble_fitting(const tabulated *tables, int32_t type, arena *memory, arena *scratch,
                         tabulated_fitting *made, envmat_error *error);

/* Rounds knots, coefficients and weights to float32. */
int evm_narrow_tables(tabulated *tables, envmat_error *error);

#endif
