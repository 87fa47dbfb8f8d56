#pragma once

#include <stddef.h>

/* Replaces each negative value by zero. */
void tensor_relu(float *values, size_t count);
