#include <envmat.h>
#include <stdio.h>

int main(void) {
    double coord[3][3] = {{0, 0, 0}, {0.96, 0, 0}, {-0.24, 0.93, 0}}, em[3][6][4];
    int32_t atype[3] = {0, 1, 1}, sel[2] = {2, 4};
    envmat_params params = {sizeof params, .rcut = 6, .rcut_smth = 0.5, .sel = sel, .ntypes = 2};
    envmat_batch batch = {sizeof batch, .nframes = 1, .natoms = 3,
                          .coord = envmat_packed(coord, sizeof coord),
                          .atype = envmat_packed(atype, sizeof atype)};
    envmat_outputs outputs = {sizeof outputs, .em = envmat_packed(em, sizeof em)};
    envmat_plan *plan = NULL;
    envmat_workspace *workspace = NULL;
    envmat_error error;
    if (envmat_plan_create(&params, &plan, &error) ||
        envmat_workspace_create(plan, NULL, &workspace, &error) ||
        envmat_compute(workspace, &batch, &outputs, &error))
        fprintf(stderr, "%s\n", error.message);
    else
        printf("s(r) from O to its nearest H: %.4f\n", em[0][2][0]);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    return error.status;
}
