// Calls DeePMD-kit's C++ operators in the order of its TensorFlow operator. Their symbols come from
// its wheel (3.2.0), which the benchmark loads first. The caller owns all scratch.
#include <cstddef>
#include <vector>

namespace deepmd {

// The members that follow these concern MPI, and the operators here read none but the mask.
struct InputNlist {
    int inum;
    int *ilist, *numneigh, **firstneigh;
    void *unused[8] = {};
    int mask = -1;
    void *later[8] = {};
};

template <typename T>
struct Region {
    T *cell, *reciprocal;
    bool owns_them = false;
};

// Their library is loaded only for a run on the GPU.
#define ON_GPU __attribute__((weak))

template <typename T>
void init_region_cpu(Region<T> &, const T *);
template <typename T>
void compute_cell_info(int *, const float &, const Region<T> &);
template <typename T>
void normalize_coord_cpu(T *, int, const Region<T> &);
template <typename T>
ON_GPU void normalize_coord_gpu(T *, int, const Region<T> &);
template <typename T>
int copy_coord_cpu(T *, int *, int *, int *, const T *, const int *, const int &, const int &,
                   const float &, const Region<T> &);
template <typename T>
ON_GPU int copy_coord_gpu(T *, int *, int *, int *, int *, const T *, const int *, const int &,
                          const int &, const int &, const int &, const int *, const Region<T> &);
template <typename T>
int build_nlist_cpu(InputNlist &, int *, const T *, const int &, const int &, const int &,
                    const float &, const int &, const int *);
template <typename T>
ON_GPU int build_nlist_gpu(InputNlist &, int *, int *, const T *, const int &, const int &,
                           const int &, const float &, const int &, const int *);
template <typename T>
void prod_env_mat_a_cpu(T *, T *, T *, int *, const T *, const int *, const InputNlist &, int,
                        const T *, const T *, int, int, int, float, float, std::vector<int>,
                        const int *);
template <typename T>
ON_GPU void prod_env_mat_a_gpu(T *, T *, T *, int *, const T *, const int *, const InputNlist &,
                               int *, unsigned long long *, int, const T *, const T *, int, int,
                               int, float, float, std::vector<int>, const int *);
ON_GPU void use_nlist_map(int *, const int *, int, int);
template <typename T>
void prod_force_a_cpu(T *, const T *, const T *, const int *, int, int, int, int);
template <typename T>
ON_GPU void prod_force_a_gpu(T *, const T *, const T *, const int *, int, int, int, int);
template <typename T>
void prod_virial_a_cpu(T *, T *, const T *, const T *, const T *, const int *, int, int, int);
template <typename T>
ON_GPU void prod_virial_a_gpu(T *, T *, const T *, const T *, const T *, const int *, int, int,
                              int);

} // namespace deepmd

// deepmd_cpp.py mirrors this.
struct Call {
    int gpu, single, nframes, nloc, nall, ntypes, nnei, row_capacity, longest_row;
    float rcut, rcut_smth;
    int *sections, *host_cell_info; // in host memory
    void *regions, *wrapped, *coord, *davg, *dstd;
    int *cell_info, *local_types, *types, *mapping, *ilist, *numneigh, **firstneigh;
    int *int_scratch, *search_scratch;
    unsigned long long *key_scratch;
    void *em, *em_deriv, *rij;
    int *nlist;
    void *net_deriv, *force, *virial, *atom_virial;
};

namespace {

using namespace deepmd;

constexpr size_t CELL_INFO = 23, LOCAL_CELLS = 21, ALL_CELLS = 22;

template <typename T>
Region<T> region_at(void *regions, size_t frame) {
    T *cell = static_cast<T *>(regions) + 18 * frame;
    return {cell, cell + 9};
}

template <typename T>
void describe_cell(void *region, float rcut, int *cell_info) {
    Region<T> r = region_at<T>(region, 0);
    const std::vector<T> cell(r.cell, r.cell + 9);
    init_region_cpu(r, cell.data());
    compute_cell_info(cell_info, rcut, r);
}

// Returns the most atoms that a frame has with its ghosts.
template <typename T>
int add_ghosts(const Call &c) {
    int most = 0;
    for (size_t f = 0; f < static_cast<size_t>(c.nframes); ++f) {
        Region<T> region = region_at<T>(c.regions, f);
        T *wrapped = static_cast<T *>(c.wrapped) + 3 * f * c.nloc;
        T *coord = static_cast<T *>(c.coord) + 3 * f * c.nall;
        int *types = c.types + f * c.nall, *mapping = c.mapping + f * c.nall, count = c.nloc;
        const int *local = c.local_types + f * c.nloc, *info = c.host_cell_info + f * CELL_INFO;
        if (c.gpu) {
            normalize_coord_gpu(wrapped, c.nloc, region);
            copy_coord_gpu(coord, types, mapping, &count, c.int_scratch, wrapped, local, c.nloc,
                           c.nall, info[LOCAL_CELLS], info[ALL_CELLS], c.cell_info + f * CELL_INFO,
                           region);
        } else {
            normalize_coord_cpu(wrapped, c.nloc, region);
            copy_coord_cpu(coord, types, mapping, &count, wrapped, local, c.nloc, c.nall, c.rcut,
                           region);
        }
        most = count > most ? count : most;
    }
    return most;
}

void map_ghosts_back(const Call &c) {
    const size_t slots = static_cast<size_t>(c.nloc) * c.nnei;
    for (size_t f = 0; f < static_cast<size_t>(c.nframes); ++f) {
        int *nlist = c.nlist + f * slots;
        const int *mapping = c.mapping + f * c.nall;
        if (c.gpu) use_nlist_map(nlist, mapping, c.nloc, c.nnei);
        for (size_t k = 0; k < slots && !c.gpu; ++k)
            if (nlist[k] >= 0) nlist[k] = mapping[nlist[k]];
    }
}

template <typename T>
int descriptor(const Call &c) {
    InputNlist list{c.nframes * c.nloc, c.ilist, c.numneigh, c.firstneigh};
    const T *coord = static_cast<T *>(c.coord), *davg = static_cast<T *>(c.davg),
            *dstd = static_cast<T *>(c.dstd);
    T *em = static_cast<T *>(c.em), *em_deriv = static_cast<T *>(c.em_deriv),
      *rij = static_cast<T *>(c.rij);
    if (c.regions) {
        int longest = 0;
        if (add_ghosts<T>(c) > c.nall) return 1;
        int full = c.gpu ? build_nlist_gpu(list, &longest, c.search_scratch, coord, c.nloc, c.nall,
                                           c.row_capacity, c.rcut, c.nframes, c.types)
                         : build_nlist_cpu(list, &longest, coord, c.nloc, c.nall, c.row_capacity,
                                           c.rcut, c.nframes, c.types);
        if (full || longest > c.longest_row) return 1;
    }
    const std::vector<int> sections(c.sections, c.sections + c.ntypes + 1);
    if (c.gpu)
        prod_env_mat_a_gpu(em, em_deriv, rij, c.nlist, coord, c.types, list, c.int_scratch,
                           c.key_scratch, c.longest_row, davg, dstd, c.nloc, c.nall, c.nframes,
                           c.rcut, c.rcut_smth, sections, nullptr);
    else
        prod_env_mat_a_cpu(em, em_deriv, rij, c.nlist, coord, c.types, list, c.longest_row, davg,
                           dstd, c.nloc, c.nall, c.nframes, c.rcut, c.rcut_smth, sections, nullptr);
    if (c.regions) map_ghosts_back(c);
    return 0;
}

// Of one frame.
template <typename T>
void forces(const Call &c) {
    const T *net_deriv = static_cast<T *>(c.net_deriv), *em_deriv = static_cast<T *>(c.em_deriv),
            *rij = static_cast<T *>(c.rij);
    T *force = static_cast<T *>(c.force), *virial = static_cast<T *>(c.virial),
      *atom_virial = static_cast<T *>(c.atom_virial);
    if (c.gpu) {
        prod_force_a_gpu(force, net_deriv, em_deriv, c.nlist, c.nloc, c.nall, c.nnei, 1);
        prod_virial_a_gpu(virial, atom_virial, net_deriv, em_deriv, rij, c.nlist, c.nloc, c.nall,
                          c.nnei);
    } else {
        prod_force_a_cpu(force, net_deriv, em_deriv, c.nlist, c.nloc, c.nall, c.nnei, 1);
        prod_virial_a_cpu(virial, atom_virial, net_deriv, em_deriv, rij, c.nlist, c.nloc, c.nall,
                          c.nnei);
    }
}

} // namespace

// `region` comes with a cell, and gets the reciprocal cell after it.
extern "C" void peer_describe_cell(int single, void *region, float rcut, int *cell_info) {
    (single ? describe_cell<float> : describe_cell<double>)(region, rcut, cell_info);
}

extern "C" int peer_add_ghosts(const Call *c) {
    return c->single ? add_ghosts<float>(*c) : add_ghosts<double>(*c);
}

// Nonzero if the scratch is too small.
extern "C" int peer_descriptor(const Call *c) {
    return c->single ? descriptor<float>(*c) : descriptor<double>(*c);
}

extern "C" void peer_forces(const Call *c) {
    c->single ? forces<float>(*c) : forces<double>(*c);
}
