find_package(Threads REQUIRED)

# It has the name and the soname of DeePMD-kit's library, and so a folder of its own.
add_library(envmat_deepmd_c SHARED
  engines.c evaluate.c handle.c potentials.c refused.c tensors.c utilities.c)
set_target_properties(envmat_deepmd_c PROPERTIES OUTPUT_NAME deepmd_c C_VISIBILITY_PRESET hidden)
target_link_libraries(envmat_deepmd_c PRIVATE envmat_host_common envmat::envmat Threads::Threads)
target_compile_definitions(envmat_deepmd_c PRIVATE
  TO_PACKAGES=$<IF:$<BOOL:${SKBUILD}>,"../..",NULL>)

if(SKBUILD)
  set_target_properties(envmat_deepmd_c PROPERTIES INSTALL_RPATH $ORIGIN/..)
  add_dependencies(envmat_wheel envmat_deepmd_c)
  install(TARGETS envmat_deepmd_c DESTINATION envmat/deepmd_c COMPONENT python)
elseif(ENVMAT_INSTALL)
  set_target_properties(envmat_deepmd_c PROPERTIES INSTALL_RPATH $ORIGIN/../..)
  install(TARGETS envmat_deepmd_c DESTINATION ${CMAKE_INSTALL_LIBDIR}/envmat/deepmd_c)
endif()
