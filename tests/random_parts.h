// The arrays of small models with any descriptor, and random weights.
#pragma once

#include "model_arrays.h"

struct Part {
    std::string kind = "se_e2_a";
    double rcut = 4.5;
    std::vector<int64_t> sel = {30, 34}; // it cuts no row of the usual frames
    std::string selection = "by_type";
    int64_t channels = 8;
    bool type_inputs = false;      // one network, which takes the two types' embeddings
    int64_t gate = -1;             // smooth_gate, or -1 for no gate
    bool unused_column = false;    // as mixed selection has anyway
    bool compressed = false;       // a table in place of the layers
    int64_t layers = 0, width = 5; // of attention, which is smooth with a `gate` above 0
    NamedArrays more;              // by their names within the part
};

Part part_of(const std::string &kind, double rcut = 4.5, std::vector<int64_t> sel = {30, 34},
             const std::string &selection = "by_type");

// The first part's sel gives the number of types. Their energies have no bias.
NamedArrays random_arrays(const std::vector<Part> &parts, uint64_t seed = 1);

// A repulsion that replaces the networks, fully or in part, for most atoms of the usual frames.
NamedArrays with_pair_table(NamedArrays arrays, double rcut = 4.5,
                            const std::vector<int64_t> &sel = {30, 34});
