/* A job's variables, and the few files of /etc that tell it who and where it is. */
#pragma once

#include "workers/job/job.h"

/* Sets the farm's variables, then the target's, then the manifest's. Writes the compiler wrappers. */
bool environment_set_up(Job *job, GError **error);
void environment_apply(const Job *job, Sandbox *sandbox);

void environment_set(Job *job, const char *name, const char *value);
/* Borrows; "" where it is not set. */
const char *environment_get(const Job *job, const char *name);

/* Replaces $NAME and ${NAME} where the job has such a variable, and leaves all else. The caller owns the results. */
char *environment_expand(const Job *job, const char *text);
GPtrArray *environment_expand_list(const Job *job, const char *key);
