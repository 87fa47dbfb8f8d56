#include "common/limit.h"

kernel void clip(global DATA_T *values)
{
    size_t i = get_global_id(0);
    values[i] = clamp(values[i], -LIMIT, LIMIT);
}
