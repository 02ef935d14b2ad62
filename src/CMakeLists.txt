find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(objects)

# Compiles SOURCES once for both libraries. Without contraction, all back ends round r2 alike.
function(envmat_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEFINITIONS;OPTIONS")
  add_library(${name} OBJECT ${arg_SOURCES})
  target_include_directories(${name} PRIVATE . ../include)
  target_compile_definitions(${name} PRIVATE ${arg_DEFINITIONS})
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:C>:-ffp-contract=off;-fno-math-errno;-Wno-psabi>" ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

file(GLOB host_sources CONFIGURE_DEPENDS
  api/*.c base/*.c file/*.c models/*.c models/*/*.c tabulate/*.c)
envmat_objects(envmat_core SOURCES ${host_sources} cpu/backend.c reference/backend.c)

# Without exceptions and guarded statics, the library needs no C++ runtime.
set(cuda_options --fmad=false -Xcompiler=-fno-exceptions,-fno-threadsafe-statics)
set(instruction_sets baseline)
set(baseline_options -DEVM_VECTOR_BITS=128)
set(avx2_options -DEVM_VECTOR_BITS=256 -mavx2 -mfma -mbmi -mbmi2 -mprfchw -mtune=haswell)
set(avx512_options -DEVM_VECTOR_BITS=512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mbmi -mbmi2
  -mprfchw -mtune=skylake-avx512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  target_compile_definitions(envmat_core PRIVATE EVM_WITH_X86)
endif()

foreach(bits 64 32)
  envmat_objects(envmat_reference_f${bits}
    SOURCES reference/derive.c reference/describe.c
    DEFINITIONS EVM_REAL_BITS=${bits} EVM_VARIANT=f${bits})
  foreach(isa ${instruction_sets})
    envmat_objects(envmat_${isa}_f${bits}
      SOURCES cpu/env_mat/derive.c cpu/env_mat/describe.c
      DEFINITIONS EVM_REAL_BITS=${bits} EVM_VARIANT=${isa}_f${bits}
      OPTIONS ${${isa}_options} -fno-trapping-math) # traps are masked; lets lines.h vectorise
    envmat_objects(envmat_networks_${isa}_f${bits}
      SOURCES cpu/deeppot_se/networks.c cpu/deeppot_se/pack.c cpu/dpa4c/networks.c cpu/dpa4c/pack.c
        cpu/attention/kernels.c cpu/program/run.c
      DEFINITIONS EVM_REAL_BITS=${bits} EVM_VARIANT=${isa}_f${bits}
      OPTIONS ${${isa}_options} -fno-trapping-math -ffp-contract=fast) # they compute no r2
  endforeach()
  if(ENVMAT_HAS_CUDA)
    envmat_objects(envmat_cuda_f${bits}
      SOURCES cuda/env_mat/derive.cu cuda/env_mat/describe.cu
      DEFINITIONS EVM_REAL_BITS=${bits} EVM_VARIANT=f${bits}
      OPTIONS ${cuda_options})
  endif()
endforeach()

foreach(isa ${instruction_sets})
  envmat_objects(envmat_potential_${isa}
    SOURCES cpu/potential/evaluate.c cpu/deeppot_se/engine.c cpu/dpa4c/engine.c cpu/program/engine.c
    DEFINITIONS EVM_REAL_BITS=64 EVM_VARIANT=${isa}
    OPTIONS ${${isa}_options} -fno-trapping-math)
endforeach()
file(GLOB reference_engines CONFIGURE_DEPENDS reference/*/*.c)
envmat_objects(envmat_reference_potential
  SOURCES reference/evaluate.c reference/head.c reference/network.c ${reference_engines}
  DEFINITIONS EVM_REAL_BITS=64)

set(libraries OpenMP::OpenMP_C Threads::Threads m ${CMAKE_DL_LIBS})
if(ENVMAT_HAS_CUDA)
  file(GLOB cuda_host_sources CONFIGURE_DEPENDS cuda/*/*.c)
  envmat_objects(envmat_cuda SOURCES ${cuda_host_sources} DEFINITIONS EVM_REAL_BITS=64)
  envmat_objects(envmat_cuda_parcel SOURCES cuda/parcel.cu OPTIONS ${cuda_options})
  set(for_each_mode
    cuda/attention/plain.cu cuda/dense/layers.cu cuda/deeppot_se/engine.cu cuda/dpa4c/engine.cu
    cuda/program/engine.cu)
  envmat_objects(envmat_cuda_potential_f64
    SOURCES ${for_each_mode} cuda/potential/evaluate.cu cuda/deeppot_se/direct.cu cuda/dpa4c/direct.cu
    DEFINITIONS EVM_REAL_BITS=64 EVM_NUMBER_BITS=64 EVM_VARIANT=f64 OPTIONS ${cuda_options})
  envmat_objects(envmat_cuda_potential_mixed
    SOURCES ${for_each_mode} cuda/attention/tiles.cu cuda/program/passes.cu
    DEFINITIONS EVM_REAL_BITS=64 EVM_NUMBER_BITS=32 EVM_VARIANT=mixed OPTIONS ${cuda_options})
  # wgmma needs a target of its own, which flags that name architectures would spoil.
  string(REPLACE native "${CMAKE_CUDA_ARCHITECTURES_NATIVE}" built "${CMAKE_CUDA_ARCHITECTURES}")
  if(built MATCHES "(^|;)(90a?(-real)?(;|$)|all)" AND NOT CMAKE_CUDA_FLAGS MATCHES "-arch|-gen")
    envmat_objects(envmat_cuda_warpgroups SOURCES cuda/dense/warpgroups.cu cuda/attention/tiles.cu
      DEFINITIONS EVM_REAL_BITS=64 EVM_NUMBER_BITS=32 EVM_FOR_WARPGROUPS OPTIONS ${cuda_options})
    set_target_properties(envmat_cuda_warpgroups PROPERTIES CUDA_ARCHITECTURES 90a-real)
    set_property(SOURCE cuda/dense/layers.cu cuda/deeppot_se/engine.cu
      PROPERTY COMPILE_DEFINITIONS EVM_WITH_WARPGROUPS)
  endif()
  target_link_libraries(envmat_cuda PRIVATE CUDA::cudart_static)
  target_compile_definitions(envmat_core PRIVATE EVM_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})
  list(APPEND libraries CUDA::cudart_static)
endif()

add_library(envmat SHARED ${objects})
add_library(envmat_static STATIC ${objects})
foreach(library envmat envmat_static)
  add_library(envmat::${library} ALIAS ${library})
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${libraries})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME envmat LINKER_LANGUAGE C)
endforeach()
set_target_properties(envmat PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(envmat PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
