#include "ndarray.h"

__device__ float squared(float value);

extern "C" __global__ void square_kernel(float *values, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] = squared(values[i]);
}

void ndarray_square(float *values, int count)
{
    square_kernel<<<(count + 255) / 256, 256>>>(values, count);
}
