// Tables do not depend on the instruction set, so a test's cases make them once.
#pragma once

#include "runner.h"

// While it lives, the potential that this thread makes takes part. `key` stands for its members,
// types, mode and threads.
class SharingTables {
  public:
    SharingTables(const Target &target, std::vector<int64_t> key);
    ~SharingTables();
    SharingTables(const SharingTables &) = delete;
    SharingTables &operator=(const SharingTables &) = delete;
};
