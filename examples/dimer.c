#include <envmat.h>
#include <stdio.h>

int main(void) {
    double coord[2][3] = {{0, 0, 0}, {2.3, 0, 0}}, energy = 0, force[2][3];
    int32_t atype[2] = {0, 0};
    envmat_batch batch = {sizeof batch, .nframes = 1, .natoms = 2,
                          .coord = envmat_packed(coord, sizeof coord),
                          .atype = envmat_packed(atype, sizeof atype)};
    envmat_evaluate_args args = {sizeof args, .energy = envmat_packed(&energy, sizeof energy),
                                 .force = envmat_packed(force, sizeof force)};
    envmat_model *model = NULL;
    envmat_plan *plan = NULL;
    envmat_workspace *workspace = NULL;
    envmat_error error;
    envmat_model_load("data/copper/model.envmat", &model, &error);
    envmat_potential_params params = {sizeof params, .model = model};
    if (error.status || envmat_potential_create(&params, &plan, &error) ||
        envmat_workspace_create(plan, NULL, &workspace, &error) ||
        envmat_evaluate(workspace, &batch, &args, &error))
        fprintf(stderr, "%s\n", error.message);
    else
        printf("A copper dimer: %.4f eV, %.4f eV/A\n", energy, force[0][0]);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    envmat_model_destroy(model);
    return error.status;
}
