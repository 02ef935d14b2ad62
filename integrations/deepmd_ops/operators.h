// DeePMD-kit's operators for either precision and device. Reals are of the Kind's precision.
#pragma once

#include "context.h"
#include "deepmd_types.h"

namespace adapter {

struct Sizes {
    int nframes, nloc, nall;

    size_t centres() const { return static_cast<size_t>(nframes) * nloc; }
    size_t atoms() const { return static_cast<size_t>(nframes) * nall; }
    envmat_batch batch() const {
        envmat_batch batch{};
        batch.struct_size = sizeof batch;
        batch.nframes = nframes;
        batch.natoms = nloc;
        batch.nghost = nall - nloc;
        return batch;
    }
};

struct EnvMatArguments {
    void *em, *em_deriv, *rij;
    int *nlist;
    const void *coord;
    const int *type;
    const deepmd::InputNlist &list;
    const void *davg, *dstd;
    Sizes sizes;
    float rcut, rcut_smth;
    const std::vector<int> &sections;
    const int *section_type; // null if `type` decides the sections too
};

// What prod_env_mat wrote.
struct Saved {
    const void *em_deriv, *rij;
    const int *nlist;
    int nnei;
};

void env_mat(Kind kind, const EnvMatArguments &a);
int build_nlist(int precision, deepmd::InputNlist &list, int *longest, const void *coord,
                const int *type, Sizes sizes, int capacity, float rcut);

struct ForceResults {
    void *force, *virial, *atom_virial;
};

void forces(Kind kind, ForceResults results, const void *net_deriv, Saved saved, Sizes sizes);
// Of `count` rows from `first` on, counted through the frames.
void forces_of_rows(Kind kind, void *force, const void *net_deriv, Saved saved, Sizes sizes,
                    size_t first, size_t count);
void forces_grad(Kind kind, void *grad_net_deriv, const void *grad_force, const void *grad_virial,
                 Saved saved, int nframes, int nloc);

} // namespace adapter
