#include "operators.h"

#include <algorithm>

namespace adapter {
namespace {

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
    if (count < sizes.centres()) {
        std::vector<int> nlist(sizes.centres() * saved.nnei, -1);
        std::copy_n(saved.nlist + first * saved.nnei, count * saved.nnei,
                    nlist.data() + first * saved.nnei);
        saved.nlist = context_for(kind, saved).place(SLOTS, nlist);
    }
    forces(kind, {force, nullptr, nullptr}, net_deriv, saved, sizes);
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
}

} // namespace adapter
