/* Tells a machine without a GPU from one whose GPU cannot be used. The CUDA runtime gives the same
 * error for a missing driver and an old one, and a build without CUDA has no runtime, so this asks
 * the driver itself. */
#include "base/error.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#define UNUSABLE(error, ...)                                                                       \
    FAIL(error, ENVMAT_ERROR_NO_GPU, "there is an NVIDIA GPU, but " __VA_ARGS__)

/* Of CUresult. A machine without a card gives the last two if it has the driver's files. */
enum { DRIVER_NO_DEVICE = 100, DRIVER_IS_STUB = 34, DRIVER_UNKNOWN_ERROR = 999 };

typedef struct driver {
    int (*start)(unsigned flags);
    int (*count_devices)(int *count);
    int (*get_version)(int *version);
    int (*explain)(int result, const char **text); /* may be null */
} driver;

/* The library stays loaded, since a started driver cannot be unloaded. */
static bool load_driver(driver *d) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return false;
    *(void **)&d->start = dlsym(library, "cuInit");
    *(void **)&d->count_devices = dlsym(library, "cuDeviceGetCount");
    *(void **)&d->get_version = dlsym(library, "cuDriverGetVersion");
    *(void **)&d->explain = dlsym(library, "cuGetErrorString");
    return d->start && d->count_devices && d->get_version;
}

/* Whether the kernel offers this process a card. A batch system hides those of other jobs. */
static bool sees_a_card(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    glob_t nodes;
    if ((visible && (!*visible || *visible == '-')) || glob("/dev/nvidia[0-9]*", 0, NULL, &nodes))
        return false;
    bool found = false;
    for (size_t k = 0; k < nodes.gl_pathc; ++k)
        found |= !access(nodes.gl_pathv[k], R_OK | W_OK);
    globfree(&nodes);
    return found;
}

static int check_version(const driver *d, envmat_error *error) {
#ifdef EVM_CUDA_MAJOR
    int version = 0;
    d->get_version(&version);
    if (version / 1000 >= EVM_CUDA_MAJOR) return ENVMAT_OK;
    return UNUSABLE(error,
                    "its driver is too old: it supports CUDA %d.%d, and this envmat was built with "
                    "CUDA %d. Update the driver, or build envmat with an older CUDA",
                    version / 1000, version % 1000 / 10, EVM_CUDA_MAJOR);
#else
    (void)d;
    return UNUSABLE(error,
                    "this envmat was built without CUDA. Install it again with nvcc in PATH");
#endif
}

int envmat_count_gpus(int32_t *count, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(count, "count is NULL");
    *count = 0;
    driver d;
    if (!load_driver(&d))
        return sees_a_card()
                   ? UNUSABLE(error, "the driver's library libcuda.so.1 cannot be loaded. "
                                     "Start a container with --gpus or --nv")
                   : ENVMAT_OK;
    int found = 0, result = d.start(0);
    if (!result) result = d.count_devices(&found);
    const bool says_little = result == DRIVER_IS_STUB || result == DRIVER_UNKNOWN_ERROR;
    if (result == DRIVER_NO_DEVICE || (says_little && !sees_a_card())) return ENVMAT_OK;
    if (result) {
        const char *text = NULL;
        if (d.explain) d.explain(result, &text);
        return UNUSABLE(error, "its driver does not start: %s (error %d)",
                        text ? text : "no reason given", result);
    }
    if (found) TRY(check_version(&d, error));
    *count = found;
    return ENVMAT_OK;
}
