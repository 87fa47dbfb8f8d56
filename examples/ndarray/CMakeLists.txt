cmake_minimum_required(VERSION 3.22)
project(ndarray CXX)

if(DEFINED ENV{CUDACXX})
  enable_language(CUDA)
  file(GLOB sources src/*.cu)
else()
  file(GLOB sources src/*.cpp)
endif()

# Each source is compiled once, for both libraries.
add_library(objects OBJECT ${sources})
target_include_directories(objects PUBLIC include)
add_library(ndarray SHARED $<TARGET_OBJECTS:objects>)
add_library(ndarray_static STATIC $<TARGET_OBJECTS:objects>)
set_target_properties(ndarray_static PROPERTIES OUTPUT_NAME ndarray CUDA_RESOLVE_DEVICE_SYMBOLS ON)

install(TARGETS ndarray ndarray_static)
install(FILES include/ndarray.h TYPE INCLUDE)
