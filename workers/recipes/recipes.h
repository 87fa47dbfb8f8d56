/* The ways to build a project. Each adds its commands to the job's script. */
#pragma once

#include "workers/job/job.h"

typedef struct {
    const char *name;
    Words keys; /* those that it reads, of the manifest's keys that not every recipe does */
    bool (*write)(Job *job, GError **error);
} Recipe;

/* NULL if there is none. */
const Recipe *recipes_find(const char *name);

bool recipe_sources(Job *job, GError **error);
bool recipe_cmake(Job *job, GError **error);
bool recipe_meson(Job *job, GError **error);
bool recipe_autotools(Job *job, GError **error);
bool recipe_make(Job *job, GError **error);
