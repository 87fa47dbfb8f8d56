/* A job's variables, and the few files of /etc that tell it who and where it is. */
#pragma once

#include "workers/job/job.h"

/* Sets the farm's variables, then the target's, then the manifest's. Writes the compiler wrappers. */
bool environment_set_up(Job *job, GError **error);
void environment_apply(const Job *job, Sandbox *sandbox);
