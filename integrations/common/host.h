/* What the LAMMPS plugin and the stand-in for DeePMD-kit's C library share. */
#ifndef ENVMAT_HOST_H
#define ENVMAT_HOST_H

#include <envmat.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct host_message {
    char text[2048];
} host_message;

typedef struct model_source {
    const char *path;
    const void *content; /* in place of the file's, unless there are no bytes */
    size_t bytes;
    /* In a wheel: the way from the folder of the calling library to that of all packages. */
    const char *to_packages;
} model_source;

/* Opens a model file of any kind. The program envmat-read reads those of DeePMD-kit. Returns null,
 * and says why, if it fails. */
envmat_model *host_open_model(model_source source, host_message *problem);

const envmat_model_array *host_find_array(const envmat_model *model, const char *name);

/* The mode that ENVMAT_PRECISION asks for, or that the model was trained in. */
bool host_default_mode(int32_t *mode, host_message *problem);

#ifdef __cplusplus
}
#endif

#endif
