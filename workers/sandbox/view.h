/* What a sandbox sees of this machine: the system's programs and libraries, and nothing that is hidden.
 *
 * One thread makes a View and screens files with it. After that, any thread may read it.
 */
#pragma once

#include "common/base/text.h"

#include <sys/stat.h>

/* Files and folders that every sandbox mounts where they exist. They and a toolchain's own folders make up its stamp.
 */
extern const char *const view_system_roots[];

/* Links from the top folder into /usr, where the system has them; real folders otherwise. */
extern const char *const view_top_folders[];

#define VIEW_LOADER_CACHE "/etc/ld.so.cache"

typedef struct View View;

/* Hides the system's private places, and what `secrets` lead to now. `offered` are the toolchains' folders.
 * Borrows `secrets`. The caller owns the result. */
View *view_new(Words secrets, Words offered);
void view_free(View *view);

/* Hides the thing at `path` too if it is a secret under another name, or private: the sandbox's user's alone within a
 * folder that is open to all, or a folder that the worker can enter only because it is root. */
void view_screen(View *view, const char *path, const struct stat *status, mode_t folder_mode);

/* Paths without links. Borrows, until the next view_screen(). */
Words view_hidden(const View *view);

/* Whether the secrets still lead where they did. */
bool view_is_current(const View *view);
