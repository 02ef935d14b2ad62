// Positions, types and forces stay on the GPU, in Kokkos's stream. The ghosts are always sent, so
// nothing has to be checked. An ordinary step only enqueues, and the next looks for its faults.
#include "pair_envmat_kokkos.h"

#include "pair/presence.h"

#include <atom_kokkos.h>
#include <kokkos.h>
#include <lammps/atom_masks.h>
#include <lammps/atom_vec.h>
#include <lammps/comm.h>
#include <lammps/output.h>
#include <lammps/update.h>
#include <neighbor_kokkos.h>

#include <algorithm>
#include <numeric>
#include <utility>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

using Space = LMPDeviceType;
template <typename T>
using Array = Kokkos::View<T *, Space>;

constexpr bool ON_GPU = !std::is_same_v<Space, LMPHostType>;
const ExecutionSpace SPACE = ExecutionSpaceFromDevice<Space>::space;
constexpr auto READ = X_MASK | F_MASK | TYPE_MASK | MASK_MASK | TAG_MASK;
constexpr int RUNNING = 1; // of Update::whichflag

#ifdef KOKKOS_ENABLE_CUDA
void *stream_of_kokkos() {
    return Space().cuda_stream();
}
#else
static_assert(!ON_GPU, "envmat/kk needs Kokkos for CUDA, or for the host");
void *stream_of_kokkos() {
    return nullptr;
}
#endif

// The contents are lost if it has to grow.
template <typename T>
envmat_array resized(Array<T> &array, size_t count) {
    if (count > array.size())
        array =
            Array<T>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "envmat"), count + count / 4);
    return {array.data(), count * sizeof(T), 0, 0,
            ON_GPU ? ENVMAT_MEMORY_DEVICE : ENVMAT_MEMORY_PAGEABLE};
}

template <typename T>
auto on_host(const Array<T> &array, size_t first, size_t count) {
    return Kokkos::create_mirror_view_and_copy(
        Kokkos::HostSpace(), Kokkos::subview(array, std::pair(first, first + count)));
}

// A copy of host values, which is renewed only when they change.
template <typename T>
struct Mirror {
    envmat_array of(const T *values, size_t count) {
        if (!count) return {};
        const envmat_array sent = resized(array, count);
        if (std::equal(values, values + count, kept.begin(), kept.end())) return sent;
        kept.assign(values, values + count);
        Kokkos::deep_copy(Kokkos::subview(array, std::pair(size_t{0}, count)),
                          Kokkos::View<const T *, Kokkos::HostSpace>(values, count));
        return sent;
    }

    Array<T> array;
    std::vector<T> kept;
};

// The atoms of the latest evaluation, as the library takes them, and with their IDs for messages.
struct Atoms {
    Array<double> coord;
    Array<int32_t> types;
    Array<tagint> ids;
};

void copy_atoms(AtomKokkos &from, const Array<int32_t> &mapped, double length, const Atoms &to) {
    const auto x = from.k_x.view_device();
    const auto type = from.k_type.view_device(), mask = from.k_mask.view_device();
    const auto tag = from.k_tag.view_device();
    const bool has_ids = from.tag_enable;
    Kokkos::parallel_for(
        "envmat:atoms", Kokkos::RangePolicy<Space>(0, from.nlocal + from.nghost),
        KOKKOS_LAMBDA(size_t i) {
            for (int k = 0; k < 3; ++k)
                to.coord(3 * i + k) = x(i, k) / length;
            to.types(i) = mask(i) & GROUP_ALL ? mapped(type(i)) : -1;
            to.ids(i) = has_ids ? tag(i) : 0;
        });
}

// Forces from atom `cleared` on are overwritten.
void add_forces(AtomKokkos &to, const Array<double> &forces, double factor, size_t cleared) {
    const auto f = to.k_f.view_device();
    Kokkos::parallel_for(
        "envmat:forces", Kokkos::RangePolicy<Space>(0, to.nlocal + to.nghost),
        KOKKOS_LAMBDA(size_t i) {
            for (int k = 0; k < 3; ++k)
                f(i, k) = (i < cleared ? f(i, k) : 0) + factor * forces(3 * i + k);
        });
}

class KokkosTransport : public Transport {
  public:
    KokkosTransport(const Style &style, Pair &pair, Potential &potential)
        : Transport(style, pair, potential) {
        type_map.of(potential.map.of_atoms.data(), potential.map.of_atoms.size());
        potential.atom_name = [this](int64_t i) {
            const auto coord = on_host(atoms.coord, 3 * i, 3);
            const double length = this->potential.units.length;
            const double x[3] = {length * coord(0), length * coord(1), length * coord(2)};
            return describe_atom(on_host(atoms.ids, i, 1)(0), x);
        };
    }

    void evaluate(const Request &request) override {
        refuse_unannounced_call();
        const envmat_batch batch = describe_all_atoms();
        envmat_evaluate_args args = describe_results(request);
        args.fparam = sent(fparam, request.fparam);
        args.aparam = sent(aparam, request.aparam);
        args.force = resized(forces, 3 * natoms());
        if (potential.passes_messages && comm->nprocs == 1) args.mapping = find_owners();
        if (takes_part())
            start(batch, request, args);
        else
            Kokkos::deep_copy(Space(), forces, 0.0);
        if (is_watched(request)) potential.finish();
        give_forces(request.scale);
        add_results(request.scale);
    }

    void update_host() override { atomKK->sync(Host, ALL_MASK); }

    // With no list on the GPU, LAMMPS would fetch the atoms at each step to see how far they went.
    void begin_run() override {
        if (ON_GPU) static_cast<NeighborKokkos *>(neighbor)->device_flag = 1;
        if (!force->newton && !atom->avec->comm_f_only)
            style.refuse("this atom style needs \"package kokkos newton on neigh half\"");
    }

    void end_run() override { potential.finish(); } // fix halt may end a run at any step

    size_t bytes() const override {
        return Transport::bytes() + (atoms.coord.size() + forces.size()) * sizeof(double) +
               atoms.types.size() * (sizeof(int32_t) + sizeof(tagint));
    }

  private:
    envmat_batch describe_all_atoms() override {
        potential.poll();
        envmat_batch batch = empty_batch();
        batch.stream = stream_of_kokkos();
        batch.coord = resized(atoms.coord, 3 * natoms());
        batch.atype = resized(atoms.types, natoms());
        resized(atoms.ids, natoms());
        atomKK->sync(SPACE, READ);
        copy_atoms(*atomKK, type_map.array, potential.units.length, atoms);
        if (!ON_GPU) Space().fence();
        return batch;
    }

    static envmat_array sent(Mirror<double> &mirror, envmat_array values) {
        return mirror.of(static_cast<const double *>(values.data), values.bytes / sizeof(double));
    }

    // LAMMPS would look for the rows on the GPU.
    void exchange(const envmat_exchange &rows) override {
        const ExecutionSpace own = std::exchange(pair.execution_space, Host);
        Transport::exchange(rows);
        pair.execution_space = own;
    }

    // With these, messages need not pass through the host.
    envmat_array find_owners() {
        std::vector<double> rows(natoms());
        std::iota(rows.begin(), rows.end(), 0.0);
        exchange({sizeof(envmat_exchange), pageable(rows.data(), rows.size()), 1, 0});
        const std::vector<int32_t> found(rows.begin(), rows.end());
        return owners.of(found.data(), found.size());
    }

    // Whether the host is about to read results, or a user to see them.
    bool is_watched(const Request &request) const {
        return !ON_GPU || pair.eflag_either || pair.vflag_either || request.members ||
               request.list || lmp->kokkos->auto_sync || update->whichflag != RUNNING ||
               update->ntimestep == output->next || update->ntimestep == update->laststep;
    }

    // An output's compute, such as born/matrix numdiff, moves the atoms on the host and calls the
    // pair style. Nothing tells Kokkos, so the GPU would work on the atoms as they were.
    void refuse_unannounced_call() {
        const bool again = std::exchange(latest_step, update->ntimestep) == update->ntimestep;
        if (again && ON_GPU && update->whichflag == RUNNING && !update->setupflag &&
            !lmp->kokkos->auto_sync)
            style.refuse("a compute calls the pair style without telling Kokkos what it has "
                         "changed; run this script without Kokkos");
    }

    // Without newton, which is Kokkos's default on a GPU, LAMMPS neither clears the ghosts' forces
    // nor sends them back.
    void give_forces(double scale) {
        add_forces(*atomKK, forces, scale * potential.units.force,
                   force->newton ? natoms() : atom->nlocal);
        atomKK->modified(SPACE, F_MASK);
        if (force->newton) return;
        if (comm->nprocs > 1) Space().fence(); // before MPI reads them
        comm->reverse_comm();
        atomKK->sync(SPACE, F_MASK);
        atomKK->modified(SPACE, F_MASK);
    }

    Atoms atoms;
    Array<double> forces;
    Mirror<int32_t> type_map, owners;
    Mirror<double> fparam, aparam;
    bigint latest_step = -1;
};

} // namespace

PairEnvmatKokkos::PairEnvmatKokkos(LAMMPS *lmp) : PairEnvmat(lmp) {
    if (!lmp->kokkos) style.refuse("a style that ends in /kk needs the switch -k on");
    kokkosable = 1;
    execution_space = SPACE;
    datamask_read = READ;
    datamask_modify = F_MASK | ENERGY_MASK | VIRIAL_MASK;
}

std::unique_ptr<Transport> PairEnvmatKokkos::make_transport(Potential &potential) {
    return std::make_unique<KokkosTransport>(style, *this, potential);
}

std::optional<Device> PairEnvmatKokkos::own_device() const {
    if (!ON_GPU) return std::nullopt;
    return Device{ENVMAT_BACKEND_CUDA, Kokkos::device_id()};
}

} // namespace envmat_lammps
