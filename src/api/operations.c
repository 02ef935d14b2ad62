/* What each operation is made of. Back ends ask this, and not which operation they have. */
#include "api/backend.h"

const operation_traits evm_operations[OPERATION_COUNT] = {
    [OP_DESCRIBE] = {STAGE_DESCRIPTOR, .searches = true},
    [OP_FORCES] = {STAGE_DERIVATIVES, .sums_forces = true},
    [OP_FORCES_GRAD] = {.stage = STAGE_DERIVATIVES},
    [OP_BACKWARD] = {.stage = STAGE_DERIVATIVES},
    [OP_DOUBLE_BACKWARD] = {.stage = STAGE_DERIVATIVES},
    [OP_EVALUATE] = {STAGE_POTENTIAL, .searches = true, .sums_forces = true},
};
