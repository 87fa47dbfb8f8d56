/* Gives a process its own view of the file system, in which some files stand in for others. That takes a user
 * namespace. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* For a child, between fork and exec; it exits on failure. `files` is a GHashTable of the stand-ins' paths, by the
 * paths that they cover. */
void stand_ins_enter(void *files);

/* Tries it out. */
bool stand_ins_are_allowed(void);
