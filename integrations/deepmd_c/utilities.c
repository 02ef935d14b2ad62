/* The functions of the interface that need no model. */
#include "handle.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

ENVMAT_API neighbor_list *DP_NewNlist(int inum, int *ilist, int *numneigh, int **firstneigh) {
    neighbor_list *list = allocate_or_exit(sizeof *list);
    *list = (neighbor_list){inum, ilist, numneigh, .firstneigh = firstneigh};
    return list;
}

ENVMAT_API neighbor_list *DP_NewNlist_comm(int inum, int *ilist, int *numneigh, int **firstneigh,
                                           int nswap, const int *sendnum, const int *recvnum,
                                           const int *firstrecv, int **sendlist,
                                           const int *sendproc, const int *recvproc, void *world,
                                           int nprocs) {
    (void)recvnum, (void)recvproc, (void)world;
    neighbor_list *list = DP_NewNlist(inum, ilist, numneigh, firstneigh);
    list->swaps = (ghost_swaps){nswap, nprocs, sendnum, firstrecv, sendproc, sendlist};
    return list;
}

ENVMAT_API void DP_NlistSetMapping(neighbor_list *list, const int *mapping) {
    list->mapping = mapping;
}

ENVMAT_API void DP_NlistSetMask(neighbor_list *list, int mask) {
    list->mask = (uint32_t)mask;
}

ENVMAT_API const char *DP_NlistCheckOK(void) {
    return copy_text("");
}

ENVMAT_API void DP_DeleteNlist(neighbor_list *list) {
    free(list);
}

ENVMAT_API void DP_DeleteChar(const char *text) {
    free((void *)text);
}

ENVMAT_API void DP_PrintSummary(const char *indent) {
    printf("%senvmat %s stands in for DeePMD-kit's C library\n", indent ? indent : "",
           envmat_version());
}

/* Fails with null and errno. */
static char *read_whole(FILE *file, int *size) {
    struct stat status;
    if (fstat(fileno(file), &status)) return NULL;
    if (status.st_size > INT_MAX || !S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : S_ISREG(status.st_mode) ? EFBIG : EINVAL;
        return NULL;
    }
    char *content = allocate_or_exit(status.st_size + 1);
    *size = (int)fread(content, 1, status.st_size, file);
    if (!ferror(file)) return content;
    free(content);
    return NULL;
}

/* A negative size is that of a message. */
ENVMAT_API const char *DP_ReadFileToChar2(const char *path, int *size) {
    FILE *file = fopen(path, "rb");
    const char *content = file ? read_whole(file, size) : NULL;
    const int cause = errno;
    if (file) fclose(file);
    if (content) return content;
    host_message problem;
    snprintf(problem.text, sizeof problem.text, "envmat: cannot read %s: %s", path,
             strerror(cause));
    *size = -(int)strlen(problem.text);
    return copy_text(problem.text);
}

/* It has no way to return an error. */
ENVMAT_API const char *DP_ReadFileToChar(const char *path) {
    int size = 0;
    const char *content = DP_ReadFileToChar2(path, &size);
    if (size >= 0) return content;
    fprintf(stderr, "%s\n", content);
    exit(EXIT_FAILURE);
}

/* Numbers the atoms of the chosen types. Each result is optional. */
ENVMAT_API void DP_SelectByType(int natoms, const int *atype, int nghost, int nchosen,
                                const int *chosen, int *new_numbers, int *count, int *old_numbers,
                                int *ghost_count) {
    int kept = 0, ghosts = 0;
    for (int i = 0; i < natoms; ++i) {
        bool keeps = false;
        for (int k = 0; k < nchosen; ++k)
            keeps |= atype[i] == chosen[k];
        if (new_numbers) new_numbers[i] = keeps ? kept : -1;
        if (!keeps) continue;
        if (old_numbers) old_numbers[kept] = i;
        ++kept;
        ghosts += i >= natoms - nghost;
    }
    if (count) *count = kept;
    if (ghost_count) *ghost_count = ghosts;
}

ENVMAT_API void DP_SelectMapInt(const int *rows, const int *new_numbers, int width, int count,
                                int new_count, int *new_rows) {
    if (!new_rows) return;
    const size_t bytes = width * sizeof *rows;
    memset(new_rows, 0, new_count * bytes);
    for (int i = 0; i < count; ++i)
        if (new_numbers[i] >= 0 && new_numbers[i] < new_count)
            memcpy(new_rows + (size_t)new_numbers[i] * width, rows + (size_t)i * width, bytes);
}
