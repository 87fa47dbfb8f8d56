/* How much memory this process may count on. */
#pragma once

#include <stdint.h>

/* The least of the machine's, its cgroups' limits, and its Slurm allocation, in bytes. */
int64_t memory_available(void);
