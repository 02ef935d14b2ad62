/* Uses every function of release 0.2.0, through its header. The program of 0.1.0 serves for the
 * environment matrix, and is compiled here with this header's structs, which have grown.
 *
 * The model's embedding is G = s and its fitting network is E = w D + fparam. On two atoms that are
 * r apart, with a switch of 1, D = 2 / r^4, so all results can be worked out by hand.
 */
#include "envmat.h"

#define main environment_matrix
#include "../0.1.0/program.c"
#undef main

#define REALS(name, values, rank, ...)                                                             \
    {                                                                                              \
        name, values, ENVMAT_FLOAT64, rank, {                                                      \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define INTEGERS(name, values, rank, ...)                                                          \
    {                                                                                              \
        name, values, ENVMAT_INT32, rank, {                                                        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define TEXT(name, text)                                                                           \
    {                                                                                              \
        name, text, ENVMAT_TEXT, 1, {                                                              \
            sizeof text - 1                                                                        \
        }                                                                                          \
    }

static int close_to(double actual, double expected) {
    return fabs(actual - expected) < 1e-4;
}

static envmat_model *make_model(double w) {
    const double rcut = 6, rcut_smth = 3, zeros[4] = {0}, ones[4] = {1, 1, 1, 1}, last[2] = {w, 1};
    const int32_t zero = 0, one = 1;
    const envmat_model_array arrays[] = {
        TEXT("type_map", "Cu"),
        TEXT("descriptor.0.kind", "se_e2_a"),
        TEXT("descriptor.0.selection", "by_type"),
        REALS("descriptor.0.rcut", &rcut, 0, 0),
        REALS("descriptor.0.rcut_smth", &rcut_smth, 0, 0),
        INTEGERS("descriptor.0.sel", &one, 1, 1),
        INTEGERS("descriptor.0.axis_neuron", &one, 0, 0),
        REALS("descriptor.0.davg", zeros, 2, 1, 4),
        REALS("descriptor.0.dstd", ones, 2, 1, 4),
        INTEGERS("descriptor.0.network", &zero, 2, 1, 1),
        REALS("descriptor.0.embedding.0.0.weight", ones, 2, 1, 1),
        INTEGERS("fitting.network", &zero, 1, 1),
        REALS("fitting.0.0.weight", last, 2, 2, 1),
        REALS("fparam.mean", zeros, 1, 1),
        REALS("fparam.scale", ones, 1, 1),
    };
    const int64_t count = sizeof arrays / sizeof *arrays;
    envmat_model *made = NULL, *loaded = NULL;
    const envmat_model_array *back = NULL;
    EXPECT(!envmat_model_create(arrays, count, &made, &error));
    EXPECT(!envmat_model_save(made, "model.envmat", &error));
    EXPECT(!envmat_model_load("model.envmat", &loaded, &error));
    EXPECT(envmat_model_arrays(loaded, &back) == count && !strcmp(back->name, "type_map"));
    envmat_model_destroy(made);
    return loaded;
}

static void evaluate(int32_t backend, int32_t mode) {
    envmat_model *model = make_model(1), *other = make_model(3);
    const envmat_model *others[] = {other};
    const int32_t types[] = {0};
    envmat_plan *plan = NULL;
    envmat_workspace *ws = NULL;
    EXPECT(!envmat_potential_create(GUARDED(envmat_potential_params, .model = model, .mode = mode,
                                            .strict = 1, .backend = backend, .types = types,
                                            .ntypes = 1, .others = others, .nothers = 1),
                                    &plan, &error));
    envmat_model_destroy(model);
    envmat_model_destroy(other);
    envmat_potential_info *info = GUARDED(envmat_potential_info, .rcut = 0);
    EXPECT(!envmat_potential_get_info(plan, info, &error) && !strcmp(info->type_map, "Cu"));
    EXPECT(info->sel[0] == 1 && info->rcut == 6 && info->nfparam == 1 && info->nmembers == 2);
    EXPECT(!envmat_workspace_create(plan, NULL, &ws, &error));

    double fparam[1] = {10}, energy[1], force[2][3], virial[3][3], atom_energy[2], descriptor[2];
    double member_energy[2], deviation[ENVMAT_DEVIATION_WIDTH];
    envmat_batch *batch = GUARDED(envmat_batch, .nframes = 1, .natoms = 2, .coord = WHOLE(coord),
                                  .atype = WHOLE(atype));
    envmat_evaluate_args *args =
        GUARDED(envmat_evaluate_args, .fparam = WHOLE(fparam), .energy = WHOLE(energy),
                .force = WHOLE(force), .virial = WHOLE(virial), .atom_energy = WHOLE(atom_energy),
                .descriptor = WHOLE(descriptor), .member_energy = WHOLE(member_energy),
                .deviation = WHOLE(deviation), .deterministic = 1);
    EXPECT(!envmat_evaluate(ws, batch, args, &error));
    EXPECT(close_to(energy[0], 20.25) && close_to(atom_energy[1], 10.125));
    EXPECT(close_to(force[1][0], 0.5) && close_to(virial[0][0], 1));
    EXPECT(close_to(descriptor[0], 0.125) && close_to(member_energy[1], 20.75));
    EXPECT(close_to(deviation[ENVMAT_DEVIATION_MAX_FORCE], 0.5));
    fparam[0] = NAN;
    EXPECT(envmat_evaluate(ws, batch, args, &error) == ENVMAT_ERROR_NOT_FINITE);
    envmat_workspace_destroy(ws);
    envmat_plan_destroy(plan);
}

static void check_rooms(void) {
    for (size_t k = 0; k < nstructs; ++k)
        for (size_t byte = used[k]; byte < ROOM; ++byte)
            EXPECT(rooms[k][byte] == FILLER);
    nstructs = 0;
}

int main(void) {
    evaluate(ENVMAT_BACKEND_CPU, ENVMAT_MODE_FLOAT64);
    evaluate(ENVMAT_BACKEND_CPU, ENVMAT_MODE_MIXED);
    evaluate(ENVMAT_BACKEND_REFERENCE, ENVMAT_MODE_FLOAT64);
    check_rooms();
    use(ENVMAT_BACKEND_CPU);
    check_rooms();
    puts(envmat_version());
}
