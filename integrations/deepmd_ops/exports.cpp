// DeePMD-kit's signatures, from 2.2.5 on. They must be templates to get the same symbol names.
#include "operators.h"

#include <type_traits>

using adapter::Kind;

namespace {

constexpr int FULL = 4, RADIAL = 1;
constexpr bool ON_CPU = false;

template <typename T>
Kind begin(const char *function, bool gpu, int ncol, const T *output) {
    return {adapter::enter(function, gpu, output),
            std::is_same_v<T, float> ? ENVMAT_FLOAT32 : ENVMAT_FLOAT64, ncol};
}

} // namespace

#pragma GCC visibility push(default)
namespace deepmd {

using Sections = std::vector<int>;

// DeePMD-kit passes `sec` by value.
// NOLINTBEGIN(performance-unnecessary-value-param)

#define ENV_MAT_ARRAYS                                                                             \
    T *em, T *em_deriv, T *rij, int *nlist, const T *coord, const int *type, const InputNlist &list
#define ENV_MAT_SIZES int, const T *davg, const T *dstd, int nloc, int nall
#define ENV_MAT_MODEL float rcut, float rcut_smth, Sections sec
#define ENV_MAT(gpu, ncol, nframes, f_type)                                                        \
    adapter::env_mat(begin(__func__, gpu, ncol, em),                                               \
                     {em, em_deriv, rij, nlist, coord, type, list, davg, dstd,                     \
                      adapter::Sizes{nframes, nloc, nall}, rcut, rcut_smth, sec, f_type})

// The variable arguments are what follows the list: on a GPU, scratch that envmat does not use.
#define DEFINE_ENV_MAT(place, gpu, ...)                                                            \
    template <typename T>                                                                          \
    void prod_env_mat_a_##place(ENV_MAT_ARRAYS, __VA_ARGS__, int nframes, ENV_MAT_MODEL,           \
                                const int *f_type) {                                               \
        ENV_MAT(gpu, FULL, nframes, f_type);                                                       \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_env_mat_a_##place(ENV_MAT_ARRAYS, __VA_ARGS__, ENV_MAT_MODEL, const int *f_type) {   \
        ENV_MAT(gpu, FULL, 1, f_type);                                                             \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_env_mat_r_##place(ENV_MAT_ARRAYS, __VA_ARGS__, int nframes, ENV_MAT_MODEL) {         \
        ENV_MAT(gpu, RADIAL, nframes, nullptr);                                                    \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_env_mat_r_##place(ENV_MAT_ARRAYS, __VA_ARGS__, ENV_MAT_MODEL) {                      \
        ENV_MAT(gpu, RADIAL, 1, nullptr);                                                          \
    }

#define DEFINE_FORCES(suffix, gpu, ncol)                                                           \
    template <typename T>                                                                          \
    void prod_force_##suffix(T *force, const T *net_deriv, const T *em_deriv, const int *nlist,    \
                             int nloc, int nall, int nnei, int nframes) {                          \
        const adapter::Sizes sizes{nframes, nloc, nall};                                           \
        adapter::forces_of_rows(begin(__func__, gpu, ncol, force), force, net_deriv,               \
                                {em_deriv, nullptr, nlist, nnei}, sizes, 0, sizes.centres());      \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_virial_##suffix(T *virial, T *atom_virial, const T *net_deriv, const T *em_deriv,    \
                              const T *rij, const int *nlist, int nloc, int nall, int nnei) {      \
        adapter::forces(begin(__func__, gpu, ncol, virial), {nullptr, virial, atom_virial},        \
                        net_deriv, {em_deriv, rij, nlist, nnei}, {1, nloc, nall});                 \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_force_grad_##suffix(T *grad_net, const T *grad, const T *em_deriv, const int *nlist, \
                                  int nloc, int nnei, int nframes) {                               \
        adapter::forces_grad(begin(__func__, gpu, ncol, grad_net), grad_net, grad, nullptr,        \
                             {em_deriv, nullptr, nlist, nnei}, nframes, nloc);                     \
    }                                                                                              \
    template <typename T>                                                                          \
    void prod_virial_grad_##suffix(T *grad_net, const T *grad, const T *em_deriv, const T *rij,    \
                                   const int *nlist, int nloc, int nnei) {                         \
        adapter::forces_grad(begin(__func__, gpu, ncol, grad_net), grad_net, nullptr, grad,        \
                             {em_deriv, rij, nlist, nnei}, 1, nloc);                               \
    }

DEFINE_ENV_MAT(cpu, ON_CPU, ENV_MAT_SIZES)
DEFINE_FORCES(a_cpu, ON_CPU, FULL)
DEFINE_FORCES(r_cpu, ON_CPU, RADIAL)
#ifdef ENVMAT_HAS_CUDA
DEFINE_ENV_MAT(gpu, !ON_CPU, int *, unsigned long long *, ENV_MAT_SIZES)
DEFINE_FORCES(a_gpu, !ON_CPU, FULL)
DEFINE_FORCES(r_gpu, !ON_CPU, RADIAL)
#endif

// NOLINTEND(performance-unnecessary-value-param)

template <typename T>
void prod_force_a_cpu(T *force, const T *net_deriv, const T *em_deriv, const int *nlist, int nloc,
                      int nall, int nnei, int nframes, int thread_nloc, int thread_start_index) {
    const size_t frames = nframes;
    adapter::forces_of_rows(begin(__func__, ON_CPU, FULL, force), force, net_deriv,
                            {em_deriv, nullptr, nlist, nnei}, {nframes, nloc, nall},
                            frames * thread_start_index, frames * thread_nloc);
}

template <typename T>
int build_nlist_cpu(InputNlist &list, int *longest, const T *coord, const int &nloc,
                    const int &nall, const int &capacity, const float &rcut, const int &nframes,
                    const int *type) {
    return adapter::build_nlist(begin(__func__, ON_CPU, RADIAL, coord).precision, list, longest,
                                coord, type, {nframes, nloc, nall}, capacity, rcut);
}

template <typename T>
int build_nlist_cpu(InputNlist &list, int *longest, const T *coord, const int &nloc,
                    const int &nall, const int &capacity, const float &rcut) {
    return build_nlist_cpu(list, longest, coord, nloc, nall, capacity, rcut, 1, nullptr);
}

// Naming a function instantiates it.
namespace {

template <typename Signature>
[[gnu::noinline]] void keep(Signature *function) {
    asm("" : : "r"(function));
}

template <typename T, typename... Scratch>
struct EnvMatSignatures {
    template <typename... Rest>
    using With = void(T *, T *, T *, int *, const T *, const int *, const InputNlist &, Scratch...,
                      int, const T *, const T *, int, int, Rest...);
    using Full = With<float, float, Sections, const int *>;
    using FullFrames = With<int, float, float, Sections, const int *>;
    using Radial = With<float, float, Sections>;
    using RadialFrames = With<int, float, float, Sections>;
};

template <typename T, typename... Range>
using Force = void(T *, const T *, const T *, const int *, int, int, int, int, Range...);
template <typename T, typename... Frames>
using Search = int(InputNlist &, int *, const T *, const int &, const int &, const int &,
                   const float &, Frames...);

#define KEEP_FORCES(suffix)                                                                        \
    keep<Force<T>>(prod_force_##suffix<T>), keep(prod_virial_##suffix<T>),                         \
        keep(prod_force_grad_##suffix<T>), keep(prod_virial_grad_##suffix<T>)
#define KEEP_ALL(place, S)                                                                         \
    keep<typename S::Full>(prod_env_mat_a_##place<T>),                                             \
        keep<typename S::FullFrames>(prod_env_mat_a_##place<T>),                                   \
        keep<typename S::Radial>(prod_env_mat_r_##place<T>),                                       \
        keep<typename S::RadialFrames>(prod_env_mat_r_##place<T>), KEEP_FORCES(a_##place),         \
        KEEP_FORCES(r_##place)

template <typename T>
void instantiate() {
    KEEP_ALL(cpu, EnvMatSignatures<T>);
#ifdef ENVMAT_HAS_CUDA
    using WithScratch = EnvMatSignatures<T, int *, unsigned long long *>;
    KEEP_ALL(gpu, WithScratch);
#endif
    keep<Force<T, int, int>>(prod_force_a_cpu<T>);
    keep<Search<T>>(build_nlist_cpu<T>);
    keep<Search<T, const int &, const int *>>(build_nlist_cpu<T>);
}

[[gnu::used]] void instantiate_both() {
    instantiate<double>();
    instantiate<float>();
}

} // namespace
} // namespace deepmd
#pragma GCC visibility pop
