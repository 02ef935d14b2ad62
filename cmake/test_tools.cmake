# Installs what the Python tests need, once, and points the build at it.
set(tools ${PROJECT_SOURCE_DIR}/build/tools)
if(DEFINED ENV{ENVMAT_TOOLS})
  set(tools $ENV{ENVMAT_TOOLS})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/set_up.py ${tools}
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "envmat: the packages for the Python tests could not be installed. To use "
    "an environment of your own, run: cmake --preset test -DENVMAT_PYTHON=<its python>")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tests/requirements.txt)

set(ENVMAT_PYTHON ${tools}/python/bin/python)
set(Python_EXECUTABLE ${ENVMAT_PYTHON})
include(cmake/lammps_wheel.cmake)
# Without stored bytecode, each start of TensorFlow or PyTorch takes three times as long.
set(test_tools_environment PATH=path_list_prepend:${tools}/python/bin PYTHONDONTWRITEBYTECODE=unset:
  ENVMAT_WORKFLOWS=set:${tools}/workflows
  ENVMAT_MADE_MODELS=set:${tools}/made-models ENVMAT_OLD_DEEPMD=set:${tools}/older
  ENVMAT_OTHER_LAMMPS=set:${tools}/older/lammps ENVMAT_OTHER_UPDATE=set:${tools}/later/lammps)
