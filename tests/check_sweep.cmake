# Runs frames_sweep, which checks its own results, and reads its JSON.
execute_process(
  COMMAND ${PROGRAM} --json --seconds 0 --precision float32 --only "water192 x 2,water12k-list"
  OUTPUT_VARIABLE json COMMAND_ERROR_IS_FATAL ANY)
string(JSON workload GET "${json}" descriptor 1 workload)
string(JSON allocations GET "${json}" descriptor 1 allocations)
string(JSON batched GET "${json}" batching 0 batched_microseconds)
string(JSON error GET "${json}" forces 0 error)
if(NOT workload STREQUAL "water12k-list" OR NOT allocations EQUAL 0 OR NOT batched GREATER 0
   OR NOT error LESS 1e-5)
  message(FATAL_ERROR "unexpected figures: ${json}")
endif()
