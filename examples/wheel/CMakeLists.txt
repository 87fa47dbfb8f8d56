cmake_minimum_required(VERSION 3.20)
project(saxpy C)
option(SAXPY_CUDA "Compute on a GPU" OFF)

set(kernel src/saxpy.c)
if(SAXPY_CUDA)
  enable_language(CUDA)
  set(kernel src/saxpy.cu)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(_native MODULE WITH_SOABI src/module.c ${kernel})
install(TARGETS _native DESTINATION saxpy)
