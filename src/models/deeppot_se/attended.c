#include "models/deeppot_se/attended.h"

#include "models/deeppot_se/descriptor.h"
#include "models/deeppot_se/embedding.h"
#include "tabulate/bspline.h"

size_t evm_attended_tape_bytes(const model_part *p, const attention_kernels *kernels,
                               int32_t most) {
    return p->attention ? kernels->sizes(p->folded, most_attended(p, most)).tape : 0;
}

attended_room evm_carve_attended_room(carver *from, const deeppot_model *m,
                                      const attention_kernels *kernels, int32_t most) {
    int64_t slots = 0, embeddings = 0;
    size_t bytes = 0;
    for (const model_part *p = m->parts; p < m->parts + m->nparts; ++p) {
        if (!p->attention) continue;
        const int32_t own = most_attended(p, most);
        const size_t room = kernels->sizes(p->folded, own).room;
        slots = MAX(own, slots);
        embeddings = MAX(2 * own * p->channels + m->network_scratch, embeddings);
        bytes = MAX(room, bytes);
    }
    attended_room room = {.slots = CARVE(from, attended_slot, slots)};
    room.by = carve(from, slots, sizeof *room.by);
    room.embeddings = CARVE(from, double, embeddings);
    room.for_kernels = CARVE(from, char, (int64_t)bytes);
    return room;
}

/* As far as its slot goes, one that is not chosen is dropped. */
static pair_rule rule_for(const attended_centre *c, const model_neighbor *n) {
    return is_chosen(n, c->number) ? rule_of(&c->model->parts[c->number], c->type, n->type)
                                   : PAIR_DROPPED;
}

static int32_t count_with(const attended_centre *c, pair_rule rule) {
    int32_t count = 0;
    for (const model_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n)
        count += rule_for(c, n) == rule;
    return count;
}

static attention_task task_for(const attended_centre *c) {
    const model_part *p = &c->model->parts[c->number];
    const int32_t count = count_with(c, PAIR_NORMAL);
    return (attention_task){
        p->folded, c->tables && c->tables->first.count ? &c->tables->first : NULL,
        count,     count_idle(p, count),
        c->tape,   c->room.for_kernels};
}

static void embed_slot(const attended_centre *c, const model_neighbor *n, int64_t index) {
    const model_part *p = &c->model->parts[c->number];
    const slot_geometry g = place_slot(p, c->type, n->d);
    attended_slot *slot = &c->room.slots[index];
    if (c->tables) {
        const spline *table = &c->tables->splines[n->type];
        const spline_window window = splines_at(table->knots, table->count, g.s.value, false);
        slot->rows = table->coefficients + window.first * p->channels;
        slot->nrows = SPLINE_ORDER;
        slot->spline = window.first;
        for (const spline *before = c->tables->splines; before < table; ++before)
            slot->spline += before->count;
        memcpy(slot->values, window.values, sizeof window.values);
        memcpy(slot->slopes, window.slopes, sizeof window.slopes);
    } else {
        double *G = c->room.embeddings + 2 * index * p->channels;
        evm_evaluate_embedding(p, embedding_of(p, c->type, n->type),
                               (sloped){g.em[0], 1 / p->dstd[c->type][0]}, g.sw, G, G + p->channels,
                               G + 2 * p->channels);
        *slot = (attended_slot){.rows = G, .values = {1, 0}, .slopes = {0, 1}, .nrows = 2};
    }
    form_terms(p, &g, slot->terms);
}

void evm_attend(const attended_centre *c, double *A) {
    const model_part *p = &c->model->parts[c->number];
    const attention_task task = task_for(c);
    const int32_t taken = task.count + count_with(c, PAIR_MASKED);
    for (int a = 0; a < 4; ++a)
        for (int32_t k = 0; k < p->channels; ++k)
            A[a * p->channels + k] =
                task.count > MOST_ATTENDED ? (double)NAN : unused_share(p, c->type, taken, a, k);
    if (!task.count || task.count > MOST_ATTENDED) return;
    for (int32_t k = 0, index = 0; k < c->count; ++k)
        if (rule_for(c, &c->neighbors[k]) == PAIR_NORMAL) embed_slot(c, &c->neighbors[k], index++);
    c->kernels->forward(&task, c->room.slots, A);
}

void evm_unattend(const attended_centre *c, const double *by_A) {
    const attention_task task = task_for(c);
    if (!task.count || task.count > MOST_ATTENDED) return;
    c->kernels->backward(&task, by_A, c->room.by);
    for (int32_t k = 0, index = 0; k < c->count; ++k)
        if (rule_for(c, &c->neighbors[k]) == PAIR_NORMAL)
            pull_terms(&c->model->parts[c->number], c->type, c->room.by[index++], &c->neighbors[k]);
}
