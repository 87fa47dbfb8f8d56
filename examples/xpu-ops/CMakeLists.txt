cmake_minimum_required(VERSION 3.22)
project(ops CXX)

if(NOT IS_DIRECTORY "${XPU_TOOLCHAIN}" OR NOT IS_DIRECTORY "${HOST_SYSROOT}")
  message(FATAL_ERROR "set XPU_TOOLCHAIN and HOST_SYSROOT")
endif()
set(clang ${XPU_TOOLCHAIN}/bin/clang++)
set(compile ${clang} --sysroot=${HOST_SYSROOT} -std=c++14 -O3 -fno-builtin -mcpu=xpu2 -fPIC -fforce-enable-int128
    -D_GLIBCXX_USE_CXX11_ABI=1 -c negate.xpu)

add_custom_command(
  OUTPUT libops_xpu.a
  DEPENDS negate.kps
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/negate.kps negate.xpu
  COMMAND ${compile} --xpu-device-only -o negate.bin.o.sec
  COMMAND ${XPU_TOOLCHAIN}/bin/xpu2-elfconv negate.bin.o.sec negate.bin.o ${clang} --sysroot=${HOST_SYSROOT}
  COMMAND ${compile} --xpu-host-only -o negate.host.o
  COMMAND ${CMAKE_AR} rcs libops_xpu.a negate.bin.o negate.host.o
  VERBATIM)
add_custom_target(kernels ALL DEPENDS libops_xpu.a)
add_library(ops STATIC registry.cpp)

install(TARGETS ops)
install(FILES ${PROJECT_BINARY_DIR}/libops_xpu.a TYPE LIB)
