/* The ways to build a project. The table at the end of recipes.c lists them. */
#pragma once

#include "workers/job/job.h"

/* Adds the commands of the job's recipe to its script. */
bool recipes_write(Job *job, GError **error);
