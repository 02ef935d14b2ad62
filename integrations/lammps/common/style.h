// What the parts of a style share: messages that name it, and what it needs of LAMMPS's settings.
#pragma once

#include <lammps/pointers.h>

#include <string>
#include <vector>

namespace envmat_lammps {

using Words = std::vector<std::string>;

std::string joined(const Words &words, const char *separator = ", ");

class Style {
  public:
    Style(LAMMPS_NS::LAMMPS *lmp, const char *name) : lmp(lmp), name(name) {}

    // All ranks must call these three.
    [[noreturn]] void refuse(const std::string &message) const;
    void refuse_if_any(std::string message) const; // with the first message that is not empty
    void warn(const std::string &message) const;
    // One rank may call these.
    [[noreturn]] void stop(const std::string &message) const;
    void log(const std::string &message) const; // silent on all ranks but the first

    // Refuses if LAMMPS is set to withhold ghosts.
    void require_all_ghosts() const;

    LAMMPS_NS::LAMMPS *lmp;
    const char *name; // such as "Pair envmat"
};

} // namespace envmat_lammps
