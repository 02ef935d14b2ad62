/* What stands behind every object of DeePMD-kit's C interface but the neighbour list. Its clients
 * cast a potential to its base class, so all share one type. */
#ifndef ENVMAT_DEEPMD_C_HANDLE_H
#define ENVMAT_DEEPMD_C_HANDLE_H

#include <host.h>
#include <pthread.h>

enum {
    MOST_TYPES = 128, /* of a model */
    STATE_WIDTH = 2,  /* the total charge and the spin multiplicity */
    KEPT_ENGINES = 8
};

typedef struct charge_state {
    bool given; /* or else the model's default */
    double values[STATE_WIDTH];
} charge_state;

static inline bool same_state(charge_state a, charge_state b) {
    return a.given == b.given && a.values[0] == b.values[0] && a.values[1] == b.values[1];
}

typedef struct buffer {
    void *data;
    size_t bytes;
} buffer;

enum scratch_use {
    FOR_TYPES,
    FOR_CENTRES,
    FOR_COUNTS,
    FOR_ROWS,
    FOR_FPARAM,
    FOR_APARAM,
    FOR_OWNERS,
    FOR_RESULTS,
    SCRATCH_USES
};

typedef struct handle_info {
    double rcut;
    int ntypes, nfparam, naparam, nstate;
    bool has_default_fparam, passes_messages;
    const char *type_map;
    int32_t mode, backend, device;
    /* Of a model of dipoles or polarisabilities: */
    bool tensor;
    int nvalues, nselected, selected[MOST_TYPES];
} handle_info;

typedef struct handle {
    pthread_mutex_t lock; /* over all that follows `info` */
    int nmembers;         /* 0 if the models could not be opened */
    envmat_model **models;
    handle_info info;

    charge_state state;
    struct engine *engines[KEPT_ENGINES]; /* the latest comes first */
    buffer scratch[SCRATCH_USES];
    struct {
        int64_t number; /* counts the neighbour lists */
        int natoms, nghost;
    } list;
    host_message error;
    bool error_was_read, error_was_printed, warned;
} handle;

/* How LAMMPS makes its ghosts. Swap k copies the atoms sent[k] to rank to[k], from first[k] on. */
typedef struct ghost_swaps {
    int count, ranks;
    const int *sizes, *first, *to;
    int *const *sent;
} ghost_swaps;

/* As in a DP_Nlist. Entry k of each array belongs to the atom ilist[k]. */
typedef struct neighbor_list {
    int inum;
    const int *ilist, *numneigh;
    int *const *firstneigh;
    uint32_t mask;
    const int *mapping; /* each atom's owner, or null */
    ghost_swaps swaps;
} neighbor_list;

/* These never return null. `contents` and `sizes` may be. */
handle *open_handle(const char *const *paths, int count, int gpu_rank, const char *const *contents,
                    const int *sizes);
handle *open_tensor_handle(const char *path, int gpu_rank);
handle *refused_handle(const char *function, const char *reason);
void close_handle(handle *h);

/* Takes the lock. An error stays until the client has read it and made another call. Returns
 * whether the handle has models. */
bool begin_call(handle *h);
void end_call(handle *h);
/* Returns false. */
__attribute__((format(printf, 2, 3))) bool fail(handle *h, const char *format, ...);
void refuse_call(handle *h, const char *function, const char *reason);
const char *take_error(handle *h);

/* The contents are lost if it has to grow. Fails with null. */
void *scratch(handle *h, enum scratch_use use, size_t bytes);
const char *type_map_of(const handle *h);
/* For DP_DeleteChar. The interface has no way to report that there is no memory for it. */
const char *copy_text(const char *text);
void *allocate_or_exit(size_t bytes);

#endif
