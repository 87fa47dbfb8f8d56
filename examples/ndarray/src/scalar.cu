__device__ float squared(float value)
{
    return value * value;
}
