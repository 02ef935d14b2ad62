#!/usr/bin/env bash
# Builds a LAMMPS that has Kokkos for CUDA, with envmat's styles inside.
set -euo pipefail
if [ $# -lt 2 ] || [ ! -f "$1/cmake/CMakeLists.txt" ]; then
  echo "usage: $0 LAMMPS_SOURCE PREFIX [options for LAMMPS's CMake]" >&2
  echo "LAMMPS_SOURCE is the folder that holds LAMMPS's cmake, lib and src." >&2
  exit 2
fi
here=$(dirname "$(realpath "$0")")
source=$(realpath "$1")
prefix=$(realpath -m "$2")
shift 2
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
common=(-DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib)

cmake -S "$here/../../.." -B "$prefix/build/envmat" "${common[@]}" -DENVMAT_BUILD_TESTS=OFF \
  -DENVMAT_BUILD_PROGRAMS=OFF -DENVMAT_DEEPMD=OFF
cmake --build "$prefix/build/envmat" --target install

cmake -S "$source/cmake" -B "$prefix/build/lammps" "${common[@]}" -DCMAKE_CXX_STANDARD=17 \
  -DCMAKE_CXX_COMPILER="$source/lib/kokkos/bin/nvcc_wrapper" \
  -DPKG_KOKKOS=ON -DKokkos_ENABLE_CUDA=ON -DKokkos_ENABLE_SERIAL=ON -DLAMMPS_INSTALL_RPATH=ON \
  -Denvmat_DIR="$prefix/lib/cmake/envmat" -DCMAKE_PROJECT_lammps_INCLUDE="$here/styles.cmake" "$@"
cmake --build "$prefix/build/lammps" --target install
echo "Run it as: $prefix/bin/lmp -k on g 1 -sf kk -in in.lammps"
