// Between the rows of an exchange and the buffers of LAMMPS's communication.
#pragma once

#include <envmat.h>

#include <algorithm>

namespace envmat_lammps {

template <typename Work>
void with_rows(const envmat_exchange &what, Work work) {
    if (what.rows.dtype == ENVMAT_FLOAT32)
        work(static_cast<float *>(what.rows.data), what.width);
    else
        work(static_cast<double *>(what.rows.data), what.width);
}

inline int pack_rows(const envmat_exchange &what, int count, const int *sent, double *buffer) {
    with_rows(what, [&](const auto *rows, size_t width) {
        for (int k = 0; k < count; ++k)
            std::copy_n(rows + sent[k] * width, width, buffer + k * width);
    });
    return count * what.width;
}

inline void unpack_rows(const envmat_exchange &what, int count, int first, const double *buffer) {
    with_rows(what, [&](auto *rows, size_t width) {
        std::copy_n(buffer, count * width, rows + first * width);
    });
}

} // namespace envmat_lammps
