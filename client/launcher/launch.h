/* What the steps of one launch share. It belongs to the one thread of the launcher. */
#pragma once

#include "client/launcher/local_cache.h"
#include "client/launcher/preprocessed.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

typedef struct {
    GHashTable *tools; /* paths by name */
    GHashTable *parts; /* the digests of the files that make its identity, by path */
    GStrv roots;       /* the folders that its sandbox has from the worker */
} ToolchainContents;

/* A toolchain that the farm has. */
typedef struct {
    UnitToolchain is;
    char *environment, *machine; /* where it lies in an environment */
    int64_t rank;
    GStrv archs;
    ToolchainContents *contents;
} FarmToolchain;

typedef struct OwnCompiler OwnCompiler;

typedef struct {
    Invocation *invocation;
    GPtrArray *names;
    Policy *policy;
    char *notes;  /* the user's cache folder, where the counters are */
    char *folder; /* the same, or a temporary one where that cannot be used */
    DigestMemo *memo;
    LocalCache *cache;
    Config *config;                 /* NULL in a job, and with no farm */
    Api *api;                       /* NULL with no farm */
    GError *away;                   /* why a call has found the farm unreachable, or NULL */
    GStrv hints;                    /* in a job: paths that an earlier run of the source read */
    GPtrArray *toolchains;          /* of FarmToolchain, once they are needed */
    const FarmToolchain *toolchain; /* the one chosen among those */
    OwnCompiler *own;               /* where that is the caller's own */
    int slot;                       /* from local_slot_take(), or -1 */
    UnitCommand *command;
    char *command_text;
    Digest key;
    Digest lineage;
    Digest place;
    Kin *kin;                   /* from its first miss on, where it can have any */
    Preprocessor *preprocessor; /* of its command, once that is needed */
    GPtrArray *tried;           /* the digests of the records that did not serve, as a text list; or NULL */
    char *refusal;              /* why the first of its kin did not serve, or NULL */

    /* Only for `accelfarm run`. */
    const char *target;
    const GPtrArray *listing; /* of TreeEntry: the folder's files that git does not ignore */
    bool no_cache;
} Launch;
