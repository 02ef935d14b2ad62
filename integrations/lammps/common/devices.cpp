#include "devices.h"

#include <lammps/comm.h>
#include <lammps/universe.h>

#include <array>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// Partitions need not all come here, so they cannot be asked where they run. Each starts from its
// first rank's number, which spreads them if a node has consecutive ranks.
int turn_of_rank(LAMMPS *lmp) {
    MPI_Comm node;
    int place = 0;
    MPI_Comm_split_type(lmp->world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_free(&node);
    return place + lmp->universe->root_proc[lmp->universe->iworld];
}

// A plan without a model creates no context on its GPU.
bool gpu_exists(int number, envmat_error *fault) {
    const int32_t sel = 1;
    envmat_params params{};
    params.struct_size = sizeof params;
    params.rcut = 1;
    params.sel = &sel;
    params.ntypes = 1;
    params.backend = ENVMAT_BACKEND_CUDA;
    params.device = number;
    envmat_plan *plan = nullptr;
    const int status = envmat_plan_create(&params, &plan, fault);
    envmat_plan_destroy(plan);
    return status == ENVMAT_OK;
}

std::string describe(const Device &device, const envmat_plan *plan) {
    envmat_plan_info info{};
    info.struct_size = sizeof info;
    envmat_plan_get_info(plan, &info, nullptr);
    if (device.backend == ENVMAT_BACKEND_CUDA)
        return "GPU " + std::to_string(device.number) + " (" + info.name + ")";
    const std::string threads = std::to_string(info.threads) + " thread";
    return std::string("the CPU (") + info.name + ", " + threads + (info.threads > 1 ? "s" : "") +
           (device.why_no_gpu.empty() ? "" : "; " + device.why_no_gpu) + ")";
}

} // namespace

Device listed_device(const Keywords &keywords) {
    std::vector<Device> devices;
    for (const std::string &word : keywords.all("device"))
        devices.push_back(word == "cpu"
                              ? Device{}
                              : Device{ENVMAT_BACKEND_CUDA, keywords.whole("device", word, 0), ""});
    return devices[turn_of_rank(keywords.lmp) % devices.size()];
}

Device any_gpu_or_cpu(const Style &style) {
    const int turn = turn_of_rank(style.lmp);
    envmat_error fault{};
    int count = 0;
    while (gpu_exists(count, &fault))
        ++count;
    return count ? Device{ENVMAT_BACKEND_CUDA, turn % count, ""}
                 : Device{ENVMAT_BACKEND_CPU, 0, fault.message};
}

void log_devices(const Style &style, const Device &device, const envmat_plan *plan) {
    constexpr int WIDTH = 256, MOST_RANKS = 16;
    const Comm &comm = *style.lmp->comm;
    std::array<char, WIDTH> own{};
    describe(device, plan).copy(own.data(), WIDTH - 1);
    std::vector<std::array<char, WIDTH>> all(comm.me == 0 ? comm.nprocs : 0);
    MPI_Gather(own.data(), WIDTH, MPI_CHAR, all.data(), WIDTH, MPI_CHAR, 0, style.lmp->world);

    std::map<std::string, Words> users;
    for (size_t rank = 0; rank < all.size(); ++rank)
        users[all[rank].data()].push_back(std::to_string(rank));
    for (auto &[name, ranks] : users) {
        const size_t count = ranks.size();
        if (count > MOST_RANKS) {
            ranks.resize(MOST_RANKS);
            ranks.back() += " and " + std::to_string(count - MOST_RANKS) + " more";
        }
        style.log((count > 1 ? "ranks " : "rank ") + joined(ranks) + " on " + name);
    }
}

} // namespace envmat_lammps
