find_package(OpenMP REQUIRED COMPONENTS CXX)

# Holds its own copy of the library, so that LD_PRELOAD needs this one file.
add_library(envmat_deepmd SHARED context.cpp descriptor.cpp exports.cpp forces.cpp)
add_library(envmat::deepmd ALIAS envmat_deepmd)
target_link_libraries(envmat_deepmd PRIVATE envmat::envmat_static OpenMP::OpenMP_CXX)
if(ENVMAT_HAS_CUDA)
  target_compile_definitions(envmat_deepmd PRIVATE ENVMAT_HAS_CUDA)
  target_link_libraries(envmat_deepmd PRIVATE CUDA::cudart_static)
endif()
set_target_properties(envmat_deepmd PROPERTIES EXPORT_NAME deepmd
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(envmat_deepmd PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
