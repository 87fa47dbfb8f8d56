/* What the steps of one launch share. It belongs to the one thread of the launcher. */
#pragma once

#include "client/launcher/local_cache.h"
#include "client/launcher/policy.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

typedef struct {
    Invocation *invocation;
    GPtrArray *names;
    Policy *policy;
    char *notes;  /* the user's cache folder, where the counters are */
    char *folder; /* the same, or a temporary one where that cannot be used */
    DigestMemo *memo;
    LocalCache *cache;
    Config *config; /* NULL in a job */
    Api *api;
    GError *away;            /* why a call has found the farm unreachable, or NULL */
    json_t *hints;           /* in a job: paths that an earlier run of the source read */
    json_t *toolchains;      /* the farm's, once they are needed */
    const json_t *toolchain; /* the one chosen among those */
    json_t *command;         /* as in a record */
    char *command_text;
    Digest key;
    Digest lineage;
    Digest place;

    /* Only for `accelfarm run`. */
    const char *target;
    const GPtrArray *listing; /* of TreeEntry: the folder's files that git does not ignore */
    bool no_cache;
} Launch;
