add_library(envmat_host_common STATIC model_file.c precision.c)
set_target_properties(envmat_host_common PROPERTIES POSITION_INDEPENDENT_CODE ON
  C_VISIBILITY_PRESET hidden)
target_include_directories(envmat_host_common PUBLIC ${PROJECT_SOURCE_DIR}/include
  ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(envmat_host_common PRIVATE _GNU_SOURCE)
target_link_libraries(envmat_host_common PUBLIC ${CMAKE_DL_LIBS})
