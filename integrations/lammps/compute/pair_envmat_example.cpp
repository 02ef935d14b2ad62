// pair_style envmat/example: the whole path of a DeePMD-like potential, with a formula in place of
// the network. It models no material.
#include "common/plugin.h"
#include "descriptor.h"

#include <lammps/atom.h>
#include <lammps/error.h>
#include <lammps/force.h>
#include <lammps/memory.h>
#include <lammps/neighbor.h>
#include <lammps/pair.h>

#include <array>
#include <cmath>
#include <optional>

using namespace LAMMPS_NS;
using namespace envmat_lammps;

namespace {

// One atom's energy, 4 sum(s^2) - log(1 + sum(s)^2) + |sum(s d / r)|^2, and its derivative by em.
double network(const double *em, double *net_deriv, int nnei, int ncol) {
    std::array<double, 4> sums{};
    for (int k = 0; k < nnei * ncol; ++k)
        sums[k % ncol] += em[k];
    const double density = 1 + sums[0] * sums[0];
    double energy = sums[1] * sums[1] + sums[2] * sums[2] + sums[3] * sums[3] - std::log(density);
    for (int k = 0; k < nnei * ncol; k += ncol) {
        energy += 4 * em[k] * em[k];
        net_deriv[k] = 8 * em[k] - 2 * sums[0] / density;
        for (int c = 1; c < ncol; ++c)
            net_deriv[k + c] = 2 * sums[c];
    }
    return energy;
}

// LAMMPS keeps a symmetric tensor as xx, yy, zz, xy, xz, yz.
void add_symmetric(double *six, const double *nine) {
    constexpr int first[] = {0, 1, 2, 0, 0, 1}, second[] = {0, 1, 2, 1, 2, 2};
    for (int k = 0; k < 6; ++k)
        six[k] += (nine[3 * first[k] + second[k]] + nine[3 * second[k] + first[k]]) / 2;
}

struct Model {
    Model(LAMMPS *lmp, Settings settings) : descriptor(lmp, std::move(settings)) {}

    Descriptor descriptor;
    Buffer em, rij, nlist, net_deriv, atom_virial;
};

class PairEnvmatExample : public Pair {
  public:
    explicit PairEnvmatExample(LAMMPS *lmp) : Pair(lmp) {
        single_enable = restartinfo = 0;
        one_coeff = manybody_flag = no_virial_fdotr_compute = 1;
        centroidstressflag = CENTROID_NOTAVAIL;
    }

    ~PairEnvmatExample() override {
        if (!allocated) return;
        memory->destroy(setflag);
        memory->destroy(cutsq);
    }

    void settings(int count, char **arguments) override {
        Settings chosen(lmp, "Pair envmat/example", count, arguments);
        chosen.params.strict = 1; // a neighbour lost to sel would make the energy jump
        model.emplace(lmp, std::move(chosen));
    }

    void coeff(int count, char **) override {
        if (count != 2) error->all(FLERR, "Pair envmat/example takes just \"pair_coeff * *\"");
        const int size = atom->ntypes + 1;
        if (!allocated) {
            memory->create(setflag, size, size, "pair:setflag");
            memory->create(cutsq, size, size, "pair:cutsq");
            allocated = 1;
        }
        std::fill_n(setflag[0], size * size, 1);
    }

    void init_style() override {
        if (!force->newton_pair)
            error->all(FLERR,
                       "Pair envmat/example needs \"newton on\" to send back ghosts' forces");
        model->descriptor.settings.style.require_all_ghosts();
        neighbor->add_request(this, NeighConst::REQ_FULL);
    }

    double init_one(int, int) override { return model->descriptor.settings.params.rcut; }

    void compute(int eflag, int vflag) override {
        ev_init(eflag, vflag);
        Descriptor &d = model->descriptor;
        const size_t nlocal = atom->nlocal, slots = nlocal * d.nnei, width = d.nnei * d.ncol;
        // No em_deriv: envmat_forces works it out again from rij, which is faster.
        envmat_outputs outputs{};
        outputs.struct_size = sizeof outputs;
        outputs.em = d.reserve(model->em, nlocal * width * sizeof(double));
        outputs.rij = d.reserve(model->rij, slots * 3 * sizeof(double));
        outputs.nlist = d.reserve(model->nlist, slots * sizeof(int32_t));
        d.compute(*list, neighbor->ago == 0, outputs);

        const envmat_array net_deriv = d.reserve(model->net_deriv, outputs.em.bytes);
        for (size_t i = 0; i < nlocal; ++i) {
            const double energy =
                network(model->em.data<double>() + i * width,
                        model->net_deriv.data<double>() + i * width, d.nnei, d.ncol);
            if (eflag_global) eng_vdwl += energy;
            if (eflag_atom) eatom[i] += energy;
        }
        if (nlocal) add_forces(outputs, net_deriv);
    }

  private:
    // With newton on, LAMMPS sends the ghosts' shares back to their owners.
    void add_forces(const envmat_outputs &outputs, envmat_array net_deriv) {
        const size_t nall = atom->nlocal + atom->nghost;
        std::array<double, 9> total{};
        envmat_forces_args args{};
        args.struct_size = sizeof args;
        args.accumulate = 1;
        args.net_deriv = net_deriv;
        args.force = envmat_packed(atom->f[0], nall * 3 * sizeof(double));
        if (vflag_global) args.virial = envmat_packed(total.data(), sizeof total);
        if (vflag_atom) {
            args.atom_virial = model->descriptor.reserve(model->atom_virial, nall * sizeof total);
            std::fill_n(model->atom_virial.data<double>(), 9 * nall, 0.0);
        }
        model->descriptor.forces(outputs, args);
        if (vflag_global) add_symmetric(virial, total.data());
        for (size_t i = 0; i < nall && vflag_atom; ++i)
            add_symmetric(vatom[i], model->atom_virial.data<double>() + 9 * i);
    }

    std::optional<Model> model;
};

Pair *create(LAMMPS *lmp) {
    return new PairEnvmatExample(lmp);
}

} // namespace

void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    add_style(lmp, register_style,
              {static_cast<LAMMPS *>(lmp)->version, "pair", "envmat/example",
               "Example of a DeePMD-like potential, envmat " ENVMAT_VERSION,
               "the envmat developers", reinterpret_cast<void *>(create), handle});
}
