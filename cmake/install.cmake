include(CMakePackageConfigHelpers)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/envmat)

install(FILES include/envmat.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(TARGETS envmat EXPORT envmat)
install(TARGETS envmat_static EXPORT envmat_static)
if(TARGET envmat_deepmd)
  install(TARGETS envmat_deepmd EXPORT envmat)
endif()
foreach(export envmat envmat_static)
  install(EXPORT ${export} NAMESPACE envmat:: FILE ${export}-targets.cmake
    DESTINATION ${config_folder})
endforeach()

configure_file(cmake/envmat-config.cmake.in envmat-config.cmake @ONLY)
write_basic_package_version_file(envmat-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/envmat-config.cmake
  ${PROJECT_BINARY_DIR}/envmat-config-version.cmake DESTINATION ${config_folder})

# Paths start from the file's own folder, so that the installation can be moved.
foreach(kind LIBDIR INCLUDEDIR)
  file(RELATIVE_PATH pc_${kind} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${kind}})
endforeach()
set(pc_private "${OpenMP_C_FLAGS} -pthread -lm -ldl")
if(ENVMAT_HAS_CUDA)
  string(APPEND pc_private " -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt")
endif()
configure_file(cmake/envmat.pc.in envmat.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/envmat.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
