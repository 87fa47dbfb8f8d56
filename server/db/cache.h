/* The CI cache's entries, and which scope has shown that it holds which chunk. Rows are as db.h gives them. */
#pragma once

#include "server/db/db.h"

/* The scope that everyone reads. */
#define MAIN_SCOPE "main"
/* The tool of the entries that `accelfarm cache save` writes. Their blob is an archive_index.h. */
#define ARCHIVE_TOOL "archive"

/* A caller's place in the cache. It writes to `scope`, and reads that and then MAIN_SCOPE. */
typedef struct {
    const char *namespace;
    const char *scope;
    const char *key_name;
} CacheUser;

typedef struct {
    const char *tool;
    const char *key;
    Digest digest;
    int64_t size;
} NewEntry;

/* Replaces an entry with that key. */
bool cache_put(Db *db, const CacheUser *user, const NewEntry *entry, GError **error);
/* Rows with "digest", the user's own first. */
json_t *cache_find(Db *db, const CacheUser *user, const char *tool, const char *key, GError **error);
/* The first of those whose blob is on record, with its "size", or JSON null; NULL where that would mean waiting. */
json_t *cache_peek(Db *db, const CacheUser *user, const char *tool, const char *key);
/* The row that was in the user's own scope, or JSON null. */
json_t *cache_delete(Db *db, const CacheUser *user, const char *tool, const char *key, GError **error);

/* Whole rows of the archives whose keys start with `prefix`, or else equal it: the user's own first, then the newest.
 * A NULL scope lists every scope. */
json_t *cache_archives(Db *db, const CacheUser *user, const char *prefix, bool exact, int64_t most, GError **error);
/* A row of an archive with this index that the user may read, or JSON null. */
json_t *cache_archive_of(Db *db, const CacheUser *user, const Digest *index, GError **error);

/* Notes that the user's scope holds `digests`, which are hex strings, and the index that names them, if one does.
 * Unless `used_at` is 0, their blobs then count as used no earlier than that. Call it outside a transaction. */
bool cache_hold_chunks(Db *db, const CacheUser *user, const GPtrArray *digests, const char *index, int64_t used_at,
                       GError **error);
/* An object whose keys are those chunks that the user's scope holds, or that an archive of MAIN_SCOPE names. */
json_t *cache_find_chunks(Db *db, const CacheUser *user, Words digests, size_t count, GError **error);
bool cache_release_chunks(Db *db, const CacheUser *user, const char *index, GError **error);

/* Rows of "scope", "tool", "entries", "bytes" and the newest "created_at". It reads every entry of the namespace. */
json_t *scopes_totals(Db *db, const char *namespace, GError **error);

typedef struct {
    const char *namespace;
    const char *scope;
    const char *tool;
    const char *prefix;
    const char *after; /* a key, or "" */
} EntryFilter;

/* Whole rows, in the order of their keys. */
json_t *scopes_entries(Db *db, const EntryFilter *filter, int64_t limit, GError **error);

typedef struct {
    const char *namespace;
    const char *text;         /* what a key holds, in either case of ASCII's letters */
    const char *scope, *tool; /* NULL for any */
    const char *own_scope;    /* the one beside main that the caller may read, or NULL for all */
} EntrySearch;
/* It reads every key of the namespace. */
json_t *scopes_search(Db *db, const EntrySearch *search, int64_t limit, GError **error);
