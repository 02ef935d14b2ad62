#include "operators.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace adapter {
namespace {

constexpr size_t SLOTS_WORTH_THREADS = 16384;

// With em_deriv, the force calls need only nnei and ncol of the descriptor.
Context &context_for(Kind kind, const Saved &saved) {
    return Context::get({kind, {saved.nnei}});
}

envmat_outputs outputs_of(const Context &c, Kind kind, const Saved &saved, size_t slots) {
    envmat_outputs outputs{};
    outputs.struct_size = sizeof outputs;
    outputs.em_deriv = c.reals(saved.em_deriv, slots * kind.ncol * 3);
    outputs.rij = c.reals(saved.rij, slots * 3);
    outputs.nlist = c.ints(saved.nlist, slots);
    return outputs;
}

// By their bits without the sign, which compilers vectorise.
template <typename T>
bool all_zero(const T *values, size_t count) {
    using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;
    Bits any = 0;
    for (size_t k = 0; k < count; ++k) {
        Bits bits = 0;
        std::memcpy(&bits, values + k, sizeof bits);
        any |= bits;
    }
    return static_cast<Bits>(any << 1) == 0;
}

// DeePMD-kit gives the centre its share of an unused slot too. prod_env_mat leaves zeros there, so
// this finds something only in an em_deriv from elsewhere. `visit` gets such a column, its
// three derivatives, and the centre's row.
template <typename T, typename Visit>
void for_unused_columns(Kind kind, const Saved &saved, size_t first, size_t count, Visit visit) {
    const auto *em_deriv = static_cast<const T *>(saved.em_deriv);
#pragma omp parallel for if (count * saved.nnei > SLOTS_WORTH_THREADS)
    for (size_t row = first; row < first + count; ++row) {
        const int *slot = saved.nlist + row * saved.nnei, *const end = slot + saved.nnei;
        while (slot < end) {
            const int *const run = std::find_if(slot, end, [](int j) { return j < 0; });
            slot = std::find_if(run, end, [](int j) { return j >= 0; });
            const size_t from = (run - saved.nlist) * kind.ncol,
                         to = (slot - saved.nlist) * kind.ncol;
            if (all_zero(em_deriv + 3 * from, 3 * (to - from))) continue;
            for (size_t column = from; column < to; ++column)
                visit(column, em_deriv + 3 * column, row);
        }
    }
}

template <typename T>
void add_unused_forces(Kind kind, void *force, const void *net_deriv, const Saved &saved,
                       Sizes sizes, size_t first, size_t count) {
    for_unused_columns<T>(kind, saved, first, count, [=](size_t column, const T *by, size_t row) {
        T *own = static_cast<T *>(force) + 3 * (row / sizes.nloc * sizes.nall + row % sizes.nloc);
        for (int k = 0; k < 3; ++k)
            own[k] -= static_cast<const T *>(net_deriv)[column] * by[k];
    });
}

template <typename T>
void set_unused_gradients(Kind kind, void *grad_net_deriv, const void *grad_force,
                          const Saved &saved, size_t rows) {
    for_unused_columns<T>(kind, saved, 0, rows, [=](size_t column, const T *by, size_t row) {
        const T *own = static_cast<const T *>(grad_force) + 3 * row;
        static_cast<T *>(grad_net_deriv)[column] =
            -(own[0] * by[0] + own[1] * by[1] + own[2] * by[2]);
    });
}

} // namespace

void forces(Kind kind, ForceResults results, const void *net_deriv, Saved saved, Sizes sizes) {
    Context &c = context_for(kind, saved);
    const size_t slots = sizes.centres() * saved.nnei;
    const envmat_batch batch = sizes.batch();
    const envmat_outputs outputs = outputs_of(c, kind, saved, slots);
    envmat_forces_args args{};
    args.struct_size = sizeof args;
    args.net_deriv = c.reals(net_deriv, slots * kind.ncol);
    args.force = c.reals(results.force, 3 * sizes.atoms());
    args.virial = c.reals(results.virial, 9 * static_cast<size_t>(sizes.nframes));
    args.atom_virial = c.reals(results.atom_virial, 9 * sizes.atoms());
    c.check(c.finish(envmat_forces(c.workspace, &batch, &outputs, &args, &c.error)));
}

void forces_of_rows(Kind kind, void *force, const void *net_deriv, Saved saved, Sizes sizes,
                    size_t first, size_t count) {
    if (first > sizes.centres() || count > sizes.centres() - first)
        refuse("the thread's range lies outside the local atoms");
    Saved within = saved;
    if (count < sizes.centres()) {
        std::vector<int> nlist(sizes.centres() * saved.nnei, -1);
        std::copy_n(saved.nlist + first * saved.nnei, count * saved.nnei,
                    nlist.data() + first * saved.nnei);
        within.nlist = context_for(kind, saved).place(SLOTS, nlist);
    }
    forces(kind, {force, nullptr, nullptr}, net_deriv, within, sizes);
    if (kind.device != HOST) return;
    const bool single = kind.precision == ENVMAT_FLOAT32;
    (single ? add_unused_forces<float> : add_unused_forces<double>)(kind, force, net_deriv, saved,
                                                                    sizes, first, count);
}

void forces_grad(Kind kind, void *grad_net_deriv, const void *grad_force, const void *grad_virial,
                 Saved saved, int nframes, int nloc) {
    Context &c = context_for(kind, saved);
    const Sizes sizes{nframes, nloc, nloc};
    const size_t slots = sizes.centres() * saved.nnei;
    const envmat_batch batch = sizes.batch();
    envmat_outputs outputs = outputs_of(c, kind, saved, slots);
    envmat_forces_grad_args args{};
    args.struct_size = sizeof args;
    args.grad_force = c.reals(grad_force, 3 * sizes.atoms());
    args.grad_virial = c.reals(grad_virial, 9 * static_cast<size_t>(nframes));
    args.grad_net_deriv = c.reals(grad_net_deriv, slots * kind.ncol);
    auto run = [&] {
        return c.finish(envmat_forces_grad(c.workspace, &batch, &outputs, &args, &c.error));
    };
    int status = run();
    if (status == ENVMAT_ERROR_LIST) { // DeePMD-kit takes a ghost j for an image of j % nloc
        std::vector<int> nlist = c.fetch(saved.nlist, slots);
        for (int &j : nlist)
            j = j < 0 ? -1 : j % nloc;
        outputs.nlist = c.ints(c.place(SLOTS, nlist), slots);
        status = run();
    }
    c.check(status);
    if (kind.device != HOST || !grad_force) return;
    const bool single = kind.precision == ENVMAT_FLOAT32;
    (single ? set_unused_gradients<float> : set_unused_gradients<double>)(kind, grad_net_deriv,
                                                                          grad_force, saved,
                                                                          sizes.centres());
}

} // namespace adapter
