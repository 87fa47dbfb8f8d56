#include <cstring>

extern "C" void negate_kernel(float *values, int count);

using Kernel = void (*)(float *, int);

extern "C" Kernel ops_find(const char *name)
{
    return std::strcmp(name, "negate") == 0 ? negate_kernel : nullptr;
}
