/* The layout of a *.envmat file, which container.c describes: a header, a record for each
 * array, the arrays' data with each padded to FILE_ALIGNMENT, and the CRC-32 of all that. */
#ifndef ENVMAT_FILE_CONTAINER_H
#define ENVMAT_FILE_CONTAINER_H

#include "base/portable.h"
#include "envmat.h"
#include "models/bounds.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Model files are little-endian, and are read and written without swapping bytes"
#endif

#define FILE_MAGIC "\211ENVMAT\n"
enum { FILE_VERSION = 1, FILE_ALIGNMENT = 8 };

typedef struct file_header {
    uint8_t magic[8];
    uint32_t version, narrays;
    uint64_t bytes; /* of the whole file */
} file_header;

typedef struct file_record {
    char name[MOST_NAME_BYTES + 1]; /* padded with zeros */
    int32_t dtype, rank;
    int64_t shape[4];
} file_record;

/* zlib's crc32: start from 0, and pass each result on with the next bytes. */
C_LINKAGE uint32_t evm_crc32(uint32_t crc, const void *data, size_t bytes);

/* Reports errno, after `what` such as "cannot read". */
C_LINKAGE void evm_set_system_error(envmat_error *error, const char *what);
#define SYSTEM_FAILURE(error, what) (evm_set_system_error(error, what), ENVMAT_ERROR_FILE)

/* Puts the path before the message, unless `status`, which it returns, is ENVMAT_OK. */
C_LINKAGE int evm_name_file(int status, const char *path, envmat_error *error);

#endif
