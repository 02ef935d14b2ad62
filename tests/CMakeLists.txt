include(FetchContent)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git
  GIT_TAG v1.15.2
  GIT_SHALLOW ON
  FIND_PACKAGE_ARGS)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)
FetchContent_MakeAvailable(GTest)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_compile_definitions(WITH_CUDA=$<BOOL:${ENVMAT_HAS_CUDA}>)

# A suite's cases for the reference and the CPU are one test. Each other case is a test of its own.
include(GoogleTest)
set(ENVMAT_CASES_LEFT_OUT "" CACHE STRING "A GoogleTest pattern of cases that no suite runs")
function(add_cases program)
  set(on_the_host "*/reference_*:*/baseline_*:*/avx*")
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    TEST_FILTER -${on_the_host} PROPERTIES LABELS core)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${program}_suites.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "include(\"${CMAKE_CURRENT_SOURCE_DIR}/list_suites.cmake\")
add_suites(\"$<TARGET_FILE:${program}>\" ${on_the_host} \"${ENVMAT_CASES_LEFT_OUT}\")")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

add_library(envmat_test_support OBJECT buffer.cpp runner.cpp suite.cpp systems.cpp)
target_compile_definitions(envmat_test_support PUBLIC
  ENVMAT_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
target_compile_options(envmat_test_support PUBLIC -O1 -Wno-missing-field-initializers)
target_link_libraries(envmat_test_support PUBLIC
  envmat::envmat_static envmat_frames GTest::gtest_main OpenMP::OpenMP_CXX)

add_executable(envmat_tests
  test_arguments.cpp test_backward.cpp test_descriptor.cpp test_faults.cpp test_forces.cpp
  test_lists.cpp test_memory.cpp test_search.cpp test_statistics.cpp test_workspace.cpp)
target_link_libraries(envmat_tests PRIVATE envmat_test_support)
target_link_options(envmat_tests PRIVATE LINKER:--wrap=malloc)
if(ENVMAT_HAS_CUDA)
  target_sources(envmat_tests PRIVATE test_streams.cpp)
  target_link_libraries(envmat_tests PRIVATE CUDA::cudart_static)
endif()
add_cases(envmat_tests)

add_executable(envmat_potential_tests potential_suite.cpp random_model.cpp random_parts.cpp
  random_dpa4c.cpp test_potential_attention.cpp test_potential_batches.cpp
  test_potential_crowding.cpp test_potential_dpa3.cpp test_potential_dpa4c.cpp
  test_potential_edges.cpp
  test_potential_ensembles.cpp test_potential_faults.cpp test_potential_heads.cpp
  test_potential_models.cpp test_potential_parts.cpp test_potential_physics.cpp
  test_potential_sizes.cpp test_potential_skin.cpp test_potential_workspace.cpp)
target_link_libraries(envmat_potential_tests PRIVATE envmat_test_support)
if(ENVMAT_HAS_CUDA)
  target_sources(envmat_potential_tests PRIVATE
    dense_cuda.c test_potential_limits.cpp test_potential_streams.cpp)
  target_link_options(envmat_potential_tests PRIVATE LINKER:--wrap=cudaDeviceGetAttribute)
  target_link_libraries(envmat_potential_tests PRIVATE CUDA::cudart_static)
endif()
# The tests of models, tables and dense layers also look inside the library.
target_sources(envmat_potential_tests PRIVATE
  model_arrays.cpp shared_tables.cpp test_dense.cpp test_model.cpp test_model_file.cpp
  test_model_tables.cpp)
set_source_files_properties(dense_cuda.c shared_tables.cpp test_dense.cpp test_model_file.cpp
  test_model_tables.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)
foreach(bits 64 32)
  add_library(envmat_dense_cpu_f${bits} OBJECT dense_cpu.c)
  target_include_directories(envmat_dense_cpu_f${bits} PRIVATE ../src ../include)
  target_compile_definitions(envmat_dense_cpu_f${bits} PRIVATE
    EVM_REAL_BITS=${bits} EVM_VARIANT=f${bits} EVM_VECTOR_BITS=128)
  target_compile_options(envmat_dense_cpu_f${bits} PRIVATE -Wno-psabi)
  target_link_libraries(envmat_potential_tests PRIVATE envmat_dense_cpu_f${bits})
endforeach()
set_source_files_properties(model_arrays.cpp PROPERTIES
  COMPILE_DEFINITIONS ENVMAT_STORED_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
target_link_options(envmat_potential_tests PRIVATE LINKER:--wrap=malloc,--wrap=evm_tabulate)
add_cases(envmat_potential_tests)

# A stand-in for the NVIDIA driver's library, which the test finds before the real one.
add_library(envmat_mock_driver SHARED mock_driver.c)
set_target_properties(envmat_mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY mock_driver)
add_executable(envmat_driver_tests test_driver.cpp)
target_link_libraries(envmat_driver_tests PRIVATE envmat::envmat envmat_mock_driver GTest::gtest_main)

gtest_discover_tests(envmat_driver_tests DISCOVERY_MODE PRE_TEST)

add_library(envmat_sleeping_yield MODULE sleeping_yield.c)

function(add_script_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()
add_script_test(Examples.VerletConservesEnergy check_verlet.cmake -DPROGRAM=$<TARGET_FILE:verlet>)
add_script_test(Examples.ReadmeHoldsDimer check_readme.cmake -DSOURCE=${PROJECT_SOURCE_DIR})
add_script_test(FramesSweep.PrintsJson check_sweep.cmake -DPROGRAM=$<TARGET_FILE:frames_sweep>)
add_script_test(FramesSweep.RunsAModel check_potential_sweep.cmake
  -DPROGRAM=$<TARGET_FILE:frames_sweep> -DDATA=${PROJECT_SOURCE_DIR}/data)

add_test(NAME Examples.Minimal COMMAND minimal)
set_tests_properties(Examples.Minimal PROPERTIES PASS_REGULAR_EXPRESSION "nearest H: 1.0363")
add_test(NAME Examples.Dimer COMMAND dimer WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(Examples.Dimer PROPERTIES PASS_REGULAR_EXPRESSION "-3.8832 eV, -0.8927 eV/A")
add_test(NAME Examples.Potential COMMAND potential)
set_tests_properties(Examples.Potential PROPERTIES
  PASS_REGULAR_EXPRESSION "energy: -3.5414 eV an atom\nforce on the moved atom: -0.7427 eV/A")
if(ENVMAT_HAS_CUDA)
  add_test(NAME Examples.Graph COMMAND graph)
  set_tests_properties(Examples.Graph PROPERTIES SKIP_RETURN_CODE 77
    PASS_REGULAR_EXPRESSION "closest pair: 2\nclosest pair: 1\nframe 0, atom 0: it is within")
endif()

if(ENVMAT_HAS_CUDA)
  add_executable(envmat_device_tests test_devices.cpp)
  target_compile_options(envmat_device_tests PRIVATE -Wno-missing-field-initializers)
  target_link_libraries(envmat_device_tests PRIVATE
    envmat::envmat_static CUDA::cudart_static GTest::gtest_main)
  target_link_options(envmat_device_tests PRIVATE LINKER:--wrap=cudaGetDevice,--wrap=cudaSetDevice)
  gtest_discover_tests(envmat_device_tests DISCOVERY_MODE PRE_TEST)
endif()

if(ENVMAT_DEEPMD)
  add_executable(envmat_deepmd_tests test_deepmd_adapter.cpp)
  target_link_libraries(envmat_deepmd_tests PRIVATE envmat::deepmd GTest::gtest_main)
  gtest_discover_tests(envmat_deepmd_tests DISCOVERY_MODE PRE_TEST)
endif()
add_subdirectory(python)
