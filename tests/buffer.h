// An array in any kind of memory, with guard bytes around and between its rows.
#pragma once

#include <envmat.h>

#include <vector>

using Values = std::vector<double>; // integers too

struct Spot {
    int32_t memory = 0;   // 0 for the back end's own
    size_t padding = 0;   // elements after each row
    size_t offset = 0;    // elements by which the start is off a 128-byte boundary
    bool declared = true; // or the library has to find out what memory it is
};

class Buffer {
  public:
    Buffer(const envmat_plan *plan, int32_t dtype, int64_t rows, int64_t columns, Spot spot);
    ~Buffer();
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;

    void write(const Values &values);
    Values read() const; // fails the test if a guard byte has changed
    bool untouched() const { return fetch() == written_; }

    envmat_array array{};

  private:
    std::vector<char> fetch() const;
    void send();
    size_t position(int64_t k) const {
        return start_ + k / columns_ * pitch_ + k % columns_ * size_;
    }

    const envmat_plan *plan_;
    int32_t dtype_;
    int64_t count_, columns_;
    size_t size_, pitch_, start_;
    envmat_array block_{};
    std::vector<char> written_;
};
