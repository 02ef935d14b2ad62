/* What attention layers know of a neighbour, and the way back to it. */
#ifndef ENVMAT_COMMON_ATTENTION_SLOTS_H
#define ENVMAT_COMMON_ATTENTION_SLOTS_H

#include "base/portable.h"

/* A slot's terms: its em over nnei, its direction, and its switch. A gradient has one more, for s
 * as the embedding's argument. Without cosines all directions are the same, and if the layers are
 * not smooth every switch is 1. */
enum { EM_TERM = 0, DIRECTION_TERM = 4, SWITCH_TERM = 7, SLOT_TERMS = 8, ARGUMENT_TERM = 8 };
enum { GRADIENT_TERMS = SLOT_TERMS + 1 };

#endif
