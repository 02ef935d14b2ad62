/* DP_DeepPot and DP_DeepPotModelDevi, with their base classes. The Compute functions differ only in
 * their groups of arguments, so each group below is a list of parameters and the members of a
 * request that it sets. */
#include "evaluate.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types */
#define ATOMS(real) int natoms, const real *coord, const int *atype, const real *cell
#define SET_ATOMS                                                                                  \
    .real_bytes = sizeof *coord, .natoms = natoms, .coord = coord, .atype = atype, .cell = cell
#define LIST int nghost, const neighbor_list *list, int ago
#define SET_LIST .listed = true, .nghost = nghost, .list = list, .ago = ago
#define PARAMETERS(real) const real *fparam, const real *aparam
#define SET_PARAMETERS .nframes = nframes, .fparam = fparam, .aparam = aparam
#define RESULTS(real)                                                                              \
    double *energy, real *force, real *virial, real *atom_energy, real *atom_virial
#define RUN(...)                                                                                   \
    evaluate(h, &(request){SET_ATOMS, .energy = energy, .force = force, .virial = virial,          \
                           .atom_energy = atom_energy, .atom_virial = atom_virial, __VA_ARGS__})

#define COMPUTE(Name, f, real, ensemble)                                                           \
    ENVMAT_API void Name##f(handle *h, ATOMS(real), RESULTS(real)) {                               \
        RUN(.of_ensemble = ensemble, .nframes = 1);                                                \
    }                                                                                              \
    ENVMAT_API void Name##f##2(handle * h, int nframes, ATOMS(real), PARAMETERS(real),             \
                               RESULTS(real)) {                                                    \
        RUN(.of_ensemble = ensemble, SET_PARAMETERS);                                              \
    }                                                                                              \
    ENVMAT_API void Name##f##3(handle * h, int nframes, ATOMS(real), PARAMETERS(real),             \
                               const real *state, RESULTS(real)) {                                 \
        RUN(.of_ensemble = ensemble, SET_PARAMETERS, .charge_spin = state);                        \
    }                                                                                              \
    ENVMAT_API void Name##NList##f(handle *h, ATOMS(real), LIST, RESULTS(real)) {                  \
        RUN(.of_ensemble = ensemble, SET_LIST, .nframes = 1);                                      \
    }                                                                                              \
    ENVMAT_API void Name##NList##f##2(handle * h, int nframes, ATOMS(real), LIST,                  \
                                      PARAMETERS(real), RESULTS(real)) {                           \
        RUN(.of_ensemble = ensemble, SET_LIST, SET_PARAMETERS);                                    \
    }                                                                                              \
    ENVMAT_API void Name##NList##f##3(handle * h, int nframes, ATOMS(real), LIST,                  \
                                      PARAMETERS(real), const real *state, RESULTS(real)) {        \
        RUN(.of_ensemble = ensemble, SET_LIST, SET_PARAMETERS, .charge_spin = state);              \
    }

#define COMPUTE_MIXED(f, real)                                                                     \
    ENVMAT_API void DP_DeepPotComputeMixedType##f(handle *h, int nframes, ATOMS(real),             \
                                                  PARAMETERS(real), RESULTS(real)) {               \
        RUN(.types_by_frame = true, SET_PARAMETERS);                                               \
    }

#define GETTER(type, name, value)                                                                  \
    ENVMAT_API type name(handle *h) {                                                              \
        (void)h;                                                                                   \
        return value;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define BASE_CLASS(Class)                                                                          \
    GETTER(double, DP_##Class##GetCutoff, h->info.rcut)                                            \
    GETTER(int, DP_##Class##GetNumbTypes, h->info.ntypes)                                          \
    GETTER(int, DP_##Class##GetNumbTypesSpin, 0)                                                   \
    GETTER(int, DP_##Class##GetDimFParam, h->info.nfparam)                                         \
    GETTER(int, DP_##Class##GetDimAParam, h->info.naparam)                                         \
    GETTER(bool, DP_##Class##IsAParamNAll, false)                                                  \
    GETTER(bool, DP_##Class##HasDefaultFParam, h->info.has_default_fparam)                         \
    GETTER(const char *, DP_##Class##CheckOK, take_error(h))                                       \
    ENVMAT_API void DP_Delete##Class(handle *h) {                                                  \
        close_handle(h);                                                                           \
    }

#define POTENTIAL_CLASS(Class, ensemble)                                                           \
    BASE_CLASS(Class)                                                                              \
    COMPUTE(DP_##Class##Compute, , double, ensemble)                                               \
    COMPUTE(DP_##Class##Compute, f, float, ensemble)                                               \
    GETTER(int, DP_##Class##GetDimChgSpin, h->info.nstate)                                         \
    ENVMAT_API void DP_##Class##SetChargeSpin(handle *h, const double *values, int count) {        \
        set_state(h, values, count);                                                               \
    }

static void set_state(handle *h, const double *values, int count) {
    if (begin_call(h)) {
        if (count != h->info.nstate || (count && !values))
            fail(h, "charge_spin has %d values, but the model takes %d", values ? count : 0,
                 h->info.nstate);
        else if (count)
            h->state = (charge_state){true, {values[0], values[1]}};
    }
    end_call(h);
}

BASE_CLASS(DeepBaseModel)
BASE_CLASS(DeepBaseModelDevi)
POTENTIAL_CLASS(DeepPot, false)
POTENTIAL_CLASS(DeepPotModelDevi, true)
COMPUTE_MIXED(, double)
COMPUTE_MIXED(f, float)
GETTER(const char *, DP_DeepBaseModelGetTypeMap, type_map_of(h))
GETTER(const char *, DP_DeepPotGetTypeMap, type_map_of(h))
GETTER(bool, DP_DeepPotSupportsDeviceEdgeInference, false)
GETTER(bool, DP_DeepPotUsesFP32EdgeVectors, false)
GETTER(bool, DP_DeepPotUsesCanonicalGraphInference, false)

ENVMAT_API handle *DP_NewDeepPot(const char *path) {
    return open_handle(&path, 1, 0, NULL, NULL);
}

ENVMAT_API handle *DP_NewDeepPotWithParam(const char *path, int gpu_rank, const char *content) {
    if (content && *content)
        return refused_handle("DP_NewDeepPotWithParam with a file's content",
                              "that needs a length, so call DP_NewDeepPotWithParam2");
    return open_handle(&path, 1, gpu_rank, NULL, NULL);
}

ENVMAT_API handle *DP_NewDeepPotWithParam2(const char *path, int gpu_rank, const char *content,
                                           int size) {
    return open_handle(&path, 1, gpu_rank, &content, &size);
}

ENVMAT_API handle *DP_NewDeepPotModelDevi(const char **paths, int count) {
    return open_handle(paths, count, 0, NULL, NULL);
}

ENVMAT_API handle *DP_NewDeepPotModelDeviWithParam(const char **paths, int count, int gpu_rank,
                                                   const char **contents, int ncontents,
                                                   const int *sizes) {
    if (ncontents && ncontents != count)
        return refused_handle("DP_NewDeepPotModelDeviWithParam with some files' contents",
                              "give those of all models, or of none");
    return open_handle(paths, count, gpu_rank, ncontents ? contents : NULL, sizes);
}
