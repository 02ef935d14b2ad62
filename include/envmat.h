/* envmat: Deep Potential energies and forces, and the environment matrix, on CPUs and GPUs.
 *
 * Make a plan once and a workspace per thread or stream, then call envmat_evaluate (a trained
 * model) or envmat_compute (the environment matrix) on batches of frames. The caller owns every
 * array. In a struct that starts with struct_size, set that member to sizeof the struct; zero is
 * the default of every other member. Functions that return int give an envmat_status and, unless
 * `error` is NULL, say there what went wrong.
 *
 * Shapes: `centres` counts the atoms of a batch that have a row, `atoms` counts ghosts too, `nnei`
 * is the sum of sel, and `ncol` is 4, or 1 when radial_only. The first index names a row, which is
 * what a pitch steps over. docs/definitions.md has the formulas.
 */
#ifndef ENVMAT_H
#define ENVMAT_H

#include <stddef.h>
#include <stdint.h>

#define ENVMAT_VERSION "0.3.0"

#if defined(__GNUC__)
#define ENVMAT_API __attribute__((visibility("default")))
#else
#define ENVMAT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---------------------------------------------------------------------------------- */

enum envmat_status {
    ENVMAT_OK = 0,
    ENVMAT_PENDING = 1, /* envmat_poll only: the GPU is still working */

    /* The whole call failed. */
    ENVMAT_ERROR_PARAMETER = 10,
    ENVMAT_ERROR_BUFFER = 11, /* missing, misaligned, of the wrong size or type, or overlapping */
    ENVMAT_ERROR_HOST_MEMORY = 12,
    ENVMAT_ERROR_DEVICE_MEMORY = 13,
    ENVMAT_ERROR_NO_GPU = 14,      /* no driver, no card, or a build without CUDA */
    ENVMAT_ERROR_NO_DEVICE = 15,   /* there are GPUs, but none with that number */
    ENVMAT_ERROR_UNSUPPORTED = 16, /* by this processor or this version of the library */
    ENVMAT_ERROR_CAPTURE = 17,     /* the call cannot be part of a CUDA graph */
    ENVMAT_ERROR_CUDA = 18,        /* any other error of the CUDA runtime */
    ENVMAT_ERROR_MODEL = 19,       /* damaged, past a limit, or too rough for tables */
    ENVMAT_ERROR_FILE = 20,        /* the system could not read or write it */

    /* A fault of one frame. The rows at fault hold NaN; the other frames are valid. */
    ENVMAT_ERROR_COORDINATE = 30, /* not finite, or too many cells away */
    ENVMAT_ERROR_TYPE = 31,       /* ntypes or more */
    ENVMAT_ERROR_LIST = 32,       /* the caller's list points outside the frame or repeats itself */
    ENVMAT_ERROR_COINCIDENT = 33, /* r + protection < 1e-6 */
    ENVMAT_ERROR_CELL = 34,       /* not finite, singular or too thin */
    ENVMAT_ERROR_CUT = 35,        /* strict plans only: sel is too small */
    ENVMAT_ERROR_NOT_FINITE = 36  /* fparam or aparam, or the energy that the model gives */
};

typedef struct envmat_error {
    int64_t frame, atom, other_atom; /* each -1 where it does not apply */
    int32_t status;
    char message[292];
} envmat_error;

/* ---- Arrays ---------------------------------------------------------------------------------- */

enum envmat_dtype {
    ENVMAT_FLOAT64 = 1,
    ENVMAT_FLOAT32 = 2,
    ENVMAT_INT32 = 3,
    ENVMAT_INT64 = 4,
    ENVMAT_TEXT = 5 /* UTF-8 without a terminator; in models only */
};

enum envmat_memory {
    ENVMAT_MEMORY_AUTO = 0, /* the CUDA back end asks the runtime */
    ENVMAT_MEMORY_PAGEABLE = 1,
    ENVMAT_MEMORY_PINNED = 2,
    ENVMAT_MEMORY_DEVICE = 3,
    ENVMAT_MEMORY_MANAGED = 4
};

/* An array that is all zeros is absent. Inputs are never written to. */
typedef struct envmat_array {
    void *data;
    size_t bytes;   /* the exact size; with a pitch, the last row's padding is optional */
    size_t pitch;   /* bytes from one row to the next; 0 for packed rows */
    int32_t dtype;  /* 0 for the plan's precision, or for int32 where integers are expected */
    int32_t memory; /* an envmat_memory */
} envmat_array;

static inline envmat_array envmat_packed(const void *data, size_t bytes) {
    envmat_array array = {(void *)data, bytes, 0, 0, ENVMAT_MEMORY_AUTO};
    return array;
}

/* ---- Plans ----------------------------------------------------------------------------------- */

enum envmat_selection {
    ENVMAT_SELECT_BY_TYPE = 0, /* the nearest sel[t] of each type t */
    ENVMAT_SELECT_POOLED = 1,  /* the nearest nnei, then split by type */
    ENVMAT_SELECT_MIXED = 2    /* the nearest nnei of any type, in one section */
};

enum envmat_switch { ENVMAT_SWITCH_QUINTIC = 0, ENVMAT_SWITCH_EXPONENTIAL = 1 };

enum envmat_backend {
    ENVMAT_BACKEND_CPU = 0,
    ENVMAT_BACKEND_CUDA = 1,
    ENVMAT_BACKEND_REFERENCE = 2 /* plain and quadratic: for checking the others */
};

enum envmat_isa {
    ENVMAT_ISA_BEST = 0,
    ENVMAT_ISA_BASELINE = 1,
    ENVMAT_ISA_AVX2 = 2,
    ENVMAT_ISA_AVX512 = 3
};

typedef struct envmat_params {
    size_t struct_size;
    double rcut, rcut_smth, protection;
    const int32_t *sel; /* [ntypes], or one number for mixed selection */
    int32_t ntypes;
    int32_t selection;       /* an envmat_selection */
    int32_t switch_function; /* an envmat_switch */
    int32_t radial_only;
    int32_t strict;    /* a row that loses a neighbour to sel is a fault */
    int32_t precision; /* ENVMAT_FLOAT64 (the default) or ENVMAT_FLOAT32 */
    int32_t backend;   /* an envmat_backend */
    int32_t device;    /* CUDA device number */
    int32_t threads;   /* most host threads that a call uses; 0 for OpenMP's default */
    int32_t isa;       /* an envmat_isa; on a GPU, baseline turns off the kernels for small calls */
} envmat_params;

typedef struct envmat_plan envmat_plan; /* immutable, so threads may share it */

typedef struct envmat_plan_info {
    size_t struct_size;
    int32_t nnei, ncol, threads, isa;
    char name[128]; /* of the GPU or the instruction set */
} envmat_plan_info;

ENVMAT_API const char *envmat_version(void);
/* Counts the NVIDIA GPUs that this process may use, which is 0 on a machine that has none. If one
 * is there but its driver, or this build, cannot use it, that is ENVMAT_ERROR_NO_GPU with the
 * cause. */
ENVMAT_API int envmat_count_gpus(int32_t *count, envmat_error *error);
ENVMAT_API int envmat_plan_create(const envmat_params *params, envmat_plan **plan,
                                  envmat_error *error);
ENVMAT_API int envmat_plan_get_info(const envmat_plan *plan, envmat_plan_info *info,
                                    envmat_error *error);
ENVMAT_API void envmat_plan_destroy(envmat_plan *plan);

/* ---- Workspaces ------------------------------------------------------------------------------ */

typedef struct envmat_workspace_options {
    size_t struct_size;
    /* Most bytes of pinned memory, and as many on the device, that carry the rows of host arrays
     * to and from the GPU; 0 for 64 MiB. It is raised if it does not hold three rows. */
    size_t staging_limit;
    /* Your own allocator: both functions or neither. `memory` is pageable, pinned or device.
     * Device blocks are used and released in the order of `stream`. Return NULL on failure. */
    void *(*allocate)(void *context, size_t bytes, int32_t memory, void *stream);
    void (*release)(void *context, void *block, size_t bytes, int32_t memory, void *stream);
    void *context;
    int64_t timing; /* measure kernel_seconds and copy_seconds, at a few microseconds a call */
} envmat_workspace_options;

/* The largest batch to come. After envmat_reserve, only DPA-3 and models without sel allocate. */
typedef struct envmat_capacity {
    size_t struct_size;
    int64_t nframes;
    int64_t natoms;      /* of the whole batch, ghosts included */
    int64_t ncandidates; /* entries of a candidate list in host memory (CUDA) */
    int64_t host_arrays; /* nonzero if a batch or its outputs will be in host memory (CUDA) */
    void *stream;
} envmat_capacity;

typedef struct envmat_counters {
    size_t struct_size;
    /* Bytes held now. */
    uint64_t int_temp_bytes;    /* bins, atoms in bin order, sums of forces */
    uint64_t uint64_temp_bytes; /* rows being sorted outside on-chip memory */
    uint64_t list_bytes;        /* the GPU's copy of a host candidate list */
    uint64_t staging_bytes;     /* device copies of host arrays */
    uint64_t pinned_bytes;
    uint64_t total_bytes; /* those, bookkeeping, and blocks kept for CUDA graphs */
    /* Totals since the workspace was made. */
    uint64_t allocations, kernel_launches;
    uint64_t copies_to_device, bytes_to_device, copies_to_host, bytes_to_host;
    uint64_t prefetches, bytes_prefetched; /* managed memory sent ahead to the GPU */
    double kernel_seconds, copy_seconds;   /* of the GPU, up to the last wait; they overlap */
} envmat_counters;

typedef struct envmat_workspace envmat_workspace; /* for one thread at a time */

/* `options` may be NULL. The workspace does not need the plan afterwards. */
ENVMAT_API int envmat_workspace_create(const envmat_plan *plan,
                                       const envmat_workspace_options *options,
                                       envmat_workspace **workspace, envmat_error *error);
ENVMAT_API int envmat_reserve(envmat_workspace *workspace, const envmat_capacity *capacity,
                              envmat_error *error);
ENVMAT_API int envmat_get_counters(const envmat_workspace *workspace, envmat_counters *counters,
                                   envmat_error *error);
ENVMAT_API void envmat_workspace_destroy(envmat_workspace *workspace);

/* ---- The environment matrix ------------------------------------------------------------------ */

/* One frame in arrays of its own; see envmat_batch for their shapes. */
typedef struct envmat_frame {
    envmat_array coord, atype, cell;
} envmat_frame;

/* Possible neighbours of each centre, in any order, by their index in the frame. Give one form. */
typedef struct envmat_candidates {
    size_t struct_size;
    /* Flat: centre i has indices[offsets[i]] up to indices[offsets[i + 1]]. */
    envmat_array offsets; /* [centres + 1], int32 or int64 */
    envmat_array indices; /* int32 */
    /* LAMMPS's: centre i = ilist[k], k < inum, has numneigh[i] entries at firstneigh[i]. All of it
     * is in host memory, or all on the device. A centre left out gets a virtual atom's row. */
    int64_t inum;
    const int32_t *ilist;
    const int32_t *numneigh;
    const int32_t *const *firstneigh;
    uint32_t mask; /* the bits of an entry that are its index; 0 for all */
    /* Nonzero promises the same list as in this workspace's last call with one, so that a host
     * list need not cross to the GPU again. LAMMPS's neighbor->ago fits. */
    int32_t unchanged;
} envmat_candidates;

/* Frames lie one after another in each array: first a frame's centres, then its ghosts. */
typedef struct envmat_batch {
    size_t struct_size;
    int64_t nframes;
    int64_t natoms, nghost;      /* centres and ghosts of each frame, or for unequal frames: */
    const int64_t *frame_natoms; /* [nframes], in host memory */
    const int64_t *frame_nghost; /* [nframes], in host memory */
    envmat_array coord;          /* [atoms][3], float64 or float32, rounded to the plan's */
    envmat_array atype;          /* [atoms], int32 or int64; negative for a virtual atom */
    envmat_array cell;           /* [nframes][3][3], like coord; absent for no periodicity */
    envmat_array pbc;            /* [nframes][3], nonzero if periodic; absent for all three */
    int64_t shared_atype;        /* nonzero if atype holds one frame's types, which serve all */
    const envmat_frame *frames;  /* [nframes], in place of coord, atype and cell */
    envmat_array davg, dstd;     /* [ntypes][nnei][ncol]; absent for 0 and 1 */
    /* The library searches for neighbours, unless given candidates or finished slots. */
    const envmat_candidates *candidates;
    envmat_array nlist; /* [centres][nnei], int32 or int64; -1 for a hole */
    envmat_array shift; /* [centres][nnei][3], with nlist and a cell */
    void *stream;       /* a cudaStream_t */
} envmat_batch;

#define ENVMAT_STATISTICS_WIDTH 5

/* Each is optional. */
typedef struct envmat_outputs {
    size_t struct_size;
    envmat_array em;           /* [centres][nnei][ncol] */
    envmat_array em_deriv;     /* [centres][nnei][ncol][3], with respect to the centre */
    envmat_array rij;          /* [centres][nnei][3] */
    envmat_array nlist;        /* [centres][nnei], int32 or int64; -1 if unused */
    envmat_array shift;        /* [centres][nnei][3], int32 */
    envmat_array sw;           /* [centres][nnei] */
    envmat_array ntype;        /* [centres][nnei], int32; ntypes if unused */
    envmat_array frame_status; /* [nframes], an envmat_status each */
    /* [ntypes][ENVMAT_STATISTICS_WIDTH], float64. Start from zeros: a call adds its sound frames.
     */
    envmat_array statistics;
} envmat_outputs;

/* Like every call on a batch, it only enqueues if all arrays are in device or managed memory, and
 * envmat_wait then returns the frames' faults. Otherwise it returns when the results are there. */
ENVMAT_API int envmat_compute(envmat_workspace *workspace, const envmat_batch *batch,
                              const envmat_outputs *outputs, envmat_error *error);

/* What the searches saw since the workspace's last envmat_wait or envmat_poll. */
typedef struct envmat_report {
    size_t struct_size;
    int32_t *max_neighbors_by_type; /* yours, [ntypes] in host memory, or NULL */
    int64_t max_neighbors;          /* within rcut of one centre, of all types together */
    int64_t cut_rows;               /* rows that lost a neighbour to sel */
    double min_distance;            /* infinite, and the next three -1, if no pair is within rcut */
    int64_t min_frame, min_atom, min_other_atom;
    /* Centres of a potential whose neighbours were too close or too dense for its fast way. They
     * are as accurate as the others, but far slower. Each member of an ensemble counts its own. */
    int64_t crowded_rows;
    int64_t list_builds; /* frames for which a potential's lists with a skin were made anew */
} envmat_report;

/* Waits for the workspace's calls and for `stream`, returns the first fault that no call has
 * returned yet, and starts the report anew. `report` may be NULL. */
ENVMAT_API int envmat_wait(envmat_workspace *workspace, void *stream, envmat_report *report,
                           envmat_error *error);
/* The same, but returns ENVMAT_PENDING and changes nothing where envmat_wait would block. */
ENVMAT_API int envmat_poll(envmat_workspace *workspace, void *stream, envmat_report *report,
                           envmat_error *error);

/* Turns outputs.statistics into davg and dstd, [ntypes][nnei][ncol]. All are in host memory. */
ENVMAT_API int envmat_finish_statistics(const envmat_plan *plan, envmat_array statistics,
                                        envmat_array davg, envmat_array dstd, envmat_error *error);

/* ---- Forces and gradients --------------------------------------------------------------------
 * Pass the batch and the outputs of the envmat_compute before. Of the batch these calls read the
 * sizes, atype, dstd and stream; of the outputs nlist and rij. The two force calls use em_deriv if
 * it is there, and then need rij only for virials. Absent gradients count as zero.
 *
 * Without em_deriv, the batch must have the dstd that envmat_compute had, or the result is wrong. A
 * workspace refuses the call only if it can tell: when its own latest envmat_compute wrote that
 * nlist and rij. */

typedef struct envmat_forces_args {
    size_t struct_size;
    envmat_array net_deriv;    /* in: dE/d em, [centres][nnei][ncol] */
    envmat_array force;        /* out: [atoms][3] */
    envmat_array virial;       /* out: [nframes][3][3] */
    envmat_array atom_virial;  /* out: [atoms][3][3] */
    envmat_array frame_status; /* out: [nframes] */
    int32_t accumulate;        /* add to the three results instead of overwriting them */
    int32_t deterministic;     /* the same bits on every run and for any number of threads */
} envmat_forces_args;

typedef struct envmat_forces_grad_args {
    size_t struct_size;
    envmat_array grad_force;     /* in: [atoms][3] */
    envmat_array grad_virial;    /* in: [nframes][3][3] */
    envmat_array grad_net_deriv; /* out: [centres][nnei][ncol] */
    envmat_array frame_status;   /* out: [nframes] */
} envmat_forces_grad_args;

/* Per slot, y = (em, rij, sw) is a function of the displacement d, with Jacobian J. */
typedef struct envmat_backward_args {
    size_t struct_size;
    envmat_array grad_em, grad_rij, grad_sw; /* in: g, shaped like y */
    envmat_array grad_d;                     /* out: J^T g, [centres][nnei][3] */
    envmat_array frame_status;               /* out: [nframes] */
} envmat_backward_args;

typedef struct envmat_double_backward_args {
    size_t struct_size;
    envmat_array grad_em, grad_sw; /* in: g; its rij part has no effect here */
    envmat_array grad_grad_d;      /* in: h, [centres][nnei][3] */
    envmat_array grad_grad_em, grad_grad_rij, grad_grad_sw; /* out: J h, shaped like y */
    envmat_array grad_d;       /* out: d(h . J^T g) / d d, [centres][nnei][3] */
    envmat_array frame_status; /* out: [nframes] */
} envmat_double_backward_args;

ENVMAT_API int envmat_forces(envmat_workspace *workspace, const envmat_batch *batch,
                             const envmat_outputs *outputs, const envmat_forces_args *args,
                             envmat_error *error);
ENVMAT_API int envmat_forces_grad(envmat_workspace *workspace, const envmat_batch *batch,
                                  const envmat_outputs *outputs,
                                  const envmat_forces_grad_args *args, envmat_error *error);
ENVMAT_API int envmat_backward(envmat_workspace *workspace, const envmat_batch *batch,
                               const envmat_outputs *outputs, const envmat_backward_args *args,
                               envmat_error *error);
ENVMAT_API int envmat_double_backward(envmat_workspace *workspace, const envmat_batch *batch,
                                      const envmat_outputs *outputs,
                                      const envmat_double_backward_args *args, envmat_error *error);

/* ---- Trained models --------------------------------------------------------------------------
 * A model is a set of named arrays, in memory as in a file. docs/model-file.md lists the names. */

typedef struct envmat_model_array {
    const char *name;
    const void *data; /* packed, with the last index fastest */
    int32_t dtype;    /* an envmat_dtype */
    int32_t rank;     /* 0 to 4 */
    int64_t shape[4];
} envmat_model_array;

typedef struct envmat_model envmat_model; /* the networks as trained; immutable */

/* Copies the arrays. */
ENVMAT_API int envmat_model_create(const envmat_model_array *arrays, int64_t count,
                                   envmat_model **model, envmat_error *error);
ENVMAT_API int envmat_model_load(const char *path, envmat_model **model, envmat_error *error);
/* The file appears whole or not at all. */
ENVMAT_API int envmat_model_save(const envmat_model *model, const char *path, envmat_error *error);
/* The model's arrays, which live as long as it does. Returns how many there are. */
ENVMAT_API int64_t envmat_model_arrays(const envmat_model *model,
                                       const envmat_model_array **arrays);
/* In words, for messages: "an energy", "a dipole" and so on. */
ENVMAT_API const char *envmat_model_gives(const envmat_model *model);

/* The most columns that it asks a host to exchange; 0 unless its atoms pass messages. */
ENVMAT_API int32_t envmat_model_exchange_width(const envmat_model *model);

ENVMAT_API void envmat_model_destroy(envmat_model *model);

/* ---- Potentials ------------------------------------------------------------------------------
 * A potential is a plan that holds a model, made ready for one back end. It takes the functions of
 * any plan, and its workspaces take envmat_evaluate. Its precision is float64 in both modes. */

enum envmat_mode {
    ENVMAT_MODE_FLOAT64 = 0,
    ENVMAT_MODE_MIXED = 1,     /* float32 wherever that keeps errors below 1e-4 */
    ENVMAT_MODE_AS_TRAINED = 2 /* mixed for each member that was trained in float32 */
};

typedef struct envmat_potential_params {
    size_t struct_size;
    const envmat_model *model; /* not needed afterwards */
    int32_t mode;              /* an envmat_mode */
    int32_t strict;            /* this and the next four as in envmat_params */
    int32_t backend, device, threads, isa;
    int64_t chunk_atoms; /* most centres that are worked on at once; 0 lets the library choose */
    /* The model's types that will occur, each once; NULL for all. Time and memory follow these, and
     * atype, the report and the info count in this list. */
    const int32_t *types; /* [ntypes] */
    /* An ensemble's further members. Types are matched by name, or without names by number. */
    const envmat_model *const *others; /* [nothers] */
    int32_t ntypes, nothers;
    /* For a model that is conditioned on them: the total charge and the spin multiplicity of all
     * frames, as whole numbers. NULL for the model's default. */
    const double *charge_spin; /* [2] */
    /* In Å. Above 0, a GPU keeps lists of the atoms within rcut plus this from call to call, which
     * pays if atoms move little in between. Each call checks them, so results are as without. */
    double skin;
} envmat_potential_params;

/* What a model gives. All but the first are values: some numbers for each centre, and their sum. */
enum envmat_quantity {
    ENVMAT_QUANTITY_ENERGY = 0,
    ENVMAT_QUANTITY_DIPOLE = 1,
    ENVMAT_QUANTITY_POLAR = 2, /* a polarisability, [3][3] */
    ENVMAT_QUANTITY_DOS = 3,   /* a density of states */
    ENVMAT_QUANTITY_PROPERTY = 4
};

typedef struct envmat_potential_info {
    size_t struct_size;
    /* These two live as long as the plan. */
    const char *type_map; /* names with a space between them, or "" */
    const int32_t *sel;   /* [ntypes]: the most neighbours of each type that count; 0 if all do */
    double rcut;          /* the largest of any part or member */
    int32_t ntypes, nfparam, naparam;
    int32_t ndescriptor;              /* numbers in a centre's descriptor */
    int32_t channels, model_channels; /* of the embedding: as it is run, and as it was trained */
    int64_t table_bytes;
    /* Against the networks themselves in float64, on made-up surroundings: the largest error of a
     * centre's energy, and of a force over the larger of 1 and the probe's largest force. */
    double energy_error, force_error;
    /* In a compressed model, a pair closer than this may lie beyond the tables that the file holds,
     * which then go on in a straight line. 0 for other models. */
    double table_distance;
    int64_t nmembers; /* 1, or more for an ensemble */
    int32_t mode;     /* the first member's; never ENVMAT_MODE_AS_TRAINED */
    int32_t takes_charge_spin;
    const int32_t *selected; /* [ntypes]: 0 for a type whose values are zeros; NULL for an energy */
    int32_t quantity;        /* an envmat_quantity */
    int32_t nvalues;         /* of each centre; 0 for an energy */
    int64_t intensive;       /* a frame's value is the mean of its selected centres, not the sum */
} envmat_potential_info;

/* The columns of `deviation`, in the order of DeePMD-kit's table. */
enum envmat_deviation {
    ENVMAT_DEVIATION_MAX_VIRIAL = 0,
    ENVMAT_DEVIATION_MIN_VIRIAL = 1,
    ENVMAT_DEVIATION_MEAN_VIRIAL = 2,
    ENVMAT_DEVIATION_MAX_FORCE = 3,
    ENVMAT_DEVIATION_MIN_FORCE = 4,
    ENVMAT_DEVIATION_MEAN_FORCE = 5,
    ENVMAT_DEVIATION_ENERGY = 6,
    ENVMAT_DEVIATION_WIDTH = 7
};

/* What a model whose atoms pass messages asks of its host between two layers. */
typedef struct envmat_exchange {
    size_t struct_size;
    envmat_array rows; /* in and out: [atoms][width] on the host, packed, float64 or float32 */
    int32_t width;
    /* 0: copy to each ghost its owner's row. 1: add each ghost's row to its owner's. */
    int32_t reverse;
} envmat_exchange;

/* Each array is optional, and all but frame_status and mapping are float64. */
typedef struct envmat_evaluate_args {
    size_t struct_size;
    envmat_array fparam;       /* in: [nframes][nfparam]; absent for the model's default */
    envmat_array aparam;       /* in: [centres][naparam]; likewise */
    envmat_array energy;       /* out: [nframes] */
    envmat_array force;        /* out: [atoms][3] */
    envmat_array virial;       /* out: [nframes][3][3] */
    envmat_array atom_energy;  /* out: [centres] */
    envmat_array atom_virial;  /* out: [atoms][3][3] */
    envmat_array descriptor;   /* out: [centres][ndescriptor] */
    envmat_array frame_status; /* out: [nframes] */
    int32_t accumulate;        /* add to energies, forces and virials instead of overwriting them */
    int32_t deterministic;     /* the same bits on every run, for any threads and chunk_atoms */
    /* The results above are the first member's. An ensemble's others run only for one of these,
     * which are never added to. The last two need frames without ghosts. */
    envmat_array member_energy;  /* out: [nframes][nmembers] */
    envmat_array member_force;   /* out: [atoms][nmembers][3] */
    envmat_array member_virial;  /* out: [nframes][nmembers][3][3] */
    envmat_array deviation;      /* out: [nframes][ENVMAT_DEVIATION_WIDTH] */
    envmat_array atom_deviation; /* out: [centres], of the force */
    /* Above 0, the deviations of forces, or of the virial, are divided by this plus the length of
     * the members' mean. */
    double relative, relative_virial;
    /* Nonzero lets a call with host arrays return while the GPU works, so that the host can do
     * something else. Its inputs must be ready, and all arrays must stay as they are, until
     * envmat_wait or envmat_poll has brought the results. The faults may come from either call. */
    int64_t deferred;
    /* For a model that gives values. These are never added to. */
    envmat_array value;      /* out: [nframes][nvalues] */
    envmat_array atom_value; /* out: [centres][nvalues] */
    /* Such a model has energies, forces and virials only with these weights: a centre's energy is
     * then their product with its values. So a single 1 gives the derivatives of one component. */
    envmat_array value_weights; /* in: [nframes][nvalues] */
    /* With ghosts, a model whose atoms pass messages needs `mapping` or `exchange`. Other models
     * ignore both. The first gives each ghost the centre of its frame that it copies. */
    envmat_array mapping; /* in: int32 [atoms] */
    /* For one frame that is part of a larger system. It is called on the caller's thread, equally
     * often and in the same order for all parts that ask for the same results, even empty ones. */
    void (*exchange)(void *context, const envmat_exchange *what);
    void *exchange_context;
} envmat_evaluate_args;

ENVMAT_API int envmat_potential_create(const envmat_potential_params *params, envmat_plan **plan,
                                       envmat_error *error);
ENVMAT_API int envmat_potential_get_info(const envmat_plan *plan, envmat_potential_info *info,
                                         envmat_error *error);
/* Takes a batch as envmat_compute does, but no davg or dstd. With DPA-3, it waits for the GPU. */
ENVMAT_API int envmat_evaluate(envmat_workspace *workspace, const envmat_batch *batch,
                               const envmat_evaluate_args *args, envmat_error *error);

/* ---- Buffers, without a CUDA header ---------------------------------------------------------- */

/* `memory` 0 is the back end's own: device for a CUDA plan, pageable for the others. */
ENVMAT_API int envmat_array_alloc(const envmat_plan *plan, int32_t memory, size_t bytes,
                                  envmat_array *array, envmat_error *error);
/* Frees what envmat_array_alloc gave, and makes the array absent. */
ENVMAT_API void envmat_array_free(const envmat_plan *plan, envmat_array *array);
/* Copies `rows` rows of `row_bytes` after the work in `stream`, and returns when they are there. */
ENVMAT_API int envmat_array_copy(const envmat_plan *plan, envmat_array to, envmat_array from,
                                 int64_t rows, size_t row_bytes, void *stream, envmat_error *error);

#ifdef __cplusplus
}
#endif

#endif
