#include "ndarray.h"

void ndarray_square(float *values, int count)
{
#pragma omp parallel for simd
    for (int i = 0; i < count; i++)
        values[i] = __builtin_fmaf(values[i], values[i], 0);
}
