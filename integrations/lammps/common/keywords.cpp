#include "keywords.h"

#include <lammps/atom.h>

#include <algorithm>

using namespace LAMMPS_NS;

namespace envmat_lammps {
namespace {

bool is_label(const std::string &word) {
    return utils::is_type(word) == 1;
}

} // namespace

Keywords::Keywords(Style style, const Words &arguments, const Words &known,
                   const std::string &labelled)
    : Style(style) {
    Words *values = nullptr;
    bool labels = false;
    for (const std::string &word : arguments) {
        const bool keyword = std::find(known.begin(), known.end(), word) != known.end();
        const bool value = values && (values->empty() || utils::is_double(word) || word == "NULL" ||
                                      word == "cpu" || (labels && is_label(word)));
        if (keyword && has(word)) refuse(word + " is given twice");
        if (!keyword && !value) refuse(word + " is none of the keywords " + joined(known));
        if (keyword) labels = word == labelled;
        if (keyword)
            values = &given[word];
        else
            values->push_back(word);
    }
}

const Words &Keywords::all(const std::string &keyword) const {
    if (!has(keyword) || given.at(keyword).empty()) refuse("give " + keyword + " and its value");
    return given.at(keyword);
}

const std::string &Keywords::one(const std::string &keyword) const {
    if (all(keyword).size() > 1) refuse(keyword + " takes one value");
    return all(keyword)[0];
}

double Keywords::real(const std::string &keyword, const std::string &word) const {
    if (!utils::is_double(word)) refuse(keyword + " takes numbers, not " + word);
    return utils::numeric(FLERR, word, false, lmp);
}

std::vector<double> Keywords::reals(const std::string &keyword) const {
    std::vector<double> values;
    for (const std::string &word : has(keyword) ? all(keyword) : Words{})
        values.push_back(real(keyword, word));
    return values;
}

int Keywords::whole(const std::string &keyword, const std::string &word, int least) const {
    const double value = utils::is_integer(word) ? real(keyword, word) : least - 1;
    if (value < least || value > MAXSMALLINT)
        refuse(keyword + " takes whole numbers from " + std::to_string(least) + ", not " + word);
    return static_cast<int>(value);
}

int Keywords::type(const std::string &keyword, const std::string &word) const {
    if (!is_label(word)) return whole(keyword, word, 1);
    if (!lmp->atom->labelmapflag)
        refuse(keyword + " has " + word + ", which is no keyword, and no type labels are defined");
    return utils::expand_type_int(FLERR, word, Atom::ATOM, lmp);
}

int Keywords::choice(const std::string &keyword, const Words &choices) const {
    if (!has(keyword)) return 0;
    const auto found = std::find(choices.begin(), choices.end(), one(keyword));
    if (found == choices.end()) refuse(keyword + " must be one of " + joined(choices));
    return static_cast<int>(found - choices.begin());
}

bool Keywords::flag(const std::string &keyword) const {
    if (!has(keyword)) return false;
    return given.at(keyword).empty() || utils::logical(FLERR, one(keyword), false, lmp);
}

bool Keywords::bare(const std::string &keyword) const {
    if (has(keyword) && !given.at(keyword).empty())
        refuse(keyword + " takes no value, but is followed by " + given.at(keyword)[0]);
    return has(keyword);
}

} // namespace envmat_lammps
