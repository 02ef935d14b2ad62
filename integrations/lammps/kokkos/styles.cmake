# LAMMPS's CMake reads this right after its project(), and then builds envmat's styles as its own.
find_package(envmat REQUIRED)
enable_language(C)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH envmat_styles)

set_property(GLOBAL APPEND PROPERTY PAIR ${envmat_styles}/kokkos/envmat_pair_styles.h)
set_property(GLOBAL APPEND PROPERTY COMPUTE ${envmat_styles}/kokkos/envmat_compute_styles.h)

function(add_envmat_styles)
  file(GLOB shared ${envmat_styles}/../common/*.c)
  add_library(envmat_host_common OBJECT ${shared})
  set_target_properties(envmat_host_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(envmat_host_common PRIVATE _GNU_SOURCE)
  target_link_libraries(envmat_host_common PRIVATE envmat::envmat)

  # The styles include <lammps/pair.h>, as in an installed LAMMPS.
  set(headers ${CMAKE_BINARY_DIR}/envmat_headers)
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${LAMMPS_SOURCE_DIR} ${headers}/lammps SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS ${envmat_styles}/*/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(pair_envmat_example|absent_deepmd)\\.cpp$")
  target_sources(lammps PRIVATE ${sources} $<TARGET_OBJECTS:envmat_host_common>)
  set_source_files_properties(${envmat_styles}/pair/models.cpp PROPERTIES
    COMPILE_DEFINITIONS TO_PACKAGES=nullptr)
  target_include_directories(lammps PRIVATE
    ${headers} ${envmat_styles} ${envmat_styles}/kokkos ${envmat_styles}/../common)
  target_link_libraries(lammps PRIVATE envmat::envmat ${CMAKE_DL_LIBS})
  if(Kokkos_ENABLE_CUDA) # whose runtime may lie where the loader does not look
    find_package(CUDAToolkit REQUIRED)
    set_property(TARGET lammps lmp APPEND PROPERTY INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
  endif()
endfunction()
cmake_language(DEFER CALL add_envmat_styles)
