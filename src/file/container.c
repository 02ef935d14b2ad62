/* The container, version 1. All numbers are little-endian. A file has these parts, with nothing
 * between or after them.
 *
 *   Bytes          Content
 *   8              The byte 0x89, the letters ENVMAT, and the byte 0x0A.
 *   4              The version, 1, unsigned.
 *   4              The number of arrays, unsigned.
 *   8              The size of the whole file, unsigned.
 *   128 per array  Its name in 88 bytes, ASCII without spaces and padded with zeros; its type and
 *                  its rank, each an int32; and four int64 extents, which are 0 past the rank.
 *   any            Each array's items in the same order, with the last index fastest, and padded
 *                  with zeros to a multiple of 8 bytes.
 *   4              The CRC-32 of all bytes before it, as zlib's crc32 gives it.
 *
 * The types are those of envmat_dtype: 1 is float64, 2 float32, 3 int32, 4 int64 and 5 text. The
 * arrays may come in any order. Later releases add names without a new version. */
#include "file/container.h"

#include "base/error.h"

#include <errno.h>
#include <pthread.h>

_Static_assert(sizeof(file_header) == 24 && sizeof(file_record) == 128, "the stored layout");

/* [k][byte]: what a byte adds to the remainder when k more follow it. */
static uint32_t remainders[8][256];

static void fill_remainders(void) {
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 64; ++bit) {
            remainder = (remainder >> 1) ^ (remainder & 1 ? 0xEDB88320 : 0);
            remainders[bit / 8][byte] = remainder;
        }
    }
}

uint32_t evm_crc32(uint32_t crc, const void *data, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_remainders);
    const uint8_t *at = data;
    crc = ~crc;
    for (; bytes >= 8; bytes -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
        for (int k = 0; k < 8; ++k)
            crc ^= remainders[7 - k][(word >> 8 * k) & 255];
    }
    for (; bytes; --bytes, ++at)
        crc = (crc >> 8) ^ remainders[0][(crc ^ *at) & 255];
    return ~crc;
}

void evm_set_system_error(envmat_error *error, const char *what) {
    char reason[96] = "";
    strerror_r(errno, reason, sizeof reason);
    evm_set_error(error, ENVMAT_ERROR_FILE, "%s: %s", what, reason);
}

int evm_name_file(int status, const char *path, envmat_error *error) {
    if (status == ENVMAT_OK || !error) return status;
    envmat_error cause = *error;
    /* A long path loses its start, at a whole UTF-8 character, so that the cause still fits. */
    enum { LEAST_ROOM = 48, PUNCTUATION = sizeof "...: " };
    int length = (int)strnlen(path, 1 << 20);
    int room = MAX((int)(sizeof cause.message - strlen(cause.message)) - PUNCTUATION, LEAST_ROOM);
    const char *shown = path + MAX(length - room, 0);
    while (shown != path && (*shown & 0xC0) == 0x80)
        ++shown;
    return FAIL(error, status, "%s%s: %s", shown == path ? "" : "...", shown, cause.message);
}
