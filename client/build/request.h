/* What `accelfarm build` was asked for, and the jobs that this comes to. */
#pragma once

#include "common/base/json.h"

typedef struct {
    const char *folder;
    char *git; /* takes the place of `folder` */
    char *ref;
    char **targets;
    char **archs;
    char *manifest;
    char *recipe;
    char **goals;
    char **outputs;
    char *out;
    gboolean no_cache;
    gboolean detach;
    bool update; /* the farm solves environments anew */
    char **configure_options;
    int64_t busy_since; /* unless 0: a file that has changed after this time is likely to change again */
} BuildRequest;

void build_request_clear(BuildRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BuildRequest, build_request_clear)

/* Reads and checks a manifest that a person saved. `origin` names it in errors. The caller owns the result. */
json_t *build_request_read_manifest(const json_t *saved, const char *origin, GError **error);

/* An object of each job's settings by the job's name, which the caller owns. `manifest` is in normal form, and `origin`
 * names it. `recipe` and `suggested` are what survey.h says of the source. */
json_t *build_request_jobs(const BuildRequest *request, const json_t *manifest, const char *origin, const char *recipe,
                           Words suggested, GError **error);
