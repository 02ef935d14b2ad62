# Runs the Verlet example: total energy must hold still while potential energy changes a lot.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
message(STATUS "${output}")
string(REGEX MATCH "potential energy: ([0-9.]+)\nof total energy: ([0-9.]+)" found "${output}")
if(NOT found OR CMAKE_MATCH_1 LESS 1 OR CMAKE_MATCH_2 GREATER 0.01)
  message(FATAL_ERROR "energy is not conserved")
endif()
