/* Checks on the contents of arrays that the host can read. They run before anything is written. */
#ifndef ENVMAT_API_HOST_CHECKS_H
#define ENVMAT_API_HOST_CHECKS_H

#include "api/backend.h"

/* `id` is IN_DAVG or IN_DSTD, which may be absent. */
int evm_check_norm(const job *job, int id, envmat_error *error);

/* Each ghost that is not virtual must copy a centre of its type. */
int evm_check_mapping(const job *job, envmat_error *error);
int evm_refuse_owner(int64_t frame, int32_t ghost, envmat_error *error);

/* Fills a row_listing for each row from LAMMPS's ilist. */
int evm_mark_listed_rows(const job *job, uint8_t *listing, envmat_error *error);

#endif
