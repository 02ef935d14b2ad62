// Between the rows of an exchange and the buffers of LAMMPS's communication.
#pragma once

#include <envmat.h>

#include <cstring>

namespace envmat_lammps {

// The buffers hold doubles, but numbers travel in their own type. A message starts with that type,
// since ranks on different hardware may not agree on it.
struct MovingRows {
    envmat_exchange what{};

    // The doubles that LAMMPS must have room for with each atom.
    static int room_for(int width) { return width ? width + 1 : 0; }

    explicit operator bool() const { return what.width; }

    // Each takes the rows that are listed, or without a list those from `first` on. This one
    // returns the doubles that it has used.
    int pack(int count, const int *listed, int first, double *buffer) const {
        if (!count) return 0;
        const size_t bytes = what.width * (is_single() ? sizeof(float) : sizeof(double));
        *buffer = is_single();
        for (int k = 0; k < count; ++k)
            std::memcpy(reinterpret_cast<char *>(buffer + 1) + k * bytes,
                        static_cast<char *>(what.rows.data) +
                            (listed ? listed[k] : first + k) * bytes,
                        bytes);
        return static_cast<int>(1 + (count * bytes + sizeof(double) - 1) / sizeof(double));
    }

    // It adds to listed rows, which are owners, and overwrites the others.
    void unpack(int count, const int *listed, int first, const double *buffer) const {
        const auto take = [&](auto *rows, auto sent) {
            const auto *from = reinterpret_cast<const char *>(buffer + 1);
            for (int k = 0; k < count; ++k) {
                auto *row = rows + static_cast<size_t>(listed ? listed[k] : first + k) * what.width;
                for (int c = 0; c < what.width; ++c, from += sizeof sent) {
                    std::memcpy(&sent, from, sizeof sent);
                    row[c] = listed ? row[c] + sent : sent;
                }
            }
        };
        const auto take_into = [&](auto *rows) {
            *buffer != 0 ? take(rows, 0.0F) : take(rows, 0.0);
        };
        if (count && is_single()) take_into(static_cast<float *>(what.rows.data));
        if (count && !is_single()) take_into(static_cast<double *>(what.rows.data));
    }

  private:
    bool is_single() const { return what.rows.dtype == ENVMAT_FLOAT32; }
};

} // namespace envmat_lammps
