/* One value of --slurm. docs/slurm.md describes its keys. */
#pragma once

#include "server/db/pools.h"

typedef struct {
    Pool *pool;
    int limit, cpus;
    int idle_seconds;
    char *program; /* accelfarm-worker, as the nodes see it */
    char *scratch; /* may be NULL */
    char *logs;
    GPtrArray *toolchains; /* values of the worker's --toolchain */
    GPtrArray *hidden;
    GPtrArray *options; /* for sbatch */
} Spec;

/* `state` is the daemon's folder, and `secrets` join the hidden paths. The caller owns the result. */
Spec *spec_parse(const char *text, const char *state, Words secrets, GError **error);
void spec_free(Spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spec, spec_free)
