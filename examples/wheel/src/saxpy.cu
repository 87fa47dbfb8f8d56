#include "saxpy.h"

extern "C" __global__ void saxpy_kernel(size_t count, float a, const float *x, float *y)
{
    size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < count)
        y[i] += a * x[i];
}

const char *saxpy(size_t count, float a, const float *x, float *y)
{
    if (count == 0)
        return nullptr;
    float *both = nullptr;
    size_t size = count * sizeof(float);
    if (cudaMalloc(&both, 2 * size) == cudaSuccess) {
        cudaMemcpy(both, x, size, cudaMemcpyHostToDevice);
        cudaMemcpy(both + count, y, size, cudaMemcpyHostToDevice);
        saxpy_kernel<<<(count + 255) / 256, 256>>>(count, a, both, both + count);
        cudaMemcpy(y, both + count, size, cudaMemcpyDeviceToHost);
        cudaFree(both);
    }
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
