#include "ndarray.h"

#ifdef __AVX__
#error "this file runs before the CPU is known, so it must be baseline code"
#endif

int ndarray_has_avx512(void)
{
    return __builtin_cpu_supports("avx512vl") != 0;
}
