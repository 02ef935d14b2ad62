/* A libFuzzer target for model files. It repairs the header's size and the checksum, so that
 * mutations reach the checks behind them, and tabulates the small models that pass.
 * tests/fuzz_model.sh builds and runs it. */
#include "file/container.h"
#include "models/attention_kernels.h"
#include "models/deeppot_se/tabulated.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

extern const attention_kernels evm_cpu_attention_f64, evm_cpu_attention_f32;

/* In place of the CPU back end's. */
const attention_kernels *evm_host_attention(bool single) {
    return single ? &evm_cpu_attention_f32 : &evm_cpu_attention_f64;
}

/* Tabulating takes a thousand times as long as loading, so only one model in so many is. */
enum { TABULATE_ONE_IN = 16, MOST_PAIR_CHANNELS_TO_TABULATE = 200 };

static void check_refusal(int status, const envmat_error *error) {
    assert(status == ENVMAT_ERROR_MODEL || status == ENVMAT_ERROR_UNSUPPORTED);
    assert(error->status == status && error->message[0]);
}

static void check_spline(const spline *s, int32_t channels) {
    if (!s->count) return;
    assert(s->count >= SPLINE_ORDER && s->knots[SPLINE_ORDER - 1] == 0);
    assert(s->knots[SPLINE_ORDER] > 0 && s->knots[s->count] > 1e6);
    for (int32_t k = 1; k < s->count + SPLINE_ORDER; ++k)
        assert(s->knots[k - 1] <= s->knots[k]);
    for (int32_t k = 0; k < s->count * channels; ++k)
        assert(isfinite(s->coefficients[k]));
}

static void check_tables(const tabulated *tables) {
    for (const tabulated_part *p = tables->parts; p < tables->parts + tables->model->nparts; ++p) {
        assert(p->trained->axis <= p->channels && p->channels <= p->trained->channels);
        for (int32_t t = 0; t < tables->model->base.ntypes; ++t)
            for (int32_t section = 0; section < count_sections(p->trained); ++section)
                check_spline(&p->types[t].splines[section], p->channels);
    }
}

static void try_tables(const envmat_model *model, int mode) {
    prepared_model *prepared;
    envmat_error error;
    int status = evm_family_of(model)->prepare(model, mode, 1, &prepared, &error);
    if (status != ENVMAT_OK) {
        check_refusal(status, &error);
        return;
    }
    double promise = mode == ENVMAT_MODE_MIXED ? 1e-4 : 1e-7;
    assert(prepared->energy_error < promise && prepared->force_error < promise);
    if (model->architecture == ARCHITECTURE_DEEPPOT_SE) check_tables(as_tabulated(prepared));
    evm_free_prepared(prepared);
}

static int load_bytes(const uint8_t *data, size_t size, envmat_model **model) {
    static FILE *file;
    if (!file) file = tmpfile();
    assert(file);
    bool written = pwrite(fileno(file), data, size, 0) == (ssize_t)size &&
                   ftruncate(fileno(file), (off_t)size) == 0;
    assert(written);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    envmat_error error;
    int status = envmat_model_load(path, model, &error);
    if (status != ENVMAT_OK) check_refusal(status, &error);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    envmat_model *model;
    load_bytes(data, size, &model);
    envmat_model_destroy(model);
    uint32_t checksum;
    if (size < sizeof(file_header) + sizeof checksum) return 0;

    uint8_t *repaired = malloc(size);
    assert(repaired);
    memcpy(repaired, data, size);
    memcpy(repaired + offsetof(file_header, bytes), &(uint64_t){size}, sizeof(uint64_t));
    checksum = evm_crc32(0, repaired, size - sizeof checksum);
    memcpy(repaired + size - sizeof checksum, &checksum, sizeof checksum);
    if (load_bytes(repaired, size, &model) == ENVMAT_OK && checksum / 2 % TABULATE_ONE_IN == 0 &&
        model->ntypes * model->ntypes * model->channels <= MOST_PAIR_CHANNELS_TO_TABULATE)
        try_tables(model, (int)(checksum % 2));
    envmat_model_destroy(model);
    free(repaired);
    return 0;
}
