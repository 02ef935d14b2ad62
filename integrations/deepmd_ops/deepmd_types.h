// The types of DeePMD-kit that cross its operators' interface.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace deepmd {

// Its later members vary by version, and the operators read none of them.
struct InputNlist {
    int inum;
    int *ilist, *numneigh, **firstneigh;
};

// Callers catch these by name.
struct deepmd_exception : std::runtime_error {
    using runtime_error::runtime_error;
};
struct deepmd_exception_oom : deepmd_exception {
    using deepmd_exception::deepmd_exception;
};

} // namespace deepmd
#pragma GCC visibility pop
