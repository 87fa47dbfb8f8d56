#pragma once

#include <stddef.h>

/* y = a * x + y. Returns NULL, or what went wrong. */
#ifdef __cplusplus
extern "C"
#endif
    const char *
    saxpy(size_t count, float a, const float *x, float *y);
