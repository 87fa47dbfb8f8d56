/* Reads a job's folders after its run. The job wrote them, so nothing in them is trusted, and no link is followed.
 *
 * A path here is relative to the workspace, as in "build/libz.a". Only the job's slot calls these, and the caller owns
 * what is returned.
 */
#pragma once

#include "workers/job/job.h"

#include <sys/stat.h>

/* The path of what the job knew as `inside`, from `folder` if that is relative. NULL unless it is in $SRC, the usual
 * $BUILD or $PREFIX. */
char *workspace_path(const char *inside, const char *folder);
/* That of the job's $BUILD, which may lie in the source. */
char *workspace_build_folder(const Job *job);

/* Calls `visit` for each file and link below `root`, in order, until it fails. Leaves out ".git". Without `error`, a
 * folder that cannot be read is passed over. */
typedef bool (*WorkspaceVisit)(const char *path, const struct stat *status, void *context, GError **error);
bool workspace_walk(const Job *job, const char *root, WorkspaceVisit visit, void *context, GError **error);

/* The result depends on that file, and on where it leads if it is a link. */
void workspace_note_read(const Job *job, const char *path);
/* NULL unless it is a regular file that can be read. */
GMappedFile *workspace_map(const Job *job, const char *path);

/* The paths that were checked out, as a set that borrows from the job. */
GHashTable *workspace_sources(const Job *job);
/* Whether a path came with the source; and whether, besides, the job has not written to that file. */
bool workspace_is_source(GHashTable *sources, const char *path);
bool workspace_is_untouched(GHashTable *sources, const char *path, const struct stat *status);
