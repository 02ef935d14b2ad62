/* A model for some of its types. It points into the whole one, whose networks it shares. */
#include "base/arena.h"
#include "models/deeppot_se/embedding.h"
#include "models/deeppot_se/slot.h"

typedef struct narrowing {
    const envmat_model *whole;
    const int32_t *types;
    int32_t count;
    arena memory;
} narrowing;

/* The chosen types' rows of [ntypes][bytes]. Returns null without memory. */
static void *pick(narrowing *n, const void *rows, size_t bytes) {
    char *picked = evm_arena_take(&n->memory, n->count, bytes);
    for (int32_t t = 0; picked && t < n->count; ++t)
        memcpy(picked + t * bytes, (const char *)rows + n->types[t] * bytes, bytes);
    return picked;
}

/* The same for [ntypes][ntypes + extra][bytes], whose extra columns stay. */
static void *pick_pairs(narrowing *n, const void *rows, int32_t extra, size_t bytes) {
    const int32_t ntypes = n->whole->ntypes, columns = n->count + extra;
    char *picked = evm_arena_take(&n->memory, (int64_t)n->count * columns, bytes);
    for (int32_t k = 0; picked && k < n->count * columns; ++k) {
        int32_t column = k % columns < n->count ? n->types[k % columns] : ntypes;
        memcpy(picked + k * bytes,
               (const char *)rows + (n->types[k / columns] * (ntypes + extra) + column) * bytes,
               bytes);
    }
    return picked;
}

#define REPLACE(pointer, picked)                                                                   \
    do {                                                                                           \
        (pointer) = (picked);                                                                      \
        if (!(pointer))                                                                            \
            return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the model");      \
    } while (0)

static int narrow_choice(narrowing *n, neighbor_choice *choice, envmat_error *error) {
    REPLACE(choice->sel, pick(n, choice->sel, sizeof *choice->sel));
    REPLACE(choice->rules, pick_pairs(n, choice->rules, 0, sizeof *choice->rules));
    return ENVMAT_OK;
}

/* The slots of the other types are all unused, and still count. */
static int sum_absent(narrowing *n, const model_part *whole, model_part *p, envmat_error *error) {
    bool present[MOST_MODEL_TYPES] = {0};
    for (int32_t t = 0; t < n->count; ++t)
        present[n->types[t]] = true;
    double *sums, *G;
    TAKE(sums, &n->memory, n->count * p->channels);
    TAKE(G, &n->memory, 2 * p->channels + n->whole->network_scratch);
    p->constants = sums;
    for (int32_t t = 0; t < n->count; ++t, sums += p->channels)
        for (int32_t u = 0; u < whole->ntypes; ++u) {
            const embedding *e = embedding_of(whole, n->types[t], u);
            if (present[u] || !is_present(e)) continue;
            evm_evaluate_embedding(whole, e,
                                   (sloped){place_slot(whole, n->types[t], NULL).em[0], 0},
                                   (sloped){0}, G, G + p->channels, G + 2 * p->channels);
            add_scaled(sums, whole->choice.sel[u], G, p->channels);
        }
    return ENVMAT_OK;
}

static int narrow_part(narrowing *n, const model_part *whole, model_part *p, envmat_error *error) {
    p->ntypes = n->count;
    if (p->kind == PART_CONSTANT) {
        REPLACE(p->constants, pick(n, p->constants, p->channels * sizeof *p->constants));
        return ENVMAT_OK;
    }
    TRY(narrow_choice(n, &p->choice, error));
    REPLACE(p->davg, pick(n, p->davg, sizeof *p->davg));
    REPLACE(p->dstd, pick(n, p->dstd, sizeof *p->dstd));
    REPLACE(p->embeddings, pick_pairs(n, p->embeddings, 1, sizeof *p->embeddings));
    if (p->one_section) REPLACE(p->pooled_slots, pick(n, p->pooled_slots, sizeof *p->pooled_slots));
    if (p->kind == PART_ANGULAR || p->one_section || n->count == whole->ntypes) return ENVMAT_OK;
    return sum_absent(n, whole, p, error);
}

static int narrow_names(narrowing *n, envmat_model *m, envmat_error *error) {
    char *names;
    TAKE(names, &n->memory, (int64_t)strlen(m->type_map) + 1);
    m->type_map = names;
    for (int32_t t = 0; t < n->count && *n->whole->type_map; ++t) {
        const char *name = n->whole->type_map;
        for (int32_t k = 0; k < n->types[t]; ++k)
            name += strcspn(name, " ") + 1;
        if (t) *names++ = ' ';
        memcpy(names, name, strcspn(name, " "));
        names += strcspn(name, " ");
    }
    return ENVMAT_OK;
}

static int narrow_model(narrowing *n, envmat_model **made, envmat_error *error) {
    envmat_model *m;
    TAKE(m, &n->memory, 1);
    /* All but the count of owners, which other threads may be changing. */
    memcpy(m, n->whole, offsetof(envmat_model, owners));
    m->ntypes = n->count;
    TRY(narrow_names(n, m, error));
    for (int k = 0; k < m->nparts; ++k)
        TRY(narrow_part(n, &n->whole->parts[k], &m->parts[k], error));
    REPLACE(m->fitting, pick(n, m->fitting, sizeof(const network *)));
    REPLACE(m->energy_bias, pick(n, m->energy_bias, sizeof *m->energy_bias));
    pair_table *t = &m->pair_table;
    if (t->rows) {
        TRY(narrow_choice(n, &t->choice, error));
        REPLACE(t->bias, pick(n, t->bias, sizeof *t->bias));
        REPLACE(t->coefficients, pick_pairs(n, t->coefficients, 0, t->rows * sizeof(double[4])));
    }
    m->owners = 1;
    m->blocks = n->memory;
    m->whole = evm_share_model(n->whole);
    *made = m;
    return ENVMAT_OK;
}

int evm_narrow_model(const envmat_model *model, const int32_t *types, int32_t ntypes,
                     envmat_model **made, envmat_error *error) {
    narrowing n = {model, types, ntypes, NULL};
    int status = narrow_model(&n, made, error);
    if (status != ENVMAT_OK) evm_arena_free(n.memory);
    return status;
}
