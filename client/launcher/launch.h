/* What the steps of one launch share. It belongs to the one thread of the launcher. */
#pragma once

#include "client/launcher/local_cache.h"
#include "client/launcher/policy.h"
#include "common/api.h"
#include "common/digest_memo.h"

typedef struct {
    Invocation *invocation;
    GPtrArray *names;
    Policy *policy;
    char *folder; /* the user's cache */
    DigestMemo *memo;
    LocalCache *cache;
    Config *config; /* NULL until the farm is needed, and in a job */
    Api *api;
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
