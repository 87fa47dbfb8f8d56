#include "tensor.h"

#include <vecintrin.h>

void tensor_relu(float *values, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        vec_xst(vec_max(vec_xl(0, values + i), vec_splats(0.0f)), 0, values + i);
    for (; i < count; i++)
        values[i] = values[i] > 0 ? values[i] : 0;
}
