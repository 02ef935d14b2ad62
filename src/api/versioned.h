/* Structs that start with struct_size, from callers built against any release. */
#ifndef ENVMAT_API_VERSIONED_H
#define ENVMAT_API_VERSIONED_H

#include "envmat.h"

/* `last` is the struct's last member in its first release: it stays as the struct grows. */
#define FIRST_SIZE(type, last) (offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)))

/* Members that the caller does not know become zero; those that we do not know must be zero. */
int evm_read_struct(void *ours, size_t size, const void *theirs, size_t first_size,
                    const char *name, envmat_error *error);
#define READ_STRUCT(ours, theirs, type, last, error)                                               \
    evm_read_struct(ours, sizeof(type), theirs, FIRST_SIZE(type, last), #type, error)

int evm_check_struct(const void *theirs, size_t first_size, const char *name, envmat_error *error);
#define CHECK_STRUCT(theirs, type, last, error)                                                    \
    evm_check_struct(theirs, FIRST_SIZE(type, last), #type, error)

/* Fills a checked struct, except for its struct_size. */
void evm_write_struct(void *theirs, const void *ours, size_t size);

#endif
