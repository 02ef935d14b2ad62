/* Between a neighbour and its terms in attention layers. Scalar, for the host and for kernels.
 * It is in float64, since a direction's gradient is a small difference near rcut. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_ATTENDED_SLOT_H
#define ENVMAT_MODELS_DEEPPOT_SE_ATTENDED_SLOT_H

#include "common/attention/slots.h"
#include "models/deeppot_se/slot.h"

/* The most neighbours that the part's attention takes, of a row that has up to `edges`. */
INLINE int32_t most_attended(const model_part *p, int32_t edges) {
    return MIN(edges, takes_all(&p->choice) ? MOST_ATTENDED : p->choice.nnei);
}

/* The slots without a neighbour of their own that still count in the softmax. */
INLINE int32_t count_idle(const model_part *p, int32_t attended) {
    return p->gate_switch == GATE_CONSTANT || takes_all(&p->choice) ? 0 : p->choice.nnei - attended;
}

/* A number of A that comes from the unused slots, when `taken` are in use. */
INLINE double unused_share(const model_part *p, int32_t type, int32_t taken, int a,
                           int32_t channel) {
    if (takes_all(&p->choice)) return 0;
    return -p->davg[type][a] / p->dstd[type][a] * (p->choice.nnei - taken) / p->choice.nnei *
           p->idle_rows[type * p->channels + channel];
}

INLINE double direction_length(const slot_geometry *g) {
    return sqrt(g->em[1] * g->em[1] + g->em[2] * g->em[2] + g->em[3] * g->em[3]);
}

INLINE void form_terms(const model_part *p, const slot_geometry *g, double terms[SLOT_TERMS]) {
    const double inverse = 1 / MAX(direction_length(g), p->attention->floor);
    for (int a = 0; a < 4; ++a)
        terms[EM_TERM + a] = g->em[a] / p->choice.nnei;
    for (int k = 0; k < 3; ++k)
        terms[DIRECTION_TERM + k] = p->attention->cosine ? g->em[k + 1] * inverse : !k;
    terms[SWITCH_TERM] = p->gate_switch == GATE_CONSTANT ? 1 : g->sw.value;
}

/* Adds to the neighbour's gradient. */
INLINE void pull_terms(const model_part *p, int32_t type, const double by[GRADIENT_TERMS],
                       model_neighbor *n) {
    const slot_geometry g = place_slot(p, type, n->d);
    const double length = direction_length(&g), floor = p->attention->floor;
    double by_em[4], along = 0, by_s = by[ARGUMENT_TERM];
    for (int a = 0; a < 4; ++a)
        by_em[a] = by[EM_TERM + a] / p->choice.nnei;
    for (int k = 0; k < 3 && length > floor; ++k)
        along += by[DIRECTION_TERM + k] * g.em[k + 1] / (length * length);
    for (int k = 0; k < 3 && p->attention->cosine; ++k)
        by_em[k + 1] += (by[DIRECTION_TERM + k] - along * g.em[k + 1]) / MAX(length, floor);
    if (p->gate_switch != GATE_CONSTANT) by_s += by[SWITCH_TERM] * g.sw.slope;
    pull_back(p, type, &g, by_em, by_s, n);
}

#endif
