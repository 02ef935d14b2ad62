# find_package(LAMMPS) fails on the PyPI wheel, whose targets name files that are not there.
set(LAMMPS_SIZES SMALLBIG CACHE STRING "The integer sizes of that LAMMPS: SMALLBIG or BIGBIG")
file(GLOB version_file ${ENVMAT_LAMMPS}/cmake/LAMMPS/LAMMPSConfigVersion.cmake
  ${ENVMAT_LAMMPS}/lib*/cmake/LAMMPS/LAMMPSConfigVersion.cmake)
if(NOT version_file OR NOT EXISTS ${ENVMAT_LAMMPS}/include/lammps/compute.h)
  message(FATAL_ERROR "ENVMAT_LAMMPS is ${ENVMAT_LAMMPS}, which has no include/lammps/compute.h or "
    "no LAMMPSConfigVersion.cmake. Name the prefix of an installed LAMMPS, or its wheel's folder.")
endif()
list(GET version_file 0 version_file)
file(READ ${version_file} version_text)
string(REGEX MATCH "PACKAGE_VERSION \"([0-9]+)\\.([0-9]+)\\.([0-9]+)" unused "${version_text}")
math(EXPR release "${CMAKE_MATCH_1} * 10000 + ${CMAKE_MATCH_2} * 100 + ${CMAKE_MATCH_3}")

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# LAMMPS's and MPI's symbols come from the program that loads the plugin.
add_library(envmat_lammps_headers INTERFACE)
target_include_directories(envmat_lammps_headers SYSTEM INTERFACE
  ${ENVMAT_LAMMPS}/include ${MPI_CXX_INCLUDE_DIRS})
target_include_directories(envmat_lammps_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(envmat_lammps_headers INTERFACE
  OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX LAMMPS_${LAMMPS_SIZES})

add_library(envmat_lammps_shared OBJECT descriptor.cpp settings.cpp)
target_link_libraries(envmat_lammps_shared PUBLIC envmat_lammps_headers)

# Makes <name>plugin.so, which LAMMPS loads, and <name>_styles.so, which that one loads.
function(envmat_lammps_plugin name source)
  add_library(${name}_styles MODULE ${source})
  target_link_libraries(${name}_styles PRIVATE envmat_lammps_shared envmat::envmat_static)
  target_link_options(${name}_styles PRIVATE LINKER:--exclude-libs,ALL)
  add_library(${name}plugin MODULE loader.cpp)
  add_dependencies(${name}plugin ${name}_styles)
  target_link_libraries(${name}plugin PRIVATE envmat_lammps_headers ${CMAKE_DL_LIBS})
  target_compile_definitions(${name}plugin PRIVATE
    BUILT_FOR_LAMMPS=${release} STYLES_FILE="${name}_styles.so")
  set_target_properties(${name}plugin ${name}_styles PROPERTIES PREFIX "")
endfunction()

envmat_lammps_plugin(envmat compute_envmat_atom.cpp)
envmat_lammps_plugin(envmat_example pair_envmat_example.cpp)
if(ENVMAT_INSTALL)
  install(TARGETS envmatplugin envmat_styles DESTINATION ${CMAKE_INSTALL_LIBDIR}/envmat)
endif()
