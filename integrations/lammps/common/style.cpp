#include "style.h"

#include <lammps/comm.h>
#include <lammps/error.h>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

// LAMMPS has no accessors for these settings of comm_modify.
struct CommSettings : Comm {
    static bool has_group(const Comm &comm) { return comm.*&CommSettings::bordergroup; }
    static bool reduces(const Comm &comm) { return comm.*&CommSettings::multi_reduce; }
};

} // namespace

std::string joined(const Words &words, const char *separator) {
    std::string text;
    for (const std::string &word : words)
        text += (text.empty() ? "" : separator) + word;
    return text;
}

void Style::refuse(const std::string &message) const {
    lmp->error->all(FLERR, name + (": " + message));
}

void Style::refuse_if_any(std::string message) const {
    int first = message.empty() ? lmp->comm->nprocs : lmp->comm->me;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, lmp->world);
    if (first == lmp->comm->nprocs) return;
    int length = static_cast<int>(message.size());
    MPI_Bcast(&length, 1, MPI_INT, first, lmp->world);
    message.resize(length);
    MPI_Bcast(message.data(), length, MPI_CHAR, first, lmp->world);
    refuse(first ? "on rank " + std::to_string(first) + ", " + message : message);
}

void Style::warn(const std::string &message) const {
    if (lmp->comm->me == 0) lmp->error->warning(FLERR, name + (": " + message));
}

void Style::stop(const std::string &message) const {
    lmp->error->one(FLERR, name + (": " + message));
}

void Style::log(const std::string &message) const {
    if (lmp->comm->me == 0) utils::logmesg(lmp, name + (": " + message) + "\n");
}

void Style::require_all_ghosts() const {
    if (CommSettings::has_group(*lmp->comm))
        refuse("every atom needs its ghosts; remove \"comm_modify group\"");
    if (CommSettings::reduces(*lmp->comm))
        refuse("every atom needs its ghosts; remove \"reduce/multi\" from comm_modify");
}

} // namespace envmat_lammps
