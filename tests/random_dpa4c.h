// The arrays of DPA4C models with random weights and narrow hidden layers.
#pragma once

#include "model_arrays.h"

struct Dpa4c {
    int64_t channels = 8, lmax = 2, modes = 0, ntypes = 2;
    std::vector<int64_t> fitting = {24, 24}; // without the last layer
    int64_t nfparam = 0, naparam = 0;
    bool gaussian = false, state = false, zbl = false;
    double rcut = 4.5;

    int64_t ndescriptor() const;
    NamedArrays arrays(uint64_t seed = 1) const;
};
