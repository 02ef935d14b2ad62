/* Writing a model file: under another name in the same folder, which is then renamed. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for realpath */
#include "file/catalog.h"
#include "file/container.h"
#include "models/model.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEMPORARY_NAME_BYTES = 48, MOST_ATTEMPTS = 1000 };

static int lay_out(const envmat_model *model, arena *memory, const char **image, size_t *total,
                   envmat_error *error) {
    int64_t *sizes;
    TAKE(sizes, memory, model->narrays);
    size_t offset = sizeof(file_header) + model->narrays * sizeof(file_record);
    *total = offset + sizeof(uint32_t);
    for (int64_t k = 0; k < model->narrays; ++k) {
        TRY(evm_measure_array(&model->arrays[k], k, &sizes[k], error));
        *total += round_up(sizes[k], FILE_ALIGNMENT);
    }

    char *content;
    TAKE(content, memory, (int64_t)*total);
    file_header *header = (file_header *)content;
    *header = (file_header){{0}, FILE_VERSION, (uint32_t)model->narrays, *total};
    memcpy(header->magic, FILE_MAGIC, sizeof header->magic);
    file_record *records = (file_record *)(header + 1);
    for (int64_t k = 0; k < model->narrays; ++k) {
        const envmat_model_array *array = &model->arrays[k];
        memcpy(records[k].name, array->name, strlen(array->name) + 1);
        records[k].dtype = array->dtype;
        records[k].rank = array->rank;
        memcpy(records[k].shape, array->shape, sizeof array->shape);
        memcpy(content + offset, array->data, sizes[k]);
        offset += round_up(sizes[k], FILE_ALIGNMENT);
    }
    uint32_t checksum = evm_crc32(0, content, offset);
    memcpy(content + offset, &checksum, sizeof checksum);
    *image = content;
    return ENVMAT_OK;
}

/* Unlike mkstemp, this leaves the permissions to the umask. */
static int open_beside(const char *path, char *temporary) {
    const char *slash = strrchr(path, '/');
    size_t folder = slash ? slash + 1 - path : 0;
    memcpy(temporary, path, folder);
    for (int attempt = 0;; ++attempt) {
        snprintf(temporary + folder, TEMPORARY_NAME_BYTES, ".envmat-%ld-%d.tmp", (long)getpid(),
                 attempt);
        int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0 || errno != EEXIST || attempt == MOST_ATTEMPTS) return file;
    }
}

static bool write_all(int file, const char *image, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t put = write(file, image + done, bytes - done);
        if (put < 0 && errno != EINTR) return false;
        done += MAX(put, 0);
    }
    return fsync(file) == 0;
}

static int write_file(const envmat_model *model, const char *path, arena *memory,
                      envmat_error *error) {
    struct stat present;
    if (stat(path, &present) == 0 && !S_ISREG(present.st_mode))
        return FAIL(error, ENVMAT_ERROR_FILE, "it is a directory, a pipe or a device");
    char target[PATH_MAX]; /* a link stays, and its file is replaced */
    if (lstat(path, &present) == 0 && S_ISLNK(present.st_mode) && !(path = realpath(path, target)))
        return SYSTEM_FAILURE(error, "cannot follow the link");
    const char *image;
    size_t bytes;
    TRY(lay_out(model, memory, &image, &bytes, error));
    char *temporary;
    TAKE(temporary, memory, (int64_t)strlen(path) + TEMPORARY_NAME_BYTES);

    int file = open_beside(path, temporary);
    if (file < 0) return SYSTEM_FAILURE(error, "cannot create it");
    int status = ENVMAT_OK;
    if (!write_all(file, image, bytes)) status = SYSTEM_FAILURE(error, "cannot write it");
    if (close(file) && status == ENVMAT_OK) status = SYSTEM_FAILURE(error, "cannot write it");
    if (status == ENVMAT_OK && rename(temporary, path))
        status = SYSTEM_FAILURE(error, "cannot create it");
    if (status != ENVMAT_OK) unlink(temporary);
    return status;
}

int envmat_model_save(const envmat_model *model, const char *path, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(model, "model is NULL");
    REQUIRE(path, "path is NULL");
    arena memory = NULL;
    int status = write_file(model, path, &memory, error);
    evm_arena_free(memory);
    return evm_name_file(status, path, error);
}
