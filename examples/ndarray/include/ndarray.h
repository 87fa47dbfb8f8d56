#pragma once

extern "C" {
/* Squares each value. In the CUDA build, `values` is on the device. */
void ndarray_square(float *values, int count);

/* Only in the CPU builds. Any x86-64 machine can call it, to choose between them. */
int ndarray_has_avx512(void);
}
