/* Which of the search's edges a graph takes. */
#ifndef ENVMAT_CUDA_EDGES_GRAPH_CHOICES_H
#define ENVMAT_CUDA_EDGES_GRAPH_CHOICES_H

#include "models/choice.h"

/* The first of each pair is for all its edges, and the second for the arms. */
typedef struct graph_choices {
    const pair_rule *rules[2]; /* null if it takes none */
    int32_t selectors[2];
    const int32_t *whole_types; /* null unless the model has only some */
    bool refines;               /* as refines_frames says */
} graph_choices;

#endif
