// The plans, workspaces and scratch that a thread keeps between calls.
#pragma once

#include <envmat.h>

#include <array>
#include <string>
#include <vector>

namespace adapter {

constexpr int HOST = -1;

// Of one call: where its arrays are, and what they hold.
struct Kind {
    int device; // HOST, or a GPU's number
    int precision;
    int ncol;
};

struct Settings {
    Kind kind;
    std::vector<int> sel;
    int ntypes = 1, selection = ENVMAT_SELECT_MIXED;
    double rcut = 1, rcut_smth = 0, protection = 0;
};

enum Scratch { ILIST, NUMNEIGH, FIRSTNEIGH, TYPES, SLOTS, SCRATCH_COUNT };

[[noreturn]] void refuse(const std::string &message);

// Counts a call for ENVMAT_DEEPMD_VERBOSE. On a GPU it also waits for all that is queued there, as
// DeePMD-kit's operators do. Returns the device that holds `output`.
int enter(const char *function, bool gpu, const void *output);

class Context {
  public:
    static Context &get(const Settings &settings);

    explicit Context(Settings settings);
    Context(const Context &) = delete;
    Context &operator=(const Context &) = delete;
    ~Context();

    // Waits for the call that returned `status`, and returns its status or its frames' fault.
    int finish(int status, envmat_report *report = nullptr);
    // Throws `error` as DeePMD-kit's exception.
    void check(int status) const;

    envmat_array reals(const void *data, size_t count) const;
    envmat_array ints(const int *data, size_t count) const;
    void *scratch(Scratch which, size_t bytes);

    template <typename T>
    std::vector<T> fetch(const T *data, size_t count) {
        std::vector<T> values(count);
        copy(values.data(), data, count * sizeof(T));
        return values;
    }
    template <typename T>
    T *place(Scratch which, const std::vector<T> &values) {
        void *block = scratch(which, values.size() * sizeof(T));
        copy(block, values.data(), values.size() * sizeof(T));
        return static_cast<T *>(block);
    }

    envmat_workspace *workspace = nullptr;
    envmat_error error{};

  private:
    void copy(void *to, const void *from, size_t bytes);
    envmat_array array(const void *data, size_t bytes) const;

    Settings settings;
    envmat_plan *plan = nullptr;
    std::array<envmat_array, SCRATCH_COUNT> blocks{};
};

} // namespace adapter
