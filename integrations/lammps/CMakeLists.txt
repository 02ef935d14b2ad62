# ENVMAT_LAMMPS lists one or more updates of one release of LAMMPS. find_package(LAMMPS) fails on
# the PyPI wheel, whose targets name files that are not there.
set(LAMMPS_SIZES SMALLBIG CACHE STRING "The integer sizes of that LAMMPS: SMALLBIG or BIGBIG")
set(LAMMPS_HEADERS "" CACHE PATH "For a LAMMPS without headers: its source folder, or its wheel's")
include(identify.cmake)
list(GET ENVMAT_LAMMPS 0 first)
if(EXISTS ${first}/conda-meta AND EXISTS ${first}/include/mpi.h)
  set(ENVMAT_MPI_INCLUDE ${first}/include)
elseif(NOT ENVMAT_MPI_INCLUDE)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  set(ENVMAT_MPI_INCLUDE ${MPI_CXX_INCLUDE_DIRS})
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# LAMMPS's and MPI's symbols come from the program that loads the plugin.
function(use_lammps target headers)
  target_include_directories(${target} SYSTEM PUBLIC ${headers} ${ENVMAT_MPI_INCLUDE}
    ${CMAKE_CURRENT_SOURCE_DIR}/common/missing)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include
    ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${target} PUBLIC
    OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX LAMMPS_${LAMMPS_SIZES})
endfunction()

set(plugins envmat)
file(GLOB pair_sources CONFIGURE_DEPENDS pair/*.cpp)
set(envmat_sources styles.cpp compute/compute_envmat_atom.cpp compute/compute_fparam_dedn.cpp
  compute/compute_values_atom.cpp ${pair_sources})
if(NOT SKBUILD)
  list(APPEND plugins envmat_example)
  set(envmat_example_sources compute/pair_envmat_example.cpp)
endif()

# <plugin>_styles.so is for the first LAMMPS, <plugin>_styles1.so for the next, and so on.
set(count 0)
set(suffix "")
foreach(folder IN LISTS ENVMAT_LAMMPS)
  name_of_library(name ${folder})
  release_of(number "${name}")
  if(release AND NOT release EQUAL number)
    message(FATAL_ERROR "ENVMAT_LAMMPS mixes the releases ${release} and ${number}")
  endif()
  set(release ${number})
  find_headers(headers ${folder} "${name}")
  message(STATUS "envmat: building the plugin for LAMMPS ${name}")
  add_library(envmat_lammps_shared${suffix} OBJECT common/devices.cpp common/keywords.cpp
    common/style.cpp compute/descriptor.cpp compute/settings.cpp)
  use_lammps(envmat_lammps_shared${suffix} ${headers})
  foreach(plugin IN LISTS plugins)
    set(styles ${plugin}_styles${suffix})
    add_library(${styles} MODULE ${${plugin}_sources})
    set_target_properties(${styles} PROPERTIES PREFIX "")
    target_link_libraries(${styles} PRIVATE envmat_lammps_shared${suffix} envmat_host_common)
    target_compile_definitions(${styles} PRIVATE
      TO_PACKAGES=$<IF:$<BOOL:${SKBUILD}>,"..",nullptr>)
    target_link_options(${styles} PRIVATE LINKER:--exclude-libs,ALL)
    if(SKBUILD) # a wheel holds the kernels once
      target_link_libraries(${styles} PRIVATE envmat::envmat)
      set_target_properties(${styles} envmat_lammps_shared${suffix} PROPERTIES
        INSTALL_RPATH $ORIGIN/../envmat UNITY_BUILD ON)
    else()
      target_link_libraries(${styles} PRIVATE envmat::envmat_static)
    endif()
    list(APPEND ${plugin}_targets ${styles})
    string(APPEND ${plugin}_builds "{\"${name}\", \"${styles}.so\"},\n")
  endforeach()
  math(EXPR count "${count} + 1")
  set(suffix ${count})
endforeach()

# <plugin>plugin.so is what LAMMPS loads.
foreach(plugin IN LISTS plugins)
  file(CONFIGURE OUTPUT ${plugin}_builds.inc CONTENT "${${plugin}_builds}")
  add_library(${plugin}plugin MODULE loader.cpp)
  set_target_properties(${plugin}plugin PROPERTIES PREFIX "")
  add_dependencies(${plugin}plugin ${${plugin}_targets})
  use_lammps(${plugin}plugin ${headers})
  target_include_directories(${plugin}plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${plugin}plugin PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(${plugin}plugin PRIVATE
    BUILT_FOR_LAMMPS=${release} BUILDS_FILE="${plugin}_builds.inc")
endforeach()

if(SKBUILD)
  target_compile_definitions(envmatplugin PRIVATE IN_WHEEL)
  add_dependencies(envmat_wheel envmatplugin)
  install(TARGETS envmatplugin ${envmat_targets} DESTINATION _envmat_lammps COMPONENT python)
elseif(ENVMAT_INSTALL)
  install(TARGETS envmatplugin ${envmat_targets} DESTINATION ${CMAKE_INSTALL_LIBDIR}/envmat)
endif()
