/* Reading a model file. Nothing is allocated until its size and checksum are found to be right. */
#include "file/catalog.h"
#include "file/container.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SMALLEST_FILE = sizeof(file_header) + sizeof(uint32_t),
    LARGEST_FILE =
        SMALLEST_FILE + MOST_ARRAYS * (sizeof(file_record) + FILE_ALIGNMENT) + MOST_DATA_BYTES,
    CHECKSUM_STEP = 1 << 14
};

static int read_bytes(int file, int64_t offset, void *into, int64_t bytes, envmat_error *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)into + done, bytes - done, offset + done);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return SYSTEM_FAILURE(error, "cannot read it");
        EXPECT(got, "the file was cut short while it was read");
        done += got;
    }
    return ENVMAT_OK;
}

static int read_header(int file, file_header *header, envmat_error *error) {
    struct stat status;
    if (fstat(file, &status)) return SYSTEM_FAILURE(error, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return FAIL(error, ENVMAT_ERROR_FILE, "it is %s, not a model file",
                    S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
    int64_t bytes = status.st_size;
    EXPECT(bytes, "the file is empty");
    TRY(read_bytes(file, 0, header, MIN(bytes, (int64_t)sizeof *header), error));
    EXPECT(!memcmp(header->magic, FILE_MAGIC, MIN((size_t)bytes, sizeof header->magic)),
           "it is not an envmat model file; for a model of DeePMD-kit (.pb, .pth, .dp), first run "
           "`envmat convert FILE -o model.envmat`");
    EXPECT(bytes >= SMALLEST_FILE, "the file is cut short: it has only %" PRId64 " bytes", bytes);
    if (header->version > FILE_VERSION)
        return FAIL(error, ENVMAT_ERROR_UNSUPPORTED,
                    "the file has version %" PRIu32 ", but envmat " ENVMAT_VERSION
                    " reads only version %d; use a later envmat",
                    header->version, FILE_VERSION);
    EXPECT(header->version, "the file is damaged: its version is 0");
    EXPECT(header->bytes <= LARGEST_FILE && header->narrays <= MOST_ARRAYS,
           "the header gives %" PRIu64 " bytes and %" PRIu32
           " arrays; the limits are %d MiB and %d",
           header->bytes, header->narrays, MOST_DATA_BYTES >> 20, MOST_ARRAYS);
    EXPECT(header->bytes == (uint64_t)bytes,
           "the file is %s: it has %" PRId64 " bytes, but its header gives %" PRIu64,
           header->bytes > (uint64_t)bytes ? "cut short" : "too long", bytes, header->bytes);
    EXPECT(header->narrays * sizeof(file_record) <= header->bytes - SMALLEST_FILE,
           "the file is damaged: it is too short for the %" PRIu32 " arrays in its header",
           header->narrays);
    return ENVMAT_OK;
}

static int verify_checksum(int file, int64_t covered, envmat_error *error) {
    uint32_t computed = 0, stored;
    for (int64_t done = 0; done < covered; done += CHECKSUM_STEP) {
        char piece[CHECKSUM_STEP];
        int64_t bytes = MIN(covered - done, CHECKSUM_STEP);
        TRY(read_bytes(file, done, piece, bytes, error));
        computed = evm_crc32(computed, piece, bytes);
    }
    TRY(read_bytes(file, covered, &stored, sizeof stored, error));
    EXPECT(computed == stored, "the file is damaged or was altered: its checksum does not match");
    return ENVMAT_OK;
}

static int read_file(int file, arena *memory, envmat_model **model, envmat_error *error) {
    file_header header = {0};
    TRY(read_header(file, &header, error));
    int64_t covered = (int64_t)(header.bytes - sizeof(uint32_t)), count = header.narrays;
    TRY(verify_checksum(file, covered, error));

    char *content;
    envmat_model_array *arrays;
    TAKE(content, memory, covered);
    TAKE(arrays, memory, count);
    TRY(read_bytes(file, 0, content, covered, error));
    const file_record *records = (const file_record *)(content + sizeof header);
    int64_t offset = (const char *)(records + count) - content;
    for (int64_t k = 0; k < count; ++k) {
        const file_record *record = &records[k];
        arrays[k] =
            (envmat_model_array){record->name, content + offset, record->dtype, record->rank, {0}};
        memcpy(arrays[k].shape, record->shape, sizeof record->shape);
        int64_t bytes;
        TRY(evm_measure_array(&arrays[k], k, &bytes, error));
        offset += (int64_t)round_up(bytes, FILE_ALIGNMENT);
        EXPECT(offset <= covered, "%s goes past the end of the file", record->name);
    }
    EXPECT(offset == covered, "%" PRId64 " bytes belong to no array", covered - offset);
    return envmat_model_create(arrays, count, model, error);
}

int envmat_model_load(const char *path, envmat_model **model, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(model, "model is NULL");
    *model = NULL;
    REQUIRE(path, "path is NULL");
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0) return evm_name_file(SYSTEM_FAILURE(error, "cannot open it"), path, error);
    arena memory = NULL;
    int status = read_file(file, &memory, model, error);
    evm_arena_free(memory);
    close(file);
    return evm_name_file(status, path, error);
}
