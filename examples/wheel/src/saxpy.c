#include "saxpy.h"

const char *saxpy(size_t count, float a, const float *x, float *y)
{
    for (size_t i = 0; i < count; i++)
        y[i] += a * x[i];
    return NULL;
}
