/* An environment's root, as sandboxes show it in place of this machine's system. Read-only once it is filled in. */
#pragma once

#include "common/base/text.h"

typedef struct {
    char *digest;
    char *top;            /* the folder that holds it */
    char *lent;           /* the folder that is shown at LAYOUT_LENT */
    GPtrArray *variables; /* a text list of NAME=VALUE */
    GPtrArray *shown;     /* a text list of its top folders and links, such as /usr, less those that a sandbox makes */
} System;

/* Fills in `shown`. */
void system_survey(System *system);
void system_free(System *system);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(System, system_free)

/* Where a path of the sandbox's lies on this machine, where `system` may be NULL. The path must have no link before its
 * last name. The caller owns the result. */
char *system_path(const System *system, const char *path);

/* The path without links, as a sandbox would find it; or NULL. `system` may be NULL. The caller owns the result. */
char *system_real_path(const System *system, const char *path);
