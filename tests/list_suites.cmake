# CTest reads this. Of each suite, the cases that match `cases` run in one process, in which they
# share tables and the reference's results.
function(add_suites program cases left_out)
  if(NOT EXISTS ${program})
    return() # gtest_discover_tests adds a test that fails
  endif()
  execute_process(COMMAND ${program} --gtest_list_tests --gtest_filter=${cases}
    OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "\n[^ \n]+" suites "${listed}")
  foreach(suite IN LISTS suites)
    string(STRIP ${suite} suite)
    string(REPLACE "*/" "${suite}*/" own ${cases})
    add_test(${suite}OnTheHost ${program} --gtest_brief=1 --gtest_filter=${own}-${left_out})
    set_tests_properties(${suite}OnTheHost PROPERTIES LABELS core COST 50)
  endforeach()
endfunction()
