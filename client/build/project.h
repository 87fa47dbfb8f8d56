/* The source of a build, read and planned. */
#pragma once

#include "client/build/request.h"
#include "client/folder/snapshot.h"

typedef struct {
    json_t *source; /* as in POST /v1/jobs */
    json_t *jobs;   /* as from build_request_jobs() */
    Snapshot *snapshot;
} Project;

void project_clear(Project *project);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Project, project_clear)

/* Reads the request's folder. `config` may be NULL; its file is never part of the source. */
bool project_from_folder(Project *project, const BuildRequest *request, const Config *config, DigestMemo *memo,
                         GError **error);
