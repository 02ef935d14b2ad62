/* Each format has one reader, which for DeePMD-kit's is in Python. It runs as a process of its own,
 * and writes to files in memory, so no folder has to be writable. */
#include "host.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define READER "envmat-read"
#define SAY(problem, ...) snprintf((problem)->text, sizeof(problem)->text, __VA_ARGS__)

static const char MAGIC[8] = "\x89"
                             "ENVMAT\n";

enum { STREAMS = 3 }; /* the reader's input, output and messages */

const envmat_model_array *host_find_array(const envmat_model *model, const char *name) {
    const envmat_model_array *arrays = NULL;
    for (int64_t k = envmat_model_arrays(model, &arrays); k-- > 0;)
        if (strcmp(arrays[k].name, name) == 0) return &arrays[k];
    return NULL;
}

static envmat_model *load(const char *path, host_message *problem) {
    envmat_model *model = NULL;
    envmat_error error;
    if (envmat_model_load(path, &model, &error)) SAY(problem, "%s", error.message);
    return model;
}

static envmat_model *load_stream(int stream, host_message *problem) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", stream);
    return load(path, problem);
}

/* A file that cannot be opened counts as ours, whose loader then says why. */
static bool is_ours(const char *path) {
    char start[sizeof MAGIC] = {0};
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return true;
    const bool whole = pread(file, start, sizeof start, 0) == sizeof start;
    close(file);
    return whole && memcmp(start, MAGIC, sizeof MAGIC) == 0;
}

/* The reader that pip installed with this library, in an environment or with --target. So an
 * environment need not be active. */
static const char *find_reader(const char *to_packages, char path[PATH_MAX]) {
    static const char *const to_programs[] = {"bin", "../../../bin"};
    Dl_info self;
    if (!to_packages || !dladdr(MAGIC, &self)) return READER;
    char library[PATH_MAX];
    if (!realpath(self.dli_fname, library)) return READER;
    const int folder = (int)(strrchr(library, '/') - library);
    for (size_t k = 0; k < sizeof to_programs / sizeof *to_programs; ++k) {
        snprintf(path, PATH_MAX, "%.*s/%s/%s/" READER, folder, library, to_packages,
                 to_programs[k]);
        if (access(path, X_OK) == 0) return path;
    }
    return READER;
}

/* Returns an errno. */
static int run_reader(model_source source, const int streams[STREAMS], int *outcome) {
    char path[PATH_MAX];
    const char *program = find_reader(source.to_packages, path);
    const char *words[] = {program, "--", source.bytes ? "/proc/self/fd/0" : source.path,
                           source.path, NULL};
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);
    if (status) return status;
    for (int k = 0; k < STREAMS && !status; ++k)
        status = posix_spawn_file_actions_adddup2(&actions, streams[k], k);
    pid_t child = 0;
    if (!status)
        status = posix_spawnp(&child, program, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!status && waitpid(child, outcome, 0) < 0 && errno == EINTR) {
    }
    return status;
}

/* The end of what the reader has printed, where a traceback has its cause. */
static void take_message(int stream, host_message *problem) {
    const off_t room = sizeof problem->text - 1, size = lseek(stream, 0, SEEK_END);
    ssize_t length = pread(stream, problem->text, room, size > room ? size - room : 0);
    while (length > 0 && isspace((unsigned char)problem->text[length - 1]))
        --length;
    problem->text[length > 0 ? length : 0] = '\0';
}

/* A host that ignores SIGCHLD hides the outcome, so the output itself decides. */
static envmat_model *convert(model_source source, const int streams[STREAMS],
                             host_message *problem) {
    int outcome = 0;
    const int status = run_reader(source, streams, &outcome);
    if (status) {
        SAY(problem,
            "%s is not a .envmat file, and " READER ", which reads DeePMD-kit's files, cannot be "
            "started: %s. Install envmat's Python package with pip and put its programs in PATH, "
            "or run `envmat convert` on a machine that has it",
            source.path, strerror(status));
        return NULL;
    }
    envmat_model *model = load_stream(streams[1], problem);
    if (model) return model;
    take_message(streams[2], problem);
    if (WIFSIGNALED(outcome))
        SAY(problem, "%s: " READER " was stopped: %s", source.path, strsignal(WTERMSIG(outcome)));
    else if (!*problem->text)
        SAY(problem, "%s: " READER " gave no model that this version can load", source.path);
    return NULL;
}

/* It keeps clear of the standard streams, which a host may have closed. */
static int open_stream(const void *content, size_t bytes) {
    const int first = memfd_create(READER, MFD_CLOEXEC);
    if (first < 0) return -1;
    const bool filled = !bytes || write(first, content, bytes) == (ssize_t)bytes;
    const int stream = filled ? fcntl(first, F_DUPFD_CLOEXEC, STREAMS) : -1;
    close(first);
    return stream;
}

envmat_model *host_open_model(model_source source, host_message *problem) {
    if (!source.bytes && is_ours(source.path)) return load(source.path, problem);
    const int streams[STREAMS] = {open_stream(source.content, source.bytes), open_stream(NULL, 0),
                                  open_stream(NULL, 0)};
    envmat_model *model = NULL;
    if (streams[0] < 0 || streams[1] < 0 || streams[2] < 0) {
        SAY(problem, "%s: cannot make a file in memory: %s", source.path, strerror(errno));
    } else if (source.bytes >= sizeof MAGIC && memcmp(source.content, MAGIC, sizeof MAGIC) == 0) {
        model = load_stream(streams[0], problem);
        const host_message cause = *problem;
        const char *unnamed = model ? NULL : strstr(cause.text, ": ");
        if (unnamed) SAY(problem, "%s%s", source.path, unnamed);
    } else {
        model = convert(source, streams, problem);
    }
    for (int k = 0; k < STREAMS; ++k)
        if (streams[k] >= 0) close(streams[k]);
    return model;
}
