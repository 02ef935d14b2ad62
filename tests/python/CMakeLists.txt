# One test for each file. It is skipped if pytest or NumPy is missing, or if all its cases are.
find_program(ENVMAT_PYTHON python3 DOC "The interpreter for the Python tests")
file(GLOB files CONFIGURE_DEPENDS test_*.py)
# OpenBLAS's idle threads spin, on the cores that other tests are using.
set(environment OPENBLAS_NUM_THREADS=1 ENVMAT_BUILD=${PROJECT_BINARY_DIR}
  PYTHONPATH=${PROJECT_BINARY_DIR}/python ENVMAT_LAMMPS=${ENVMAT_LAMMPS})
set(skipped "^[^\n]*: No module named pytest" "loading conftest.*No module named 'numpy'"
  "\n[0-9]+ skipped in ")
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "Python.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${ENVMAT_PYTHON} -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}"
    ENVIRONMENT_MODIFICATION "${test_tools_environment}" SKIP_REGULAR_EXPRESSION "${skipped}"
    TIMEOUT 2400 COST 100 LABELS python)
  if(NOT ENVMAT_PYTHON)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
