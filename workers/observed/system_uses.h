/* The files of the worker's system that one job has touched, each as it was when the job first did.
 *
 * Paths are the sandbox's, and have no link before their last name. The caller locks.
 */
#pragma once

#include "workers/farm/task.h"

typedef struct SystemUses SystemUses;

typedef enum {
    TOUCH_NOTHING = 0, /* it is only being asked about */
    TOUCH_PROBE = 1 << 0,
    TOUCH_READ = 1 << 1, /* a file's bytes, or a folder's names */
    TOUCH_DATE = 1 << 2,
} Touch;

/* Borrows `task`. The caller owns the result. */
SystemUses *system_uses_new(const Task *task);
void system_uses_free(SystemUses *uses);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SystemUses, system_uses_free)

/* Whether the path lies in what is mounted of the system; and whether it is a folder on the way to that. */
bool system_uses_covers(const SystemUses *uses, const char *path);
bool system_uses_leads_to(SystemUses *uses, const char *path);

/* Notes a use. Gives the path's type as in st_mode, or 0; and sets `*target`, which it borrows, for a link. */
mode_t system_uses_touch(SystemUses *uses, const char *path, Touch how, const char **target);
/* Opens a file that it shows, or gives -1. */
int system_uses_open(const SystemUses *uses, const char *path);

/* Whether the toolchain's part of an observation, an array of Seen, holds here. If so, the job has touched it too. */
bool system_uses_adopt(SystemUses *uses, const GArray *seen);

/* Whether all that was touched has been the same file each time, and still is. */
bool system_uses_are_steady(SystemUses *uses);

/* The observation. The caller owns it. */
GBytes *system_uses_encode(const SystemUses *uses);
