cmake_minimum_required(VERSION 3.20)
project(scale CXX CUDA)

find_package(CUDAToolkit REQUIRED)
add_library(scale SHARED scale.cu)
target_link_libraries(scale PRIVATE CUDA::cublas)
install(TARGETS scale LIBRARY DESTINATION lib)
