#include "handle.h"

#include "engines.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "envmat: "

void *allocate_or_exit(size_t bytes) {
    void *block = calloc(1, bytes ? bytes : 1);
    if (block) return block;
    fputs(PREFIX "there is not enough memory\n", stderr);
    exit(EXIT_FAILURE);
}

const char *copy_text(const char *text) {
    const size_t bytes = strlen(text) + 1;
    return memcpy(allocate_or_exit(bytes), text, bytes);
}

const char *type_map_of(const handle *h) {
    return copy_text(h->info.type_map ? h->info.type_map : "");
}

void *scratch(handle *h, enum scratch_use use, size_t bytes) {
    buffer *b = &h->scratch[use];
    if (bytes >= b->bytes) {
        free(b->data);
        b->bytes = bytes + bytes / 4 + 1;
        b->data = malloc(b->bytes);
    }
    if (!b->data) {
        b->bytes = 0;
        fail(h, "there is not enough memory for %zu bytes", bytes);
    }
    return b->data;
}

/* Some clients never ask. */
static void print_unread_error(handle *h) {
    if (!*h->error.text || h->error_was_read || h->error_was_printed) return;
    fprintf(stderr, "%s\n", h->error.text);
    h->error_was_printed = true;
}

bool fail(handle *h, const char *format, ...) {
    if (*h->error.text && !h->error_was_read) return false; /* the first has the cause */
    const int start = snprintf(h->error.text, sizeof h->error.text, PREFIX);
    va_list values;
    va_start(values, format);
    vsnprintf(h->error.text + start, sizeof h->error.text - start, format, values);
    va_end(values);
    h->error_was_read = h->error_was_printed = false;
    return false;
}

const char *take_error(handle *h) {
    pthread_mutex_lock(&h->lock);
    const char *text = copy_text(h->error.text);
    h->error_was_read = true;
    pthread_mutex_unlock(&h->lock);
    return text;
}

bool begin_call(handle *h) {
    pthread_mutex_lock(&h->lock);
    print_unread_error(h);
    if (h->nmembers && h->error_was_read) *h->error.text = '\0';
    return h->nmembers > 0;
}

void end_call(handle *h) {
    pthread_mutex_unlock(&h->lock);
}

void refuse_call(handle *h, const char *function, const char *reason) {
    begin_call(h);
    *h->error.text = '\0';
    fail(h, "%s is not supported: %s", function, reason);
    end_call(h);
}

static handle *new_handle(void) {
    handle *h = allocate_or_exit(sizeof *h);
    pthread_mutex_init(&h->lock, NULL);
    return h;
}

handle *refused_handle(const char *function, const char *reason) {
    handle *h = new_handle();
    refuse_call(h, function, reason);
    return h;
}

static bool choose_processor(handle *h, int gpu_rank) {
    host_message problem;
    envmat_error error;
    int32_t gpus = 0;
    if (!host_default_mode(&h->info.mode, &problem)) return fail(h, "%s", problem.text);
    if (envmat_count_gpus(&gpus, &error))
        return fail(h, "%s. To run on the CPU instead, set CUDA_VISIBLE_DEVICES=-1", error.message);
    h->info.backend = gpus ? ENVMAT_BACKEND_CUDA : ENVMAT_BACKEND_CPU;
    h->info.device = gpus && gpu_rank > 0 ? gpu_rank % gpus : 0;
    return true;
}

/* The reference back end makes no tables, so it answers at once. */
static bool describe(handle *h, const envmat_model *model, const char *path) {
    static const double neutral_singlet[STATE_WIDTH] = {0, 1};
    const int nstate = host_find_array(model, "state.charge") ? STATE_WIDTH : 0;
    const envmat_potential_params params = {sizeof params, .model = model,
                                            .backend = ENVMAT_BACKEND_REFERENCE,
                                            .charge_spin = nstate ? neutral_singlet : NULL};
    envmat_potential_info info = {.struct_size = sizeof info};
    envmat_plan *plan = NULL;
    envmat_error error;
    if (envmat_potential_create(&params, &plan, &error) ||
        envmat_potential_get_info(plan, &info, &error)) {
        envmat_plan_destroy(plan);
        return fail(h, "%s: %s", path, error.message);
    }
    const bool tensor =
        info.quantity == ENVMAT_QUANTITY_DIPOLE || info.quantity == ENVMAT_QUANTITY_POLAR;
    if (h->info.tensor ? !tensor : info.quantity != ENVMAT_QUANTITY_ENERGY) {
        envmat_plan_destroy(plan);
        return fail(h, "%s gives %s, and not %s", path, envmat_model_gives(model),
                    h->info.tensor ? "a dipole or a polarisability" : "an energy");
    }
    h->info.nvalues = info.nvalues;
    for (int type = 0; type < info.ntypes && type < MOST_TYPES && tensor; ++type)
        if (info.selected[type]) h->info.selected[h->info.nselected++] = type;
    const handle_info first = h->info;
    if (!first.type_map) {
        h->info.type_map = copy_text(info.type_map);
        h->info.ntypes = info.ntypes;
        h->info.nfparam = info.nfparam;
        h->info.naparam = info.naparam;
        h->info.nstate = nstate;
        h->info.has_default_fparam = true;
    }
    if (info.rcut > h->info.rcut) h->info.rcut = info.rcut;
    h->info.has_default_fparam &= host_find_array(model, "fparam.default") != NULL;
    const bool alike =
        !first.type_map ||
        (strcmp(first.type_map, info.type_map) == 0 && first.ntypes == info.ntypes &&
         first.nfparam == info.nfparam && first.naparam == info.naparam && first.nstate == nstate);
    envmat_plan_destroy(plan);
    if (info.ntypes > MOST_TYPES) return fail(h, "%s has more than %d types", path, MOST_TYPES);
    return alike || fail(h, "%s has other types or parameters than the first model", path);
}

static void close_models(handle *h) {
    for (int m = 0; m < h->nmembers; ++m)
        envmat_model_destroy(h->models[m]);
    h->nmembers = 0;
}

static handle *open_models(handle *h, const char *const *paths, int count, int gpu_rank,
                           const char *const *contents, const int *sizes) {
    if (!paths || count < 1) {
        fail(h, "no model is named");
        return h;
    }
    h->models = allocate_or_exit(count * sizeof(envmat_model *));
    bool sound = true;
    for (int m = 0; m < count && sound; ++m) {
        const bool given = contents && sizes && sizes[m] > 0;
        const model_source source = {paths[m] ? paths[m] : "", given ? contents[m] : NULL,
                                     given ? sizes[m] : 0, TO_PACKAGES};
        host_message problem;
        envmat_model *model = h->models[h->nmembers++] = host_open_model(source, &problem);
        sound = model ? describe(h, model, source.path) : fail(h, "%s", problem.text);
        h->info.passes_messages |= envmat_model_exchange_width(model) > 0;
    }
    if (!sound || !choose_processor(h, gpu_rank)) close_models(h);
    return h;
}

handle *open_handle(const char *const *paths, int count, int gpu_rank, const char *const *contents,
                    const int *sizes) {
    return open_models(new_handle(), paths, count, gpu_rank, contents, sizes);
}

handle *open_tensor_handle(const char *path, int gpu_rank) {
    handle *h = new_handle();
    h->info.tensor = true;
    return open_models(h, &path, 1, gpu_rank, NULL, NULL);
}

void close_handle(handle *h) {
    if (!h) return;
    print_unread_error(h);
    for (int k = 0; k < KEPT_ENGINES; ++k)
        destroy_engine(h->engines[k]);
    for (int k = 0; k < SCRATCH_USES; ++k)
        free(h->scratch[k].data);
    close_models(h);
    free(h->models);
    free((void *)h->info.type_map);
    pthread_mutex_destroy(&h->lock);
    free(h);
}
