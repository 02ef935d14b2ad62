#include "buffer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace {

constexpr size_t GUARD_BYTES = 128;
constexpr char GUARD = 0x5a;

template <typename Visitor>
void with_type(int32_t dtype, Visitor visit) {
    if (dtype == ENVMAT_FLOAT64) visit(double{});
    if (dtype == ENVMAT_FLOAT32) visit(float{});
    if (dtype == ENVMAT_INT32) visit(int32_t{});
    if (dtype == ENVMAT_INT64) visit(int64_t{});
}

void must(int status, const envmat_error &error) {
    if (status != ENVMAT_OK) throw std::runtime_error(error.message);
}

} // namespace

Buffer::Buffer(const envmat_plan *plan, int32_t dtype, int64_t rows, int64_t columns, Spot spot)
    : plan_(plan), dtype_(dtype), count_(rows * columns), columns_(columns),
      size_(dtype == ENVMAT_FLOAT64 || dtype == ENVMAT_INT64 ? 8 : 4),
      pitch_((columns + spot.padding) * size_), start_(GUARD_BYTES + spot.offset * size_),
      written_(start_ + rows * pitch_ + GUARD_BYTES, GUARD) {
    envmat_error error;
    must(envmat_array_alloc(plan, spot.memory, written_.size(), &block_, &error), error);
    array = {static_cast<char *>(block_.data) + start_, rows * pitch_, spot.padding ? pitch_ : 0,
             dtype, spot.declared ? block_.memory : 0};
    send();
}

Buffer::~Buffer() {
    envmat_array_free(plan_, &block_);
}

void Buffer::send() {
    envmat_error error;
    envmat_array host = envmat_packed(written_.data(), written_.size());
    must(envmat_array_copy(plan_, block_, host, 1, host.bytes, nullptr, &error), error);
}

std::vector<char> Buffer::fetch() const {
    envmat_error error;
    std::vector<char> bytes(written_.size());
    envmat_array host = envmat_packed(bytes.data(), bytes.size());
    must(envmat_array_copy(plan_, host, block_, 1, host.bytes, nullptr, &error), error);
    return bytes;
}

void Buffer::write(const Values &values) {
    if (static_cast<int64_t>(values.size()) != count_) throw std::logic_error("wrong size");
    with_type(dtype_, [&](auto item) {
        for (int64_t k = 0; k < count_; ++k) {
            item = static_cast<decltype(item)>(values[k]);
            std::memcpy(&written_[position(k)], &item, sizeof item);
        }
    });
    send();
}

Values Buffer::read() const {
    std::vector<char> bytes = fetch();
    Values values(count_);
    with_type(dtype_, [&](auto item) {
        for (int64_t k = 0; k < count_; ++k) {
            char *at = &bytes[position(k)];
            std::memcpy(&item, at, sizeof item);
            std::memset(at, GUARD, sizeof item);
            values[k] = static_cast<double>(item);
        }
    });
    EXPECT_EQ(std::count(bytes.begin(), bytes.end(), GUARD), static_cast<int64_t>(bytes.size()))
        << "bytes outside the rows were written";
    return values;
}
