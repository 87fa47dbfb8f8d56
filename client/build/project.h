/* The source of a build, read and planned. */
#pragma once

#include "client/build/request.h"
#include "client/folder/snapshot.h"

typedef struct {
    json_t *source;        /* as in POST /v1/jobs */
    json_t *jobs;          /* as from build_request_jobs() */
    Snapshot *snapshot;    /* NULL for a git source */
    GBytes *lock;          /* a folder's accelfarm.lock, or NULL */
    bool leaves_artifacts; /* on the farm; whoever makes the Project may set it */
} Project;

void project_clear(Project *project);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Project, project_clear)

/* Reads the request's folder. `config` may be NULL; its file is never part of the source. */
bool project_from_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                         GError **error);

/* Has the farm fetch the request's repository. All the jobs are then pinned to one commit. */
bool project_from_git(Project *project, const BuildRequest *request, Api *api, GError **error);

/* The request's folder as a tree, without accelfarm's own files. The caller owns the result. */
Snapshot *project_snapshot(const BuildRequest *request, const Config *config, DigestMemo *memo, GError **error);
