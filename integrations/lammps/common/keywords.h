// A command's arguments, in which each keyword takes the words up to the next one.
#pragma once

#include "style.h"

#include <map>

namespace envmat_lammps {

// All ranks must make the same calls, which raise a LAMMPS error for bad arguments.
class Keywords : public Style {
  public:
    // A keyword's first value may be any word. Further ones are numbers, NULL or cpu, and for the
    // keyword `labelled` also type labels.
    Keywords(Style style, const Words &arguments, const Words &known,
             const std::string &labelled = "");

    bool has(const std::string &keyword) const { return given.count(keyword); }
    const Words &all(const std::string &keyword) const;
    const std::string &one(const std::string &keyword) const;

    double real(const std::string &keyword, const std::string &word) const;
    std::vector<double> reals(const std::string &keyword) const; // none if it is absent
    int whole(const std::string &keyword, const std::string &word, int least) const;
    // A label stands for the number of its atom type, as everywhere in LAMMPS.
    int type(const std::string &keyword, const std::string &word) const;
    // The place among `choices`, the first of which is the default.
    int choice(const std::string &keyword, const Words &choices) const;
    bool flag(const std::string &keyword) const; // takes yes or no, and alone means yes
    bool bare(const std::string &keyword) const; // takes nothing

  private:
    std::map<std::string, Words> given;
};

} // namespace envmat_lammps
