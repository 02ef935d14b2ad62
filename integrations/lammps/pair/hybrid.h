// The other styles of a hybrid.
#pragma once

#include <lammps/force.h>
#include <lammps/pair.h>

#include <set>

namespace envmat_lammps {

// The sub-styles of a hybrid, or the one pair style. LAMMPS hands them out only by a pattern, which
// must not match "hybrid" itself.
inline std::set<LAMMPS_NS::Pair *> pair_styles(LAMMPS_NS::Force &force) {
    std::set<LAMMPS_NS::Pair *> styles;
    for (const char *pattern : {"^[^h]", "^h[^y]"})
        for (int place = 1; force.pair; ++place) {
            LAMMPS_NS::Pair *found = force.pair_match(pattern, 0, place);
            if (!found || !styles.insert(found).second) break;
        }
    return styles;
}

inline std::set<LAMMPS_NS::Pair *> styles_beside(LAMMPS_NS::Pair &pair, LAMMPS_NS::Force &force) {
    std::set<LAMMPS_NS::Pair *> styles = pair_styles(force);
    styles.erase(&pair);
    return styles;
}

} // namespace envmat_lammps
