/* The rest of the interface, which gives errors that name the function. Arguments after the object
 * are not declared, which the calling conventions of Linux allow. */
#include "handle.h"

#include <stdio.h>
#include <stdlib.h>

#define SPIN "envmat runs no spin models"
#define DPLR "envmat does not run DPLR"
#define EDGES "envmat makes its own edges; use DP_DeepPotComputeNList"

#define NEW(name, reason)                                                                          \
    ENVMAT_API handle *name(void) {                                                                \
        return refused_handle(#name, reason);                                                      \
    }
#define CALL(name, reason)                                                                         \
    ENVMAT_API void name(handle *h) {                                                              \
        refuse_call(h, #name, reason);                                                             \
    }
#define GET(type, name, reason, nothing)                                                           \
    ENVMAT_API type name(handle *h) {                                                              \
        refuse_call(h, #name, reason);                                                             \
        return nothing;                                                                            \
    }
#define CALL_BOTH(name, version, reason)                                                           \
    CALL(name##version, reason)                                                                    \
    CALL(name##f##version, reason)

#define CLASS(Class, reason)                                                                       \
    NEW(DP_New##Class, reason)                                                                     \
    GET(double, DP_##Class##GetCutoff, reason, 0)                                                  \
    GET(int, DP_##Class##GetNumbTypes, reason, 0)                                                  \
    ENVMAT_API const char *DP_##Class##CheckOK(handle *h) {                                        \
        return take_error(h);                                                                      \
    }                                                                                              \
    ENVMAT_API void DP_Delete##Class(handle *h) {                                                  \
        close_handle(h);                                                                           \
    }

#define SPIN_CLASS(Class)                                                                          \
    CLASS(Class, SPIN)                                                                             \
    CALL_BOTH(DP_##Class##Compute, 2, SPIN)                                                        \
    CALL_BOTH(DP_##Class##Compute, 3, SPIN)                                                        \
    CALL_BOTH(DP_##Class##ComputeNList, 2, SPIN)                                                   \
    CALL_BOTH(DP_##Class##ComputeNList, 3, SPIN)                                                   \
    CALL(DP_##Class##SetChargeSpin, SPIN)                                                          \
    GET(int, DP_##Class##GetNumbTypesSpin, SPIN, 0)                                                \
    GET(int, DP_##Class##GetDimFParam, SPIN, 0)                                                    \
    GET(int, DP_##Class##GetDimAParam, SPIN, 0)                                                    \
    GET(int, DP_##Class##GetDimChgSpin, SPIN, 0)                                                   \
    GET(bool, DP_##Class##IsAParamNAll, SPIN, false)                                               \
    GET(bool, DP_##Class##HasDefaultFParam, SPIN, false)

CALL(DP_DeepPotComputeEdgesGPU, EDGES)
CALL(DP_DeepPotComputeEdgesGPUFloat32, EDGES)
CALL(DP_DeepPotComputeCanonicalGraphGPU, EDGES)

SPIN_CLASS(DeepSpin)
SPIN_CLASS(DeepSpinModelDevi)
NEW(DP_NewDeepSpinWithParam2, SPIN)
NEW(DP_NewDeepSpinModelDeviWithParam, SPIN)
CALL(DP_DeepSpinComputeCanonicalGraphGPU, SPIN)
GET(bool, DP_DeepSpinUsesCanonicalGraphInference, SPIN, false)
GET(bool, DP_DeepSpinUsesNativeSpinScheme, SPIN, false)
GET(const char *, DP_DeepSpinGetTypeMap, SPIN, copy_text(""))

CLASS(DipoleChargeModifier, DPLR)
NEW(DP_NewDipoleChargeModifierWithParam, DPLR)
CALL_BOTH(DP_DipoleChargeModifierComputeNList, , DPLR)
GET(int *, DP_DipoleChargeModifierGetSelTypes, DPLR, NULL)
GET(int, DP_DipoleChargeModifierGetNumbSelTypes, DPLR, 0)

/* It has no way to return an error. */
ENVMAT_API void DP_ConvertPbtxtToPb(void) {
    fputs("envmat: DP_ConvertPbtxtToPb is not supported: run `dp convert-from pbtxt`\n", stderr);
    exit(EXIT_FAILURE);
}
