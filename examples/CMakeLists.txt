add_executable(minimal minimal.c)
target_link_libraries(minimal PRIVATE envmat::envmat)

add_executable(dimer dimer.c)
target_link_libraries(dimer PRIVATE envmat::envmat)

add_executable(potential potential.c)
target_compile_definitions(potential PRIVATE
  MODEL_PATH="${PROJECT_SOURCE_DIR}/data/copper/model.envmat")
target_link_libraries(potential PRIVATE envmat::envmat)

add_executable(verlet verlet.c)
target_link_libraries(verlet PRIVATE envmat::envmat_static m)

if(ENVMAT_HAS_CUDA)
  add_executable(graph graph.c)
  target_link_libraries(graph PRIVATE envmat::envmat CUDA::cudart_static)
endif()
