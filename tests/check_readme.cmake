# The README's example must be the one that the build compiles.
file(READ ${SOURCE}/README.md readme)
file(READ ${SOURCE}/examples/dimer.c example)
string(FIND "${readme}" "${example}" position)
if(position EQUAL -1)
  message(FATAL_ERROR "README.md does not hold examples/dimer.c as it is")
endif()
