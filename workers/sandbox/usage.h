/* Measures a running sandbox from outside, and what the machine has for it. Any thread may call these. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int64_t memory; /* resident, less what files back */
    int64_t threads;
} Usage;

/* Needs no cgroup, which most users do not have. `first` is the sandbox's first process. Gives zeros while the sandbox
 * is being set up or taken down. */
Usage usage_of_processes(pid_t first);

/* The processor time that the calling thread has had, in microseconds. */
int64_t usage_thread_time(void);

/* The space left on a folder's file system. */
int64_t usage_free_space(const char *path);

/* The least of the machine's memory, this process's cgroups' limits, and its Slurm allocation, in bytes. */
int64_t usage_memory_available(void);
