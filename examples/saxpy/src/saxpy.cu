#include "saxpy.h"

__global__ void saxpy_kernel(int n, float a, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

int saxpy(int n, float a, const float *x, float *y)
{
    size_t bytes = n * sizeof *x;
    float *both;
    cudaError_t status = cudaMalloc(&both, 2 * bytes);
    if (status != cudaSuccess)
        return status;
    cudaMemcpy(both, x, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(both + n, y, bytes, cudaMemcpyHostToDevice);
    saxpy_kernel<<<(n + 255) / 256, 256>>>(n, a, both, both + n);
    cudaMemcpy(y, both + n, bytes, cudaMemcpyDeviceToHost);
    cudaFree(both);
    return cudaGetLastError();
}
