/* Which of a project's files the sources recipe builds. */
#pragma once

#include "workers/recipes/plan.h"

/* An array of Source that owns them, sorted by path. A header's language is NULL. */
GPtrArray *selection_find(const Job *job, GError **error);
