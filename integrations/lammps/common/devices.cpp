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

std::string describe(const Device &device, const envmat_plan *plan) {
    envmat_plan_info info{};
    info.struct_size = sizeof info;
    envmat_plan_get_info(plan, &info, nullptr);
    if (device.backend == ENVMAT_BACKEND_CUDA)
        return "GPU " + std::to_string(device.number) + " (" + info.name + ")";
    const std::string threads = std::to_string(info.threads) + " thread";
    return std::string("the CPU (") + info.name + ", " + threads + (info.threads > 1 ? "s" : "") +
           (device.found_no_gpu ? "; no GPU was found" : "") + ")";
}

} // namespace

Device listed_device(const Keywords &keywords) {
    std::vector<Device> devices;
    for (const std::string &word : keywords.all("device"))
        devices.push_back(word == "cpu"
                              ? Device{}
                              : Device{ENVMAT_BACKEND_CUDA, keywords.whole("device", word, 0)});
    return devices[turn_of_rank(keywords.lmp) % devices.size()];
}

Device any_gpu_or_cpu(const Style &style) {
    const int turn = turn_of_rank(style.lmp);
    envmat_error fault{};
    int32_t count = 0;
    const bool unusable = envmat_count_gpus(&count, &fault) != ENVMAT_OK;
    style.refuse_if_any(unusable ? fault.message +
                                       std::string(". To run on the CPU instead, say \"device "
                                                   "cpu\", or set CUDA_VISIBLE_DEVICES=-1")
                                 : "");
    return count ? Device{ENVMAT_BACKEND_CUDA, turn % count} : Device{ENVMAT_BACKEND_CPU, 0, true};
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
