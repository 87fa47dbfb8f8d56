/* Whether an observation is true of this machine's files now. Every hit and every run goes through it. */
#pragma once

#include "common/content/digest_memo.h"
#include "common/observe/observation.h"

/* The files that an observation is held against, as its caller sees them. */
typedef struct {
    DigestMemo *memo;
    bool has_toolchain; /* without it, the toolchain's files are taken on trust, except at the caller's own paths */
    bool hides_git;     /* .git counts as absent */
    bool (*is_callers)(const char *path, const void *context);
    /* Whether this machine's PATH agrees with an entry of the kind SEEN_ON_PATH. */
    bool (*finds)(const Seen *seen, const void *context);
    const void *context;
    /* For files that someone else may change meanwhile, so that no link is followed: as open() with O_PATH. */
    int (*open_folder)(const char *path, const void *context);
} CallersFs;

/* `entries` is an array of Seen. With `differences`, another such array, it goes on past the first entry that does not
 * hold, and appends each. It adds the inputs that are hard links of each other to `links`, in the form of a command's.
 */
bool observation_holds(const GArray *entries, const CallersFs *fs, GArray *differences, GHashTable *links);
