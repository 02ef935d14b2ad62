# Finds out which LAMMPS a folder holds, and the headers that fit it. Members of its classes move even
# between updates of one release, so other headers would give a plugin that reads the wrong ones.

# These updates have no wheel, and the classes of the one after the colon.
set(same_classes "22 Jul 2025 - Update 5:22 Jul 2025 - Update 4")

# As in LAMMPS's banner, such as "22 Jul 2025 - Update 2".
function(name_of_library result folder)
  file(GLOB library ${folder}/liblammps*.so ${folder}/lib*/liblammps*.so)
  if(library)
    list(GET library 0 library)
    file(STRINGS ${library} title LENGTH_MINIMUM 60 LIMIT_COUNT 1 REGEX "Parallel Simulator - ")
  endif()
  if(NOT title MATCHES "Parallel Simulator - ([0-9]+ [A-Za-z]+ [0-9]+.*)")
    message(FATAL_ERROR "${folder} has no liblammps.so that states its version. Name the prefix of "
      "a LAMMPS that was built with BUILD_SHARED_LIBS, or its wheel's folder.")
  endif()
  set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

function(name_of_source result folder)
  file(STRINGS ${folder}/src/version.h lines REGEX "^#define LAMMPS_(VERSION|UPDATE) ")
  list(TRANSFORM lines REPLACE "^[^\"]*\"([^\"]*)\".*" "\\1")
  list(JOIN lines " - " name)
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# As lammps_version gives it, such as 20250722.
function(release_of result name)
  string(REGEX MATCH "^([0-9]+) ([A-Za-z]+) ([0-9]+)" unused "${name}")
  string(FIND "   JanFebMarAprMayJunJulAugSepOctNovDec" ${CMAKE_MATCH_2} place)
  math(EXPR number "${CMAKE_MATCH_3} * 10000 + ${place} / 3 * 100 + ${CMAKE_MATCH_1}")
  set(${result} ${number} PARENT_SCOPE)
endfunction()

# Gives the folder that holds lammps/pair.h, for the LAMMPS `name` in `folder`.
function(find_headers result folder name)
  if(EXISTS ${folder}/include/lammps/pair.h)
    set(${result} ${folder}/include PARENT_SCOPE)
    return()
  elseif(NOT LAMMPS_HEADERS)
    message(FATAL_ERROR "LAMMPS ${name} in ${folder} has no C++ headers. Set LAMMPS_HEADERS to the "
      "source folder of that update, or to the folder of its wheel.")
  elseif(EXISTS ${LAMMPS_HEADERS}/src/version.h)
    name_of_source(other ${LAMMPS_HEADERS})
    set(headers ${CMAKE_CURRENT_BINARY_DIR}/headers)
    file(MAKE_DIRECTORY ${headers})
    file(CREATE_LINK ${LAMMPS_HEADERS}/src ${headers}/lammps SYMBOLIC)
  else()
    name_of_library(other ${LAMMPS_HEADERS})
    set(headers ${LAMMPS_HEADERS}/include)
  endif()
  if(NOT other STREQUAL name AND NOT "${name}:${other}" IN_LIST same_classes)
    message(FATAL_ERROR "${folder} holds LAMMPS ${name}, but LAMMPS_HEADERS is of ${other}. Give "
      "the source folder of the same update.")
  endif()
  set(${result} ${headers} PARENT_SCOPE)
endfunction()
