/* The few device names that the tests' kernels use, for a single core on the host. */
#pragma once

#define __global__
#define __device__
#define __local__
#define core_id() 0
#define core_num() 1
#define cluster_id() 0
#define cluster_num() 1
#define GM2LM(from, to, bytes) __builtin_memcpy(to, from, bytes)
#define LM2GM(from, to, bytes) __builtin_memcpy(to, from, bytes)
