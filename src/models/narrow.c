#include "models/narrow.h"

#include "models/family.h"

void *evm_pick(type_picker *n, const void *rows, size_t bytes) {
    char *picked = evm_arena_take(&n->memory, n->count, bytes);
    for (int32_t t = 0; picked && t < n->count; ++t)
        memcpy(picked + t * bytes, (const char *)rows + n->types[t] * bytes, bytes);
    return picked;
}

void *evm_pick_pairs(type_picker *n, const void *rows, int32_t extra, size_t bytes) {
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

int evm_narrow_choice(type_picker *n, neighbor_choice *choice, envmat_error *error) {
    REPLACE(choice->sel, evm_pick(n, choice->sel, sizeof *choice->sel));
    REPLACE(choice->rules, evm_pick_pairs(n, choice->rules, 0, sizeof *choice->rules));
    return ENVMAT_OK;
}

static int narrow_names(type_picker *n, envmat_model *m, envmat_error *error) {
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

static int narrow_head(type_picker *n, head *h, envmat_error *error) {
    if (!h->width) return ENVMAT_OK;
    REPLACE(h->scale, evm_pick(n, h->scale, h->width * sizeof *h->scale));
    REPLACE(h->shift, evm_pick(n, h->shift, h->width * sizeof *h->shift));
    REPLACE(h->selected, evm_pick(n, h->selected, sizeof *h->selected));
    return ENVMAT_OK;
}

static int narrow_model(type_picker *n, envmat_model **made, envmat_error *error) {
    const family *f = evm_family_of(n->whole);
    char *room;
    int32_t *types;
    TAKE(room, &n->memory, (int64_t)f->model_bytes);
    TAKE(types, &n->memory, n->count);
    envmat_model *m = memcpy(room, n->whole, f->model_bytes);
    m->ntypes = n->count;
    m->whole_types = memcpy(types, n->types, n->count * sizeof *types);
    TAKE(m->owners, &n->memory, 1);
    TRY(narrow_names(n, m, error));
    TRY(narrow_head(n, &m->head, error));
    TRY(f->narrow(n, m, error));
    *m->owners = 1;
    m->blocks = n->memory;
    m->whole = evm_share_model(n->whole);
    *made = m;
    return ENVMAT_OK;
}

int evm_narrow_model(const envmat_model *model, const int32_t *types, int32_t ntypes,
                     envmat_model **made, envmat_error *error) {
    type_picker n = {model, types, ntypes, NULL};
    int status = narrow_model(&n, made, error);
    if (status != ENVMAT_OK) evm_arena_free(n.memory);
    return status;
}
