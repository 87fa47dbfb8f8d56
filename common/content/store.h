/* Blobs on disk, named by their digest.
 *
 * Blobs appear by rename, so readers see all of one or none of it. Any thread may call any function except
 * store_free(). Arguments are borrowed.
 */
#pragma once

#include "common/content/digest_memo.h"
#include "common/content/temp_file.h"

typedef struct Store Store;

/* Creates `root` if it is missing. The caller owns the result. */
Store *store_open(const char *root, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* Removes what a killed writer left. Only for a process that knows itself to be the only writer. */
void store_drop_unfinished(Store *store);

/* False, and -1, where there is no such blob. */
bool store_stat(Store *store, const Digest *digest, struct stat *status);
int64_t store_size(Store *store, const Digest *digest);

/* Opens a blob without checking it. Returns -1 on failure. */
int store_open_blob(Store *store, const Digest *digest, GError **error);

/* Opens a blob that `memo` shows to be intact, reading it only if its file has changed. Otherwise drops it and returns
 * -1. */
int store_open_checked(Store *store, DigestMemo *memo, const Digest *digest);

/* These check the blob as they read it. A damaged one is removed, and reported as FARM_ERROR_CORRUPT. */
GBytes *store_read(Store *store, const Digest *digest, int64_t limit, GError **error);
bool store_copy_to(Store *store, const Digest *digest, int to, const char *name, GError **error);
bool store_check(Store *store, const Digest *digest, GError **error);

/* Write to the result, then commit it. `expected` may be NULL; any other digest is FARM_ERROR_CORRUPT. */
TempFile *store_begin(Store *store, GError **error);
bool store_commit(Store *store, TempFile *temp, const Digest *expected, GError **error);
bool store_put(Store *store, GBytes *contents, Digest *digest, GError **error);

void store_remove(Store *store, const Digest *digest);

/* Marks a blob as just used, for trim.h, and says whether there is one. */
bool store_touch(Store *store, const Digest *digest);
/* The same, unless it was marked within a minute. A mark makes store_open_checked() read the blob again. */
bool store_touch_seldom(Store *store, const Digest *digest);

/* The room that a blob is taken to need on a disk. The daemon evicts by it, and clients tell it in advance. */
#define STORE_BLOCK 4096
int64_t store_footprint(int64_t size);
