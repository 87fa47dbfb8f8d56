# What the target of accelfarm_add_library() runs at build time, with the variables that it sets.
cmake_minimum_required(VERSION 3.16)

execute_process(COMMAND "${PROGRAM}" build ${ARGUMENTS} OUTPUT_VARIABLE listing RESULT_VARIABLE status)
if(status STREQUAL "3")
  message(FATAL_ERROR "${NAME}: the farm did not build it; 'accelfarm doctor' checks the way to the farm")
elseif(NOT status STREQUAL "0")
  message(FATAL_ERROR "${NAME}: 'accelfarm build' failed (${status}); its messages are above")
endif()

# The listing has a path on each line. Whatever else lies in the folder is not this job's.
string(REPLACE "\n${ARTIFACTS}/" "\n" names "\n${listing}")

function(require keyword path ending)
  get_filename_component(absolute "${ARTIFACTS}/${path}" ABSOLUTE)
  string(FIND "\n${listing}" "\n${absolute}${ending}" position)
  if(position EQUAL -1 AND NOT IS_SYMLINK "${absolute}")
    string(SUBSTRING "${names}" 0 2000 shown)
    string(REPLACE "\n" "\n  " shown "${shown}")
    message(FATAL_ERROR "${NAME}: ${keyword} '${path}' is not among the job's artifacts. They are:${shown}")
  endif()
endfunction()

require(LIBRARY "${LIBRARY}" "\n")
foreach(folder IN LISTS INCLUDE)
  require(INCLUDE "${folder}" "/")
endforeach()
