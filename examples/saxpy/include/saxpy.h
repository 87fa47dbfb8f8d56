#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* y = a * x + y, for n elements in the host's memory. Returns 0, or the device's error code. */
int saxpy(int n, float a, const float *x, float *y);

#ifdef __cplusplus
}
#endif
