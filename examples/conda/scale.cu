#include <cublas_v2.h>

__global__ void divide(float *values, int count, float divisor)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] /= divisor;
}

/* Gives a vector in the GPU's memory the length 1. Returns 0 on success. */
extern "C" int scale_to_unit(cublasHandle_t handle, float *values, int count)
{
    float length = 0;
    if (cublasSnrm2(handle, count, values, 1, &length) != CUBLAS_STATUS_SUCCESS || length == 0)
        return 1;
    divide<<<(count + 255) / 256, 256>>>(values, count, length);
    return cudaDeviceSynchronize() != cudaSuccess;
}
