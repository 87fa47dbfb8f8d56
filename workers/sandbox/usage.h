/* Measures a running sandbox from outside. This needs no cgroup, which most users do not have. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int64_t memory; /* resident, less what files back */
    int64_t threads;
} Usage;

/* `first` is the sandbox's first process. Gives zeros while the sandbox is being set up or taken down. */
Usage usage_of_processes(pid_t first);

/* The space left on a folder's file system. */
int64_t usage_free_space(const char *path);
