kernel void saxpy_kernel(int n, float a, global const float *x, global float *y)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] += a * x[i];
}
