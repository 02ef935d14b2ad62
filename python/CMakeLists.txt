# A wheel holds the library as one plain file, next to the modules.
install(FILES $<TARGET_FILE:envmat> DESTINATION envmat RENAME libenvmat.so
  COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  # The LAMMPS plugin links to that file, so its soname has no version either.
  set_property(TARGET envmat PROPERTY VERSION)
  set_property(TARGET envmat PROPERTY SOVERSION)
  add_custom_target(envmat_wheel)
  add_dependencies(envmat_wheel envmat)
endif()

# The same layout in the build folder, so that PYTHONPATH=<build>/python needs no installation.
if(ENVMAT_BUILD_TESTS OR ENVMAT_BUILD_PROGRAMS)
  set(packages envmat _envmat_reader)
  set(commands)
  set(modules)
  foreach(name IN LISTS packages)
    file(GLOB_RECURSE own CONFIGURE_DEPENDS ${name}/*.py)
    list(APPEND modules ${own})
    list(APPEND commands COMMAND ${CMAKE_COMMAND} -E rm -rf ${name}
      COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${name})
  endforeach()
  # Only after a change, since a build may run beside the tests that import them.
  add_custom_command(OUTPUT envmat/libenvmat.so ${commands}
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:envmat> envmat/libenvmat.so
    DEPENDS envmat ${modules})
  add_custom_target(envmat_python ALL DEPENDS envmat/libenvmat.so)
endif()
