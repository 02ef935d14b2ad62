#include "compute_fparam_dedn.h"

#include "pair/hybrid.h"

#include <lammps/fix.h>
#include <lammps/input.h>
#include <lammps/modify.h>
#include <lammps/update.h>
#include <lammps/variable.h>

#include <cmath>
#include <regex>

using namespace LAMMPS_NS;

namespace envmat_lammps {

ComputeFparamDedn::ComputeFparamDedn(LAMMPS *lmp, int count, char **arguments)
    : Compute(lmp, count, arguments), voice(lmp, "Compute envmat/fparam/dedn") {
    std::cmatch parts;
    const std::regex form(R"(([vcf])_(\w+)(?:\[0*([1-9]\d{0,8})\])?)");
    if (count < 4 || count > 5 || !std::regex_match(arguments[3], parts, form) ||
        (parts[1] == "v" && parts[3].matched))
        voice.refuse("give the value of fparam as v_name, c_ID, c_ID[k], f_ID or f_ID[k], and "
                     "then at most a step");
    source = parts[0];
    name = parts[2];
    index = parts[3].matched ? std::stoi(parts[3]) : 0;
    if (count == 5) step = utils::numeric(FLERR, arguments[4], false, lmp);
    if (step && !(*step > 0 && std::isfinite(*step))) voice.refuse("the step must be above 0");
    scalar_flag = extscalar = 1;
}

void ComputeFparamDedn::init() {
    find_pair();
}

double ComputeFparamDedn::compute_scalar() {
    invoked_scalar = update->ntimestep;
    const double value = source[0] == 'v'   ? of_variable()
                         : source[0] == 'c' ? of_compute()
                                            : of_fix();
    scalar = find_pair().fparam_slope(value, step);
    MPI_Allreduce(MPI_IN_PLACE, &scalar, 1, MPI_DOUBLE, MPI_SUM, world);
    return scalar;
}

FparamSlope &ComputeFparamDedn::find_pair() const {
    std::vector<FparamSlope *> found;
    for (Pair *pair : pair_styles(*force))
        if (auto *ours = dynamic_cast<FparamSlope *>(pair)) found.push_back(ours);
    if (found.size() != 1) voice.refuse("it needs exactly one pair style of envmat");
    if (utils::strmatch(force->pair_style, "^hybrid/scaled"))
        voice.refuse("it cannot see the factors of hybrid/scaled; use fix adapt to scale");
    return *found[0];
}

void ComputeFparamDedn::require(bool condition) const {
    if (!condition) voice.refuse(source + " does not exist, or is not one global number");
}

double ComputeFparamDedn::of_variable() const {
    const int place = input->variable->find(name.c_str());
    require(place >= 0 && input->variable->equalstyle(place));
    return input->variable->compute_equal(place);
}

double ComputeFparamDedn::of_compute() const {
    Compute *other = modify->get_compute_by_id(name);
    require(other && other != this && (index ? other->vector_flag : other->scalar_flag));
    const int invoked = index ? INVOKED_VECTOR : INVOKED_SCALAR;
    if (!(other->invoked_flag & invoked)) {
        if (index)
            other->compute_vector();
        else
            other->compute_scalar();
        other->invoked_flag |= invoked;
    }
    require(!index || index <= other->size_vector);
    return index ? other->vector[index - 1] : other->scalar;
}

double ComputeFparamDedn::of_fix() const {
    Fix *fix = modify->get_fix_by_id(name);
    require(fix && (index ? fix->vector_flag && index <= fix->size_vector : fix->scalar_flag));
    return index ? fix->compute_vector(index - 1) : fix->compute_scalar();
}

} // namespace envmat_lammps
