# Finds the wheels of LAMMPS and MPICH that Python_EXECUTABLE has, unless ENVMAT_LAMMPS names other
# folders or is OFF.
function(locate_in_wheel result distribution version file)
  execute_process(OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
    COMMAND ${Python_EXECUTABLE} -c "from importlib import metadata
found = metadata.distribution('${distribution}')
assert found.version.startswith('${version}')
print(next(f for f in found.files if f.match('${file}')).locate().resolve().parent)")
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

locate_in_wheel(ENVMAT_MPI_INCLUDE mpich "" include/mpi.h)
if(ENVMAT_LAMMPS STREQUAL "")
  include(CheckLanguage)
  check_language(CXX)
  if(ENVMAT_MPI_INCLUDE AND CMAKE_CXX_COMPILER)
    locate_in_wheel(ENVMAT_LAMMPS lammps 2025.7.22. lammps/liblammps.so)
  endif()
  if(NOT ENVMAT_LAMMPS)
    message(WARNING "envmat: building without the LAMMPS plugin, which needs a C++ compiler and "
      "the wheels of LAMMPS 22 Jul 2025 and MPICH")
  endif()
endif()
