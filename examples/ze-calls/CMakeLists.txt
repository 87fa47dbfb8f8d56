cmake_minimum_required(VERSION 3.22)
project(ze_calls C)
option(WITH_MPI "Print the version of MPI too" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_file(ZE_API level_zero/ze_api.h REQUIRED)
execute_process(COMMAND git describe --always --dirty WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

add_custom_command(OUTPUT calls.h DEPENDS list_calls.py
                   COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/list_calls.py ${ZE_API} calls.h)
add_executable(ze-calls main.c calls.h)
target_include_directories(ze-calls PRIVATE ${PROJECT_BINARY_DIR})
target_compile_definitions(ze-calls PRIVATE VERSION="${version}")
if(WITH_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  target_link_libraries(ze-calls MPI::MPI_C)
  target_compile_definitions(ze-calls PRIVATE WITH_MPI)
endif()

install(TARGETS ze-calls)
install(PROGRAMS list_calls.py TYPE BIN)
