/* A private, locked folder in which one restore puts its files together. The caller owns it. */
#pragma once

#include "client/cache/root.h"
#include "common/content/archive_index.h"

/* The name of one that lies among the user's files starts with this. */
#define SCRATCH_PREFIX ".accelfarm-restore-"

typedef struct {
    int parent, folder;
    char *name;
    bool is_kept; /* by scratch_free(), for the next restore to go on with */
} Scratch;

/* In the user's cache folder: the one that a cut download of this index left, unless another process is using it. */
Scratch *scratch_in_cache(const Digest *index, GError **error);

/* A new one, in the deepest writable folder that is to hold all of `items`, an array of ArchiveItem. */
Scratch *scratch_at_destination(const Root *root, const GArray *items, GError **error);

/* Removes those that a killed restore of such items has left at their destination. */
void scratch_clear_destination(const Root *root, const GArray *items);

void scratch_free(Scratch *scratch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scratch, scratch_free)
