/* DP_DeepTensor. Forces and virials have a block for each of the tensor's values. */
#include "evaluate.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_VALUES = 9 };

/* Each is optional. */
typedef struct tensor_results {
    void *total, *force, *virial, *atom_virial;
    bool by_atom;
    int *size; /* of the values of the selected local atoms */
} tensor_results;

static void *block_of(const request *r, void *blocks, size_t k, size_t width) {
    return blocks ? (char *)blocks + k * width * r->real_bytes : NULL;
}

static bool is_selected(const handle *h, int type) {
    for (int k = 0; k < h->info.nselected; ++k)
        if (h->info.selected[k] == type) return true;
    return false;
}

/* Clients free the array with delete[], which C++ runtimes pass on to free. */
static void *select_values(const handle *h, const request *r, size_t natoms, int *size) {
    const size_t width = h->info.nvalues;
    void *selected = allocate_or_exit(natoms * width * r->real_bytes);
    size_t count = 0;
    for (size_t i = 0; i < natoms; ++i)
        for (size_t k = 0; k < width && is_selected(h, r->atype[i]); ++k, ++count)
            fill_reals(r, selected, count, count + 1, r->atom_value[i * width + k]);
    if (size) *size = (int)count;
    return selected;
}

/* Returns the atoms' values, if they are wanted. */
static void *run_tensor(handle *h, request r, tensor_results out) {
    const size_t width = h->info.nvalues;
    const int centres = r.nghost < 0 || r.nghost > r.natoms ? 0 : r.natoms - r.nghost;
    const bool derives = out.force || out.virial || out.atom_virial;
    double total[MOST_VALUES] = {0};
    r.nframes = 1;
    r.value = total;
    r.atom_value = out.by_atom ? allocate_or_exit(centres * width * sizeof(double)) : NULL;
    bool sound = true;
    for (size_t k = 0; k == 0 || (derives && k < width); ++k) {
        double weights[MOST_VALUES] = {0};
        request one = r;
        weights[k] = 1;
        one.ago = (int)k;
        one.weights = weights;
        one.force = block_of(&r, width ? out.force : NULL, k, 3 * (size_t)r.natoms);
        one.virial = block_of(&r, width ? out.virial : NULL, k, 9);
        one.atom_virial = block_of(&r, width ? out.atom_virial : NULL, k, 9 * (size_t)r.natoms);
        sound &= evaluate(h, &one);
    }
    for (size_t k = 0; k < width; ++k)
        fill_reals(&r, out.total, k, k + 1, sound ? total[k] : NAN);
    if (out.size) *out.size = 0;
    void *by_atom = out.by_atom && sound ? select_values(h, &r, centres, out.size) : NULL;
    free(r.atom_value);
    return by_atom;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types */
#define ATOMS(real) int natoms, const real *coord, const int *atype, const real *cell
#define LIST int nghost, const neighbor_list *list
#define REQUEST(has_list, ghosts, rows)                                                            \
    ((request){.real_bytes = sizeof *coord,                                                        \
               .natoms = natoms,                                                                   \
               .coord = coord,                                                                     \
               .atype = atype,                                                                     \
               .cell = cell,                                                                       \
               .listed = has_list,                                                                 \
               .nghost = ghosts,                                                                   \
               .list = rows})
#define ALL(real)                                                                                  \
    real *total, real *force, real *virial, real **by_atom, real *atom_virial, int *size
#define RUN(frame, total, force, virial, atom_virial)                                              \
    const tensor_results out = {total, force, virial, atom_virial, by_atom != NULL, size};         \
    void *found = run_tensor(h, frame, out);                                                       \
    if (by_atom) *by_atom = found

#define COMPUTE(f, real)                                                                           \
    ENVMAT_API void DP_DeepTensorComputeTensor##f(handle *h, ATOMS(real), real **by_atom,          \
                                                  int *size) {                                     \
        RUN(REQUEST(false, 0, NULL), NULL, NULL, NULL, NULL);                                      \
    }                                                                                              \
    ENVMAT_API void DP_DeepTensorComputeTensorNList##f(handle *h, ATOMS(real), LIST,               \
                                                       real **by_atom, int *size) {                \
        RUN(REQUEST(true, nghost, list), NULL, NULL, NULL, NULL);                                  \
    }                                                                                              \
    ENVMAT_API void DP_DeepTensorCompute##f(handle *h, ATOMS(real), ALL(real)) {                   \
        RUN(REQUEST(false, 0, NULL), total, force, virial, atom_virial);                           \
    }                                                                                              \
    ENVMAT_API void DP_DeepTensorComputeNList##f(handle *h, ATOMS(real), LIST, ALL(real)) {        \
        RUN(REQUEST(true, nghost, list), total, force, virial, atom_virial);                       \
    }

#define GETTER(type, name, value)                                                                  \
    ENVMAT_API type DP_DeepTensor##name(handle *h) {                                               \
        return value;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

COMPUTE(, double)
COMPUTE(f, float)
GETTER(double, GetCutoff, h->info.rcut)
GETTER(int, GetNumbTypes, h->info.ntypes)
GETTER(int, GetOutputDim, h->info.nvalues)
GETTER(int *, GetSelTypes, h->info.selected)
GETTER(int, GetNumbSelTypes, h->info.nselected)
GETTER(const char *, GetTypeMap, type_map_of(h))
GETTER(const char *, CheckOK, take_error(h))

ENVMAT_API handle *DP_NewDeepTensor(const char *path) {
    return open_tensor_handle(path, 0);
}

ENVMAT_API handle *DP_NewDeepTensorWithParam(const char *path, int gpu_rank, const char *scope) {
    if (scope && *scope)
        return refused_handle("DP_NewDeepTensorWithParam with a name scope",
                              "envmat does not run DPLR");
    return open_tensor_handle(path, gpu_rank);
}

ENVMAT_API void DP_DeleteDeepTensor(handle *h) {
    close_handle(h);
}
