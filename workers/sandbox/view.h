/* What a sandbox sees of this machine: the system's programs and libraries, and nothing that is hidden. */
#pragma once

#include "common/text.h"

/* Files and folders that every sandbox mounts where they exist. They and a toolchain's own folders make up its stamp.
 */
extern const char *const view_system_roots[];

/* Links from the top folder into /usr, where the system has them; real folders otherwise. */
extern const char *const view_top_folders[];

/* The system's private places, followed by `extra`, all without links. A text list that the caller owns. */
GPtrArray *view_hidden(Words extra);
