#include "pair_envmat.h"

#include "exclusions.h"
#include "heat_flux.h"
#include "host_transport.h"
#include "hybrid.h"

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/memory.h>
#include <lammps/neighbor.h>
#include <lammps/pair.h>
#include <lammps/update.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

using namespace LAMMPS_NS;

namespace envmat_lammps {

// Of the spread of fparam in training. It balances rounding against the energy's curvature.
constexpr double FPARAM_STEP = 1e-4;

PairEnvmat::Evaluator::Evaluator(PairEnvmat &pair, const PairOptions &options,
                                 const Words &elements)
    : potential(pair.style, options, *pair.models, elements),
      transport(pair.make_transport(potential)),
      fparam(pair.style, Parameter::OF_FRAME, options.fparam, potential.info.nfparam, *pair.models),
      aparam(pair.style, Parameter::OF_ATOMS, options.aparam, potential.info.naparam,
             *pair.models) {}

std::unique_ptr<Transport> PairEnvmat::make_transport(Potential &potential) {
    return std::make_unique<HostTransport>(style, *this, potential);
}

PairEnvmat::PairEnvmat(LAMMPS *lmp)
    : PairWithEmptyRestart(lmp), style(lmp, "Pair envmat"), deviation(style) {
    single_enable = restartinfo = 0;
    one_coeff = manybody_flag = no_virial_fdotr_compute = pppmflag = 1;
    centroidstressflag = CENTROID_AVAIL;
}

PairEnvmat::~PairEnvmat() {
    if (!allocated) return;
    memory->destroy(setflag);
    memory->destroy(cutsq);
    memory->destroy(scale);
}

// A script may give pair_style again, and keep its pair_coeff.
void PairEnvmat::settings(int count, char **arguments) {
    check_units();
    PairOptions chosen(style, Words(arguments, arguments + count), own_device());
    models = Models(style, chosen.files);
    const int width = models->exchange_width();
    chosen.assign_ttm(style, *models);
    options = std::move(chosen);
    evaluator.reset();
    in_float64.reset();
    initialised = false;
    comm_forward = std::max(MovingRows::room_for(width), kokkosable ? 0 : 1);
    comm_reverse =
        MovingRows::room_for(std::max(width, static_cast<int>(3 * options->files.size())));
    // Without newton, virials go back too.
    comm_reverse_off = std::max(comm_reverse, MovingRows::room_for(9));
}

// LAMMPS has checked that it starts with "* *".
void PairEnvmat::coeff(int count, char **arguments) {
    if (!options) style.refuse("give pair_style and the model before pair_coeff");
    const int ntypes = atom->ntypes;
    const Words named(arguments + 2, arguments + count);
    evaluator.emplace(*this, *options, named);
    in_float64.reset();
    elements_given = named;

    if (!allocated) {
        memory->create(setflag, ntypes + 1, ntypes + 1, "pair:setflag");
        memory->create(cutsq, ntypes + 1, ntypes + 1, "pair:cutsq");
        memory->create(scale, ntypes + 1, ntypes + 1, "pair:scale");
        allocated = 1;
    }
    // Plain hybrid gives each pair one style, so a NULL type's pairs are left to the others.
    const std::string_view name = force->pair_style;
    const bool exclusive =
        name == "hybrid" || name == "hybrid/omp" || name.substr(0, 9) == "hybrid/kk";
    for (int i = 0; i <= ntypes; ++i)
        for (int j = 0; j <= ntypes; ++j) {
            setflag[i][j] = !exclusive || is_mapped(i, j);
            scale[i][j] = 1;
        }
    common_scale = 1;
    starting = true;
}

void PairEnvmat::init_style() {
    check_units();
    if (std::strstr(force->pair_style, "hybrid/molecular"))
        style.refuse("a model cannot be split by molecule; use hybrid/overlay");
    style.require_all_ghosts();
    if (!evaluator) evaluator.emplace(*this, *options, elements_given);
    // Only LAMMPS's list knows which pairs a script leaves out.
    if (options->allow_exclusions) neighbor->add_request(this, NeighConst::REQ_FULL);
    std::fill_n(cutsq[0], (atom->ntypes + 1) * (atom->ntypes + 1), 0.0);
    evaluator->transport->begin_run();
    initialised = starting = true;
}

double PairEnvmat::init_one(int, int) {
    return evaluator->potential.info.rcut * evaluator->potential.units.length;
}

void PairEnvmat::compute(int eflag, int vflag) {
    if (!initialised) style.refuse("the first run after pair_style needs \"pre yes\"");
    ev_init(eflag, vflag);
    auto &[potential, transport, fparam, aparam] = *evaluator;
    at_work = transport.get();
    if (starting) start_run();
    if (starting || neighbor->ago == 0) check_atoms();
    const bool deviates = has_ensemble() && deviation.is_due();
    if (fparam.reads_atoms() || aparam.reads_atoms()) transport->update_host();
    transport->evaluate({fparam.current(starting), aparam.current(starting),
                         options->allow_exclusions ? list : nullptr, read_scale(), deviates});
    starting = false;
    if (deviates) deviation.write(potential, transport->gather_members());
    // On other steps the ranks are spared a reduction.
    if (neighbor->ago == 0 || eflag_global || update->ntimestep == update->laststep)
        potential.warn_of_cut_rows();
}

void PairEnvmat::finish() {
    if (evaluator) evaluator->transport->end_run();
}

// These computes would only warn, and then leave the model out of their sums.
void PairEnvmat::add_tally_callback(Compute *tally) {
    style.refuse(fmt::format(
        "compute {} needs a potential of pairs; use pe/atom or centroid/stress/atom. To tally "
        "a hybrid's other styles alone, say \"pair_modify pair {} compute/tally no\"",
        tally->style, utils::strip_style_suffix(force->pair_match_ptr(this), lmp)));
}

int PairEnvmat::pack_forward_comm(int count, int *sent, double *buffer, int, int *) {
    return at_work->pack_forward(count, sent, buffer);
}

void PairEnvmat::unpack_forward_comm(int count, int first, double *buffer) {
    at_work->unpack_forward(count, first, buffer);
}

int PairEnvmat::pack_reverse_comm(int count, int first, double *buffer) {
    return at_work->pack_reverse(count, first, buffer);
}

void PairEnvmat::unpack_reverse_comm(int count, int *owners, double *buffer) {
    at_work->unpack_reverse(count, owners, buffer);
}

void *PairEnvmat::extract(const char *name, int &dimensions) {
    dimensions = std::strcmp(name, "scale") == 0 ? 2 : 0;
    if (dimensions) return scale;
    return std::strcmp(name, "cut_coul") == 0 ? coulomb_cutoff() : nullptr;
}

// float32 would round a difference of energies away, so mixed mode gets a second potential.
double PairEnvmat::fparam_slope(double value, std::optional<double> step) {
    if (!initialised) style.refuse("the derivative by fparam needs a run first");
    if (evaluator->potential.info.nfparam != 1)
        style.refuse("the derivative by fparam needs a model with exactly one");
    if (evaluator->potential.info.mode == ENVMAT_MODE_MIXED && !in_float64) {
        PairOptions exact = *options;
        exact.mode = ENVMAT_MODE_FLOAT64;
        exact.deviation.every = 0;
        in_float64.emplace(*this, exact, elements_given);
    }
    at_work = (in_float64 ? in_float64 : evaluator)->transport.get();
    const envmat_array aparam = evaluator->aparam.current(false);
    const auto energies_at = [&](double fparam) {
        return at_work->atom_energies({envmat_packed(&fparam, sizeof fparam), aparam,
                                       options->allow_exclusions ? list : nullptr, 1, false});
    };
    const double half = step.value_or(FPARAM_STEP * models->fparam_spread());
    const double high = value + half, low = value - half;
    const std::vector<double> above = energies_at(high), below = energies_at(low);
    const double rise = std::inner_product(above.begin(), above.end(), below.begin(), 0.0,
                                           std::plus(), std::minus());
    return read_scale() * evaluator->potential.units.energy * rise / (high - low);
}

double PairEnvmat::memory_usage() {
    const size_t own = evaluator ? evaluator->potential.bytes() + evaluator->transport->bytes() : 0;
    return Pair::memory_usage() + static_cast<double>(own);
}

void PairEnvmat::check_units() const {
    if (!std::strcmp(update->unit_style, "lj"))
        style.refuse("a model has physical units; say \"units metal\" or any other but lj");
}

// Where PPPM splits its sum. A style that has Coulomb forces of its own comes first.
double *PairEnvmat::coulomb_cutoff() {
    if (!allocated) return nullptr;
    int dimensions = 0;
    for (Pair *other : styles_beside(*this, *force))
        if (other && !dynamic_cast<PairEnvmat *>(other) && other->extract("cut_coul", dimensions))
            return nullptr;
    if (!evaluator) evaluator.emplace(*this, *options, elements_given);
    cutoff = init_one(1, 1);
    return &cutoff;
}

bool PairEnvmat::is_mapped(int i, int j) const {
    const std::vector<int32_t> &types = evaluator->potential.map.of_atoms;
    return types[i] >= 0 && types[j] >= 0;
}

bool PairEnvmat::has_ensemble() const {
    return options->files.size() > 1 && options->deviation.every;
}

// Other commands call init_style too, and they should leave the deviation file alone.
void PairEnvmat::start_run() {
    for (int i = 1; i <= atom->ntypes; ++i)
        for (int j = i; j <= atom->ntypes; ++j)
            if (is_mapped(i, j) && cutsq[i][j] == 0)
                style.refuse(fmt::format(
                    "a later pair_coeff has taken atom types {} {} from the model. Name a type "
                    "NULL to leave it out, or use hybrid/overlay to add to the model",
                    i, j));
    forgotten_types = evaluator->potential.map.check_unnamed(*this);
    refuse_wrong_flux(style, evaluator->potential.passes_messages);
    if (has_ensemble()) deviation.start_run(options->deviation);
}

// Atoms, bonds and groups may change during a run, and LAMMPS then rebuilds its lists.
void PairEnvmat::check_atoms() {
    const TypeMap &map = evaluator->potential.map;
    if (!forgotten_types.empty() || may_hide_neighbors(*lmp)) evaluator->transport->update_host();
    map.refuse_atoms_of(forgotten_types, *this);
    if (!options->allow_exclusions) refuse_hidden_neighbors(style, map.of_atoms);
}

// A many-body energy has one scale, but fix adapt and its kin write those of pairs of types.
// They may write that of 1 1 alone, or the same for all pairs. All are equal afterwards.
double PairEnvmat::read_scale() {
    bool changed = false, uniform = true;
    for (int i = 1; i <= atom->ntypes; ++i)
        for (int j = std::max(i, 2); j <= atom->ntypes; ++j) {
            const bool written = scale[i][j] != common_scale;
            changed |= written;
            uniform &= scale[i][j] == scale[1][1] || !(written || is_mapped(i, j));
        }
    if (changed && !uniform)
        style.refuse("a many-body energy has one scale; change it for the atom types * * or 1 1");
    common_scale = scale[1][1];
    std::fill_n(scale[0], (atom->ntypes + 1) * (atom->ntypes + 1), common_scale);
    return common_scale;
}

} // namespace envmat_lammps
