// pair_style envmat: trained Deep Potential models, with the arguments of pair_style deepmd.
#include "deviation.h"
#include "ghosts.h"
#include "styles.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/group.h>
#include <lammps/memory.h>
#include <lammps/neighbor.h>
#include <lammps/pair.h>
#include <lammps/update.h>

#include <algorithm>
#include <cstring>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// Where the library has xx, yy, zz, xy, xz, yz, yx, zx, zy. Its first index is the force's, and
// LAMMPS's is the position's.
constexpr std::array<int, 9> COMPONENTS{0, 4, 8, 3, 6, 7, 1, 2, 5};

void add_symmetric_part(double *six, const double *nine, double factor) {
    for (int k = 0; k < 6; ++k)
        six[k] += factor * (nine[COMPONENTS[k]] + nine[COMPONENTS[k < 3 ? k : k + 3]]) / 2;
}

class PairEnvmat : public Pair {
  public:
    explicit PairEnvmat(LAMMPS *lmp)
        : Pair(lmp), style(lmp, "Pair envmat"), deviation(style), reach(lmp) {
        single_enable = restartinfo = 0;
        one_coeff = manybody_flag = no_virial_fdotr_compute = 1;
        centroidstressflag = CENTROID_AVAIL;
    }

    ~PairEnvmat() override {
        if (!allocated) return;
        memory->destroy(setflag);
        memory->destroy(cutsq);
        memory->destroy(scale);
    }

    // A script may give pair_style again, and keep its pair_coeff.
    void settings(int count, char **arguments) override {
        check_units();
        PairOptions chosen(style, Words(arguments, arguments + count));
        models = Models(style, chosen.files);
        options = std::move(chosen);
        potential.reset();
        comm_reverse = static_cast<int>(3 * options->files.size());
    }

    // LAMMPS has checked that it starts with "* *".
    void coeff(int count, char **arguments) override {
        if (!options) style.refuse("give pair_style and the model before pair_coeff");
        const int ntypes = atom->ntypes;
        const Words named(arguments + 2, arguments + count);
        potential.emplace(style, *options, *models, named);
        elements_given = named;

        if (!allocated) {
            memory->create(setflag, ntypes + 1, ntypes + 1, "pair:setflag");
            memory->create(cutsq, ntypes + 1, ntypes + 1, "pair:cutsq");
            memory->create(scale, ntypes + 1, ntypes + 1, "pair:scale");
            allocated = 1;
        }
        // Plain hybrid gives each pair one style, so a NULL type's pairs are left to the others.
        const bool exclusive = !std::strcmp(force->pair_style, "hybrid") ||
                               !std::strcmp(force->pair_style, "hybrid/omp");
        for (int i = 0; i <= ntypes; ++i)
            for (int j = 0; j <= ntypes; ++j) {
                setflag[i][j] = !exclusive || is_mapped(i, j);
                scale[i][j] = 1;
            }
    }

    void init_style() override {
        check_units();
        if (!force->newton_pair) style.refuse("say \"newton on\", to send back the ghosts' forces");
        if (std::strstr(force->pair_style, "hybrid/molecular"))
            style.refuse("a model cannot be split by molecule; use hybrid/overlay");
        style.require_all_ghosts();
        if (!potential) potential.emplace(style, *options, *models, elements_given);
        potential->start_run();
        uses_list = needs_list();
        if (uses_list) neighbor->add_request(this, NeighConst::REQ_FULL);
        cutoff = reach.choose(*this, uses_list, potential->info.rcut * potential->units.length);
        std::fill_n(cutsq[0], (atom->ntypes + 1) * (atom->ntypes + 1), 0.0);
        starting = true;
    }

    // fix adapt comes here too, after it has changed the scale.
    double init_one(int i, int j) override {
        if (scale[i][j] != 1 && scale[i][j] != scale[1][1])
            style.refuse("one scale serves all atom types; change it for * *");
        return cutoff;
    }

    void compute(int eflag, int vflag) override {
        ev_init(eflag, vflag);
        if (starting) start_run();
        const bool deviates = has_ensemble() && update->ntimestep % options->deviation.every == 0;
        potential->evaluate(uses_list ? list : nullptr,
                            {eflag_global != 0, vflag_global != 0, eflag_atom != 0,
                             vflag_atom || cvflag_atom, deviates});
        add_results(*potential);
        if (deviates) {
            if (potential->has_ghosts) comm->reverse_comm(this);
            deviation.write(*potential);
        }
        // On other steps the ranks are spared a reduction. A run's last step has its energy.
        if (neighbor->ago == 0 || eflag_global) potential->warn_of_limits();
    }

    int pack_reverse_comm(int count, int first, double *buffer) override {
        const size_t width = comm_reverse;
        std::copy_n(potential->member_force.data<double>() + first * width, count * width, buffer);
        return count * comm_reverse;
    }

    void unpack_reverse_comm(int count, int *owners, double *buffer) override {
        const size_t width = comm_reverse;
        double *forces = potential->member_force.data<double>();
        for (int k = 0; k < count; ++k)
            for (size_t c = 0; c < width; ++c)
                forces[owners[k] * width + c] += buffer[k * width + c];
    }

    void *extract(const char *name, int &dimensions) override {
        dimensions = 2;
        return std::strcmp(name, "scale") == 0 ? scale : nullptr;
    }

    double memory_usage() override {
        return Pair::memory_usage() + (potential ? potential->memory_usage() : 0);
    }

  private:
    void check_units() const {
        if (!std::strcmp(update->unit_style, "lj"))
            style.refuse("a model has physical units; say \"units metal\" or any other but lj");
    }

    bool is_mapped(int i, int j) const {
        return potential->map.of_atoms[i] >= 0 && potential->map.of_atoms[j] >= 0;
    }

    bool has_ensemble() const { return options->files.size() > 1 && options->deviation.every; }

    // Only LAMMPS's list knows which pairs a script leaves out. The exclusions that Monte Carlo
    // fixes add for a trial deletion need none, since such an atom is taken for absent.
    bool needs_list() const {
        bool excludes = neighbor->nex_type || neighbor->nex_mol || neighbor->includegroup;
        for (int k = 0; k < neighbor->nex_group; ++k) {
            const char *name = group->names[neighbor->ex1_group[k]];
            excludes |= name && !std::strstr(name, "exclusion_group:");
        }
        for (int k = 1; k <= 3 && atom->nbondtypes; ++k)
            excludes |= force->special_lj[k] == 0 && force->special_coul[k] == 0;
        return excludes || comm->mode != Comm::SINGLE; // which thins the ghosts if no list objects
    }

    // Other commands call init_style too, and they should leave the deviation file alone.
    void start_run() {
        for (int i = 1; i <= atom->ntypes; ++i)
            for (int j = i; j <= atom->ntypes; ++j)
                if (is_mapped(i, j) && cutsq[i][j] == 0)
                    style.refuse(fmt::format(
                        "a later pair_coeff has taken atom types {} {} from the model. Name a type "
                        "NULL to leave it out, or use hybrid/overlay to add to the model",
                        i, j));
        if (has_ensemble()) deviation.start_run(options->deviation);
        starting = false;
    }

    // LAMMPS sends the ghosts' shares back to their owners.
    void add_results(const Potential &p) {
        const double to_energy = scale[1][1] * p.units.energy;
        const double to_force = scale[1][1] * p.units.force;
        const double *forces = p.forces.data<double>(), *nines = p.atom_virial.data<double>();
        double *f = p.natoms ? atom->f[0] : nullptr;
        for (size_t k = 0; k < 3 * p.natoms; ++k)
            f[k] += to_force * forces[k];
        if (eflag_global) eng_vdwl += to_energy * p.energy;
        for (int k = 0; vflag_global && k < 6; ++k)
            virial[k] += to_energy * p.virial[COMPONENTS[k]];
        for (int i = 0; eflag_atom && i < atom->nlocal; ++i)
            eatom[i] += to_energy * p.atom_energy.data<double>()[i];
        for (size_t i = 0; vflag_atom && i < p.natoms; ++i)
            add_symmetric_part(vatom[i], nines + 9 * i, to_energy);
        for (size_t i = 0; cvflag_atom && i < p.natoms; ++i)
            for (int k = 0; k < 9; ++k)
                cvatom[i][k] += to_energy * nines[9 * i + COMPONENTS[k]];
    }

    Style style;
    std::optional<PairOptions> options;
    std::optional<Models> models;
    Words elements_given;
    std::optional<Potential> potential;
    DeviationFile deviation;
    GhostReach reach;
    double cutoff = 0;
    double **scale = nullptr;
    bool uses_list = false, starting = false;
};

} // namespace

Pair *create_pair(LAMMPS *lmp) {
    return new PairEnvmat(lmp);
}

} // namespace envmat_lammps
